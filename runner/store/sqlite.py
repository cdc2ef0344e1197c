"""The store in a SQLite file."""

import fcntl
import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from protocol.batches import inserts
from runner.errors import DamagedRow, StoreError, StoreReadOnly
from runner.store.database import Access, Database, decoded
from runner.store.schema import KEEP_EARLIER_VERSION

BUSY_SECONDS = 30
_BAD_TEXT = ("malformed JSON", "Could not decode to UTF-8", "user-defined function raised")
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some disk space and run again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is not full, and run again.",
    sqlite3.SQLITE_READONLY: "Allow writing to it and to its folder, for SQLite's side files.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it; run again.",
    sqlite3.SQLITE_NOTADB: "It is not a Highwater store; give --store another file.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or collect into a new store.",
}


class Sqlite(Database):
    dialect: ClassVar = {
        "name": "sqlite",
        "json": "TEXT",
        "key": "TEXT",
        "serial": "INTEGER PRIMARY KEY",
        "for_each": "(SELECT value FROM json_each(?)) CROSS JOIN {table} WHERE {where}",
        "field": "json_extract(record_json, '$.' || ?)",
        "bytes": "CAST({} AS BLOB)",
        "differs": """records.record_json <> excluded.record_json
            AND NOT same_json(records.record_json, excluded.record_json)""",
        "is_not": "({}) IS NOT ({})",
        "own_names": "SELECT lower(name) FROM sqlite_master",
        "columns": "SELECT name, lower(type) FROM pragma_table_info(?) ORDER BY cid",
        "tables": "SELECT name FROM sqlite_master",
        # BEGIN IMMEDIATE has already waited. What a migration removes is also wiped.
        "lock_schema": "PRAGMA secure_delete = ON",
        "create_trigger": "CREATE TRIGGER {name} AFTER {event} ON {table} BEGIN {statement}; END",
        "drop_trigger": "DROP TRIGGER IF EXISTS {}",
    }
    routines = (
        f"""CREATE TRIGGER keep_earlier_version BEFORE UPDATE OF version ON records
        BEGIN {KEEP_EARLIER_VERSION}; END""",
    )

    def __init__(self, path: Path | None, access: Access) -> None:
        """Without a path, or a file to read at it, the database is empty and in memory."""
        self.name = f"The store {path}"
        self._locks: dict[str, int] = {}
        with self._errors():
            self._path = path.resolve() if path else Path(os.devnull)
            self._copy = Path(f"{self._path}.before-upgrade")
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
            if access == "write":
                self._prepare_to_write()
            # A reader seldom needs a page twice, and filling fresh memory costs it more.
            self._db.execute(f"PRAGMA cache_size = {-8_000 if access == 'write' else -3_000}")
            self._db.execute("PRAGMA wal_autocheckpoint = 4000")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.query("BEGIN IMMEDIATE")
        with self._errors(), self._db:
            yield

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        with self._errors():
            cursor = self._db.execute(sql, parameters)
            while rows := cursor.fetchmany(256):
                yield from rows

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.query("BEGIN")
        with self._errors(), self._db:
            yield

    def wipe(self, tables: Iterable[str]) -> None:
        self.query("VACUUM")
        self.drop_copy()
        if self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreError(f"{self.name} is being read by another program. Run again after it.")

    def keep_copy(self) -> str:
        unfinished = Path(f"{self._copy}.new")
        try:
            if not self._copy.exists():
                os.close(os.open(unfinished, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
                with (
                    closing(sqlite3.connect(self._path, BUSY_SECONDS)) as committed,
                    closing(sqlite3.connect(unfinished)) as copy,
                ):
                    committed.backup(copy)
                unfinished.replace(self._copy)
        except (OSError, sqlite3.Error) as error:
            unfinished.unlink(missing_ok=True)
            raise StoreError(
                f"{self.name} must be upgraded, and no copy of it can be made first ({error}). "
                "Free as much disk space as it takes, and allow writing to its folder."
            ) from None
        return str(self._copy)

    def drop_copy(self) -> None:
        for suffix in ("", ".new"):
            with suppress(OSError):
                Path(f"{self._copy}{suffix}").unlink()

    def insert(
        self,
        table: str,
        columns: Sequence[str],
        rows: Sequence[Sequence[object]],
        conflict: str = "",
    ) -> None:
        for statement in inserts(f"{table} ({', '.join(columns)})", rows, conflict):
            self.query(*statement)

    def try_lock(self, connection: str) -> bool:
        with self._errors():
            lock = os.open(self._lock_file(connection), os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                return False
        self._locks[connection] = lock
        return True

    def is_locked(self, connection: str) -> bool:
        with self._errors():
            try:
                with self._lock_file(connection).open("rb") as lock:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except FileNotFoundError:
                return False
            except (BlockingIOError, PermissionError):  # another user's run may well be going on
                return True
        return False

    def unlock(self, connection: str) -> None:
        os.close(self._locks.pop(connection))

    def close(self) -> None:
        self._db.close()
        for connection in list(self._locks):
            self.unlock(connection)

    def _lock_file(self, connection: str) -> Path:
        from hashlib import sha256  # it loads OpenSSL, which a reader does not need

        return Path(f"{self._path}-{sha256(connection.encode()).hexdigest()[:12]}.lock")

    def _prepare_to_write(self) -> None:
        """A new store is for its owner alone. Later the owner may let a group in, but not all."""
        if not (tables := self.tables()):
            self._remove_permissions(stat.S_IRWXG | stat.S_IRWXO)
            self._switch_to_wal()
        elif "highwater_schema" in tables:
            self._remove_permissions(stat.S_IRWXO)

    def _remove_permissions(self, permissions: int) -> None:
        for file in (Path(f"{self._path}{suffix}") for suffix in ("", "-wal", "-shm")):
            # It may be absent or another user's, or on a file system without permissions.
            with suppress(OSError):
                if file.is_file() and (mode := stat.S_IMODE(file.stat().st_mode)) & permissions:
                    file.chmod(mode & ~permissions)

    def _first_damaged_record(self) -> DamagedRow | None:
        """SQLite does not say which row it could not read."""
        sql = "SELECT connector_instance_id, record_key, CAST(record_json AS BLOB) FROM records"
        with suppress(sqlite3.Error):
            for connection, key, json in self._db.execute(sql):
                try:
                    decoded(json, msgspec.Raw, "records", key, connection)
                except DamagedRow as damaged:
                    return damaged
        return None

    def _switch_to_wal(self) -> None:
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
            if cause.startswith(_BAD_TEXT) and (damaged := self._first_damaged_record()):
                raise damaged from None
            kind = StoreReadOnly if code == sqlite3.SQLITE_READONLY else StoreError
            raise kind(f"{self.name} failed: {cause}. {remedy}") from None
        except OSError as error:
            raise StoreError(
                f"{self.name} cannot be used: {error.strerror}. Check --store."
            ) from None


def _same_json(one: str, other: str) -> bool:
    """Key order and spacing are no change, as in Postgres."""
    forms = {
        msgspec.json.encode(msgspec.json.decode(json), order="sorted") for json in (one, other)
    }
    return len(forms) == 1
