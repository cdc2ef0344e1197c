"""Writing and reading records."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from protocol.batches import batches
from protocol.scope import Row
from runner.store.database import Database

_OF_STREAM = "connector_instance_id = ? AND stream = ?"
_LIVE = f"{_OF_STREAM} AND NOT deleted"
_STORED = "record_key, CAST(record_json AS TEXT), emitted_at"
_BELOW = "record_key > value || ':' AND record_key < value || ';'"
_PAGE = 2_048
_COLUMNS = (
    *("connector_id", "connector_instance_id", "stream", "record_key", "emitted_at"),
    *("resource", "recency", "record_json"),
)
# A trigger keeps the version that this replaces.
_REPLACE = """
    ON CONFLICT (connector_instance_id, stream, record_key) DO UPDATE SET
        record_json = excluded.record_json, emitted_at = excluded.emitted_at,
        resource = excluded.resource,
        recency = CASE WHEN excluded.recency > '' THEN excluded.recency ELSE records.recency END,
        version = records.version + 1, deleted = FALSE, deleted_at = NULL
    WHERE records.deleted OR ({differs})
"""
_DELETE = f"""
    UPDATE records SET deleted = TRUE, deleted_at = ?, version = version + 1
    WHERE {_LIVE} AND record_key = ?
"""


class Stored(Struct, gc=False):
    key: str
    json: str
    emitted_at: str


class Held(Struct, gc=False):
    """A row of `records` or of `record_changes`."""

    table: str
    stream: str
    key: str
    version: int
    json: bytes
    is_live: bool


class Records:
    def __init__(self, db: Database, *, has_recency: bool = True) -> None:
        self._db, self._has_recency = db, has_recency

    def write(
        self,
        connector: str,
        connection: str,
        rows: Sequence[Row],
        then: Callable[[Sequence[Row]], None] = lambda _: None,
    ) -> None:
        """A record that is already there changes nothing; a replaced one keeps its old version.

        `then` is given the rows inside the transaction that writes them.
        """
        own = connector, connection
        for part in _with_distinct_keys(rows):
            values = [
                (*own, r.stream, r.key, r.emitted_at, r.resource, r.recency, r.json.decode())
                for r in part
                if not r.deleted
            ]
            with self._db.transaction(durable=False):
                self._db.insert("records", _COLUMNS, values, _REPLACE.format(**self._db.dialect))
                for row in (row for row in part if row.deleted):
                    self._db.query(_DELETE, [row.emitted_at, connection, row.stream, row.key])
                then(part)

    def page(
        self,
        connection: str,
        stream: str,
        limit: int,
        after: str = "",
        prefix: str = "",
        equal: Mapping[str, str] | None = None,
    ) -> list[Stored]:
        """Records in key order, whose keys have a prefix and whose text fields have some values."""
        conditions, values = [_LIVE, "record_key > ?"], [connection, stream, max(after, prefix)]
        if prefix:
            conditions.append("record_key < ?")
            values.append(prefix[:-1] + chr(ord(prefix[-1]) + 1))
        for name, value in (equal or {}).items():
            conditions.append(f"{self._db.dialect['field']} = ?")
            values += name, value
        sql = f"SELECT {_STORED} FROM records WHERE {' AND '.join(conditions)} ORDER BY record_key"
        return [Stored(*row) for row in self._db.query(f"{sql} LIMIT {limit:d}", values)]

    def all(self, connection: str, stream: str, prefix: str = "") -> Iterator[Stored]:
        after = ""
        while page := self.page(connection, stream, _PAGE, after, prefix):
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].key

    def get(self, connection: str, stream: str, keys: Sequence[str]) -> list[Stored]:
        return self._matching(connection, stream, keys, "record_key = value")

    def below(self, connection: str, stream: str, keys: Sequence[str]) -> list[Stored]:
        """The records whose keys are one of these, a colon and more."""
        return self._matching(connection, stream, keys, _BELOW)

    def is_empty(self, connection: str) -> bool:
        sql = "SELECT 1 FROM records WHERE connector_instance_id = ? LIMIT 1"
        return not self._db.query(sql, [connection])

    def recencies(
        self, connection: str, stream: str, keys: Sequence[str]
    ) -> list[tuple[str, str, str]]:
        """Each key and its recency, of deleted records too. The JSON comes only if it has none."""
        recency = "recency" if self._has_recency else "''"
        columns = f"{recency}, CASE WHEN {recency} = '' THEN CAST(record_json AS TEXT) ELSE '' END"
        condition = f"{_OF_STREAM} AND record_key = value"
        return self._for_each(keys, f"record_key, {columns}", condition, connection, stream)

    def set_recency(self, connection: str, stream: str, keys: Sequence[str], recency: str) -> None:
        sql = f"UPDATE records SET recency = ? WHERE {_OF_STREAM} AND record_key IN"
        with self._db.transaction(durable=False):
            for part in batches(keys, 500):
                marks = ",".join("?" * len(part))
                self._db.query(f"{sql} ({marks})", [recency, connection, stream, *part])

    def without_recency(self, connection: str, stream: str, resource: str) -> list[Stored]:
        """The records of a resource that no run has sent since the store began to keep it."""
        return self._matching(connection, stream, [resource], f"{_BELOW} AND recency = ''")

    def removed(self, connection: str) -> list[tuple[str, str]]:
        """The stream and key of each row that something else removed, and that is not back."""
        sql = """
            SELECT stream, record_key FROM removed_records AS gone
            WHERE connector_instance_id = ? AND NOT EXISTS (
                SELECT 1 FROM records WHERE connector_instance_id = gone.connector_instance_id
                AND stream = gone.stream AND record_key = gone.record_key
            )
        """
        return self._db.query(sql, [connection])

    def unchecked(self, connection: str) -> Iterator[tuple[str, str, bytes]]:
        """Each row's stream, key and JSON, whatever state that is in."""
        sql = f"""
            SELECT stream, record_key, {self._db.dialect["bytes"].format("record_json")}
            FROM records WHERE connector_instance_id = ? AND (stream, record_key) > (?, ?)
            ORDER BY stream, record_key LIMIT {_PAGE}
        """
        after = ("", "")
        while page := self._db.query(sql, [connection, *after]):
            yield from page
            after = page[-1][:2]

    def ever_stored(self, connection: str, streams: Sequence[str]) -> Iterator[Held]:
        """Deleted records and earlier versions too. Call it inside a transaction or a snapshot."""
        json, marks = self._db.dialect["bytes"].format("record_json"), ",".join("?" * len(streams))
        for table, is_live in (("records", "NOT deleted"), ("record_changes", "FALSE")):
            sql = f"""SELECT stream, record_key, version, {json}, {is_live} FROM {table}
                WHERE connector_instance_id = ? AND stream IN ({marks})"""
            yield from (Held(table, *row) for row in self._db.stream(sql, [connection, *streams]))

    def overwrite(self, connection: str, held: Held, json: bytes) -> None:
        """In place, so that what it said is not kept as an earlier version."""
        sql = f"""UPDATE {held.table} SET record_json = ? WHERE {_OF_STREAM} AND record_key = ?
            AND version = ? AND {self._db.dialect["bytes"].format("record_json")} = ?"""
        place = connection, held.stream, held.key, held.version
        self._db.query(sql, [json.decode(), *place, held.json])

    def purge(self, connection: str, stream: str, keys: Iterable[str]) -> None:
        """With their earlier versions. They do not count as removed."""
        for part in batches(keys, 500):
            where = f"{_OF_STREAM} AND record_key IN ({','.join('?' * len(part))})"
            for table in ("records", "record_changes", "removed_records"):
                self._db.query(f"DELETE FROM {table} WHERE {where}", [connection, stream, *part])

    def set_aside(self, connection: str, stream: str, key: str) -> None:
        """It is kept among the earlier versions, and counts as removed until it is back."""
        with self._db.transaction():
            for change in ("UPDATE records SET version = version + 1", "DELETE FROM records"):
                sql = f"{change} WHERE {_OF_STREAM} AND record_key = ?"
                self._db.query(sql, [connection, stream, key])

    def forget_removed(self, connection: str, but: Iterable[tuple[str, str]] = ()) -> None:
        """`but` holds the streams and keys of those that are to stay noted."""
        columns = "connector_instance_id", "stream", "record_key"
        with self._db.transaction():
            self._db.query(f"DELETE FROM removed_records WHERE {columns[0]} = ?", [connection])
            self._db.insert("removed_records", columns, [(connection, *row) for row in but])

    def count_by(self, connection: str, stream: str, field: str) -> dict[str | None, int]:
        """Reads the payloads and no index of ours, so it works on a reference database too."""
        sql = f"SELECT {self._db.dialect['field']}, count(*) FROM records WHERE {_LIVE} GROUP BY 1"
        return dict(self._db.query(sql, [field, connection, stream]))

    def _matching(
        self, connection: str, stream: str, keys: Sequence[str], where: str
    ) -> list[Stored]:
        rows = self._for_each(keys, _STORED, f"{_LIVE} AND {where}", connection, stream)
        return [Stored(*row) for row in rows]

    def _for_each(self, keys: Sequence[str], columns: str, where: str, *values: str) -> list[Any]:
        """The rows that meet `where` for each distinct key, which is `value` there."""
        source = self._db.dialect["for_each"].format(table="records", where=where)
        sql = f"SELECT {columns} FROM {source}"
        return self._db.query(sql, [json.dumps(list(dict.fromkeys(keys))), *values]) if keys else []


def _with_distinct_keys(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Cut wherever a key repeats, so that each of its versions is written in turn."""
    seen: set[tuple[str, str]] = set()
    start = 0
    for index, row in enumerate(rows):
        if (row.stream, row.key) in seen:
            yield rows[start:index]
            seen, start = set(), index
        seen.add((row.stream, row.key))
    if rows:
        yield rows[start:]
