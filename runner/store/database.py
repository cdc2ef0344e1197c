"""What the store needs of a database. Statements use `?` for parameters."""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import msgspec

from protocol.scope import Row
from runner.errors import DamagedRow

# `read` writes only to upgrade the schema or, if it may, to record a killed run.
# `inspect` never writes, and so may also look at a database that Highwater did not create.
Access = Literal["write", "read", "inspect"]


class Database(Protocol):
    # Safe to show: never holds a password.
    name: str
    # The words that differ between the two dialects of the schema.
    dialect: dict[str, str]

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[None]:
        """One that is not durable may be lost in a power cut, but never out of order."""

    def tables(self) -> set[str]: ...

    def lock_schema(self) -> None:
        """Inside a transaction, wait for anyone else who is changing the schema."""

    def keep_copy(self) -> str | None:
        """Copy what is committed, if it is a file, and return the path. An earlier copy stays."""

    def drop_copy(self) -> None: ...

    def routines(self) -> Sequence[str]:
        """The statements that create the first schema's triggers and functions."""

    def create_trigger(self, name: str, event: str, statement: str, table: str = "records") -> None:
        """Run `statement` after `event` on each row."""

    def drop_trigger(self, name: str) -> None:
        """If there is one."""

    def insert(
        self, table: str, columns: Sequence[str], first: str, rows: Sequence[Sequence[str | int]]
    ) -> None:
        """Many rows at once. `first` is the first column of them all. No text holds a NUL."""

    def upsert(self, connector: str, connection: str, rows: Sequence[Row]) -> None:
        """Write rows with distinct keys, inside a transaction."""

    def refresh_statistics(self) -> None:
        """Called after many records were written."""

    def try_lock(self, connection: str) -> bool:
        """The lock is freed by `unlock`, by closing, or by the death of this process."""

    def is_locked(self, connection: str) -> bool:
        """By someone else. It writes nothing."""

    def unlock(self, connection: str) -> None: ...

    def close(self) -> None: ...


def decoded(json: bytes, shape: Any, table: str, key: str, connection: str | None = None) -> Any:
    try:
        return msgspec.json.decode(json.decode(), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise DamagedRow(table, key, connection) from None


def for_each(
    db: Database, keys: Iterable[str], columns: str, table: str, where: str, values: Sequence[str]
) -> list[Any]:
    """The rows that meet `where` for each distinct key, which is `value` there."""
    if not (distinct := list(dict.fromkeys(keys))):
        return []
    source = db.dialect["for_each"].format(table=table, name=table, condition=where)
    return db.query(f"SELECT {columns} FROM {source}", [json.dumps(distinct), *values])


COLUMNS = (
    "connector_id, connector_instance_id, "
    "stream, record_key, emitted_at, resource, semantic_time, recency, record_json"
)
# `{differs}` compares the two payloads. A trigger keeps the version that this replaces.
ON_CONFLICT = """
    ON CONFLICT (connector_instance_id, stream, record_key) DO UPDATE SET
        record_json = excluded.record_json, emitted_at = excluded.emitted_at,
        resource = excluded.resource, semantic_time = excluded.semantic_time,
        recency = CASE WHEN excluded.recency > '' THEN excluded.recency ELSE records.recency END,
        version = records.version + 1, deleted = FALSE, deleted_at = NULL
    WHERE records.deleted OR ({differs})
"""
