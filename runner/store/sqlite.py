"""The store in a SQLite file."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from protocol.scope import Row
from runner.errors import StoreError, StoreReadOnly
from runner.store.database import COLUMNS, ON_CONFLICT, Access
from runner.store.schema import KEEP_EARLIER_VERSION

BUSY_SECONDS = 30
# Many rows to a statement: Python's lock is released once for each, and is slow to get back.
_ROWS_PER_STATEMENT = 1_000
_DIFFERS = (
    "records.record_json <> excluded.record_json "
    "AND NOT same_json(records.record_json, excluded.record_json)"
)
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space and run again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is not full, and run again.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it; run again.",
    sqlite3.SQLITE_NOTADB: "It is not a Highwater store; give --store another file.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or collect into a new store.",
}


class Sqlite:
    def __init__(self, path: Path | None, access: Access) -> None:
        """Without a path, or a file to read at it, the database is empty and in memory."""
        self.name = f"The store {path}"
        self.dialect = {
            "name": "sqlite",
            "json": "TEXT",
            "key": "TEXT",
            "serial": "INTEGER PRIMARY KEY",
            "for_each": "(SELECT value FROM json_each(?)) CROSS JOIN {table} WHERE {condition}",
            "field": "json_extract(record_json, '$.' || ?)",
        }
        self._locks: dict[str, int] = {}
        with self._errors():
            self._path = path.resolve() if path else Path(os.devnull)
            if path and access == "write" and not path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # SQLite gives its side files the same permissions.
                os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            mode = "ro" if access == "inspect" else "rw"
            uri = f"{self._path.as_uri()}?mode={mode}" if path and path.exists() else ":memory:"
            self._db = sqlite3.connect(
                uri, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            self._db.create_function("same_json", 2, _same_json, deterministic=True)
            if access == "write" and not self.tables():
                self._format()
            self._db.execute("PRAGMA cache_size = -32000")
            self._db.execute("PRAGMA wal_autocheckpoint = 4000")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.query("BEGIN IMMEDIATE")
        with self._errors(), self._db:
            yield

    def tables(self) -> set[str]:
        return {name for (name,) in self.query("SELECT name FROM sqlite_master")}

    def lock_schema(self) -> None:
        """BEGIN IMMEDIATE has already waited. What a migration removes is also wiped."""
        self.query("PRAGMA secure_delete = ON")

    def routines(self) -> Sequence[str]:
        trigger = "CREATE TRIGGER keep_earlier_version BEFORE UPDATE OF version ON records"
        return [f"{trigger} BEGIN {KEEP_EARLIER_VERSION}; END"]

    def create_trigger(self, name: str, event: str, statement: str, table: str = "records") -> None:
        self.query(f"CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {statement}; END")

    def drop_trigger(self, name: str) -> None:
        self.query(f"DROP TRIGGER IF EXISTS {name}")

    def insert(
        self, table: str, columns: Sequence[str], first: str, rows: Sequence[Sequence[str | int]]
    ) -> None:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            values = ",".join([f"(?1{',?' * len(part[0])})"] * len(part))
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"
            self.query(sql, [first, *chain.from_iterable(part)])

    def upsert(self, connector: str, connection: str, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            values: list[object] = [connector, connection]
            for row in part:
                values += row.stream, row.key, row.emitted_at, row.resource, row.time
                values += row.recency, row.json
            self.query(_upsert(len(part)), values)

    def refresh_statistics(self) -> None:
        """SQLite picks the right indexes without any."""

    def try_lock(self, connection: str) -> bool:
        name = sha256(connection.encode()).hexdigest()[:12]
        with self._errors():
            lock = os.open(f"{self._path}-{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                return False
        self._locks[connection] = lock
        return True

    def unlock(self, connection: str) -> None:
        os.close(self._locks.pop(connection))

    def close(self) -> None:
        self._db.close()
        for connection in list(self._locks):
            self.unlock(connection)

    def _format(self) -> None:
        """Switching to WAL does not wait for a rival's lock as other statements do."""
        self._db.execute("PRAGMA page_size = 16384")
        for _ in range(100):
            with suppress(sqlite3.OperationalError):
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            time.sleep(0.02)
        self._db.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            remedy = _REMEDIES.get(code, "Check the file and its permissions.")
            cause = str(error).partition(" with text ")[0]
            kind = StoreReadOnly if code == sqlite3.SQLITE_READONLY else StoreError
            raise kind(f"{self.name} failed: {cause}. {remedy}") from None
        except OSError as error:
            raise StoreError(
                f"{self.name} cannot be used: {error.strerror}. Check --store."
            ) from None


@lru_cache(maxsize=4)
def _upsert(rows: int) -> str:
    values = ",".join(["(?,?,?,?,?,?,CAST(? AS TEXT))"] * rows)
    select = f"SELECT ?, ?, * FROM (VALUES {values}) WHERE TRUE"
    return f"INSERT INTO records ({COLUMNS}) {select} {ON_CONFLICT.format(differs=_DIFFERS)}"


def _same_json(one: str, other: str) -> bool:
    """Key order and spacing are no change, as in Postgres."""
    forms = {
        msgspec.json.encode(msgspec.json.decode(json), order="sorted") for json in (one, other)
    }
    return len(forms) == 1
