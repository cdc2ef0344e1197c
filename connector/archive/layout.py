"""Where archives lie on disk."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

DATABASE = "slackdump.sqlite"
MAIN = "main"
# Marks a scoped archive that was copied from a backup, and so is not refreshed from Slack.
# It holds the backup's seal and then the channel ids, separated by spaces.
IMPORTED = "imported"


def scope_digest(channels: Iterable[str]) -> str:
    from hashlib import sha256

    return sha256(msgspec.json.encode(sorted(set(channels)))).hexdigest()[:12]


def has_content(database: Path) -> bool:
    """slackdump can fail after creating the file and before writing anything."""
    return database.exists() and database.stat().st_size > 0


class Layout:
    """A main archive `NAME`, and the scoped archives in `NAME-scoped/` beside it."""

    def __init__(self, archive: Path) -> None:
        archive = archive.absolute()
        is_file = archive.is_file() or (archive.suffix == ".sqlite" and not archive.is_dir())
        self.database = archive if is_file else archive / DATABASE
        # What the cursor calls `archive_dir`: the folder, unless the file has a name of its own.
        self.home = self.database.parent if self.database.name == DATABASE else self.database
        name = self.home.stem if self.home == self.database else self.home.name
        self.scoped_root = self.home.parent / f"{name}-scoped"

    def scoped(self) -> dict[str, Path]:
        """Each scoped archive's database, by folder name."""
        folders = sorted(self.scoped_root.iterdir()) if self.scoped_root.exists() else []
        found = {folder.name: folder / DATABASE for folder in folders if folder.is_dir()}
        return {name: path for name, path in found.items() if has_content(path) and name[0] != "."}

    def imported_channels(self) -> frozenset[str]:
        stamps = self.scoped_root.glob(f"*/{IMPORTED}")
        return frozenset(channel for stamp in stamps for channel in stamp.read_text().split()[1:])
