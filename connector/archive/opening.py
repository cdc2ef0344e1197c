"""Opening archives, read only. There can be more archives than files may be open."""

import resource
import sqlite3
from contextlib import suppress
from pathlib import Path

# A connection keeps three files open. Half of the limit is left for all else.
_FILES_AN_ARCHIVE = 6
_WANTED_FILES = 10_000


def raise_file_limit() -> None:
    """For a process of ours. macOS begins at 256, and allows far more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
    if 0 <= soft < most:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def most_open() -> int:
    """How many archives may stay open."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max((soft if 0 <= soft < _WANTED_FILES else _WANTED_FILES) // _FILES_AN_ARCHIVE, 2)


def file_state(path: Path) -> tuple[int, ...]:
    """It changes whenever the archive does. Merely opening one can make an empty WAL."""
    state: list[int] = []
    for file in (path, Path(f"{path.resolve()}-wal")):
        with suppress(OSError):
            if (status := file.stat()).st_size:
                state += status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return tuple(state)


class SharedConnection:
    """The archives that do not stay open take turns with one connection."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._db: sqlite3.Connection | None = None
        self._states: dict[Path, tuple[int, ...]] = {}

    def connection(self, path: Path, at_rest: bool) -> sqlite3.Connection:
        if self._db is None or path != self._path:
            self.close()
            self._db, self._path = connect(path, at_rest), path
            # In place of the one transaction that an open archive is read in.
            if self._states.setdefault(path, file_state(path)) != file_state(path):
                error = sqlite3.OperationalError("it is being written")
                error.sqlite_errorcode = sqlite3.SQLITE_BUSY
                raise error
        return self._db

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


def connect(path: Path, at_rest: bool) -> sqlite3.Connection:
    """`immutable` misses what is still in the WAL, so it serves only when there is none."""
    wal = Path(f"{path.resolve()}-wal")
    has_wal = wal.exists() and wal.stat().st_size > 0
    # On a read-only mount SQLite cannot create its shared-memory file.
    fallback = "mode=ro&vfs=unix-none" if has_wal else "immutable=1"
    if at_rest and not wal.exists():
        return _begin(path, fallback)
    try:
        return _begin(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise
        return _begin(path, fallback)


def _begin(path: Path, options: str) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True, isolation_level=None)
    try:
        if "vfs" in options:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the WAL index in memory
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except sqlite3.Error:
        db.close()
        raise
    return db
