"""Why SQLite could not read an archive. Only damage is a reason to replace one."""

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from connector.errors import ArchiveDamaged, ConnectorError

# A plain error is a table or a column that is not there, and zero is text that is not UTF-8.
_DAMAGE = {0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_DAMAGE |= {sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH}
_LOCKED = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL}
_REMEDIES = {
    sqlite3.SQLITE_NOMEM: "Free some memory",
    sqlite3.SQLITE_IOERR: "Check the disk, its free space and your quota, also for SQLITE_TMPDIR",
    sqlite3.SQLITE_CANTOPEN: "Check the folder's permissions and the limit on open files",
}
# Even to read, SQLite makes a small file beside the archive.
_NEARLY_FULL_BYTES = 1 << 20


def unreadable(name: str, path: Path, error: sqlite3.Error) -> ConnectorError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Python quotes the value that it could not decode, which may be someone's text.
    cause = str(error).partition(" with text ")[0]
    if code in _DAMAGE:
        return ArchiveDamaged(
            name,
            f"Cannot read the archive ({cause}): {path}. Restore it from a backup, or move "
            "it aside and archive again.",
        )
    if code in _LOCKED:
        message = f"Another program has locked the archive {path}. Run again later."
        return ConnectorError("archive_locked", message, "retry_by_runtime")
    if _is_full(path.parent):
        message = f"The disk that holds {path} is full. Free space and run again; keep the archive."
        return ConnectorError("disk_full", message)
    if code == sqlite3.SQLITE_FULL:
        message = "The disk is too full to sort a channel. Free space, or set SQLITE_TMPDIR."
        return ConnectorError("disk_full", message)
    remedy = _REMEDIES.get(code, "Check the folder and its permissions")
    return ConnectorError(
        "archive_inaccessible",
        f"Cannot reach the archive ({cause}): {path}. {remedy}, and run again. "
        "Keep the archive: this is no sign of damage.",
    )


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES
    return False
