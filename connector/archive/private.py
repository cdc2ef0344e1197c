"""What Highwater writes is for its owner alone. An archive holds every message, and tokens."""

import stat
from contextlib import suppress
from pathlib import Path

from connector.archive.layout import MAIN, Layout, is_imported

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def folder(path: Path) -> Path:
    """Make it, and any parent that is not there."""
    for each in reversed([each for each in (path, *path.parents) if not each.exists()]):
        each.mkdir(mode=0o700, exist_ok=True)
    return path


def file(path: Path) -> Path:
    """Make it if it is not there. SQLite gives its side files the same permissions."""
    if not path.exists():
        folder(path.parent)
        path.touch(mode=0o600)
    return path


def close_archives(layout: Layout, *, is_live: bool) -> None:
    """Keep other users out of the archives that Highwater writes. The owner's own are left."""
    for name, database in layout.databases().items():
        if name == MAIN and is_live:
            close(layout.home, *database.parent.glob(f"{database.name}*"))
        elif name != MAIN and (is_live or is_imported(database)):
            close(database.parent.parent, database.parent, *database.parent.iterdir())


def copied(layout: Layout) -> list[Path]:
    """The folders of the archives that Highwater copied from imports and backups."""
    return [database.parent for database in layout.scoped().values() if is_imported(database)]


def close(*paths: Path) -> None:
    """Take away all permissions but the owner's."""
    for path in paths:
        # It may be gone or another user's, or on a file system without permissions.
        with suppress(OSError):
            if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
                path.chmod(mode & ~_OTHERS)
