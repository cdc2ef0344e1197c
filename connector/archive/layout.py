"""Where archives lie on disk."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

DATABASE = "slackdump.sqlite"
MAIN = "main"
# Marks a scoped archive that was copied from a backup, and so is not refreshed from Slack.
# It holds the backup's seal and then the channel ids, separated by spaces.
IMPORTED = "imported"
# The archive, among a connection's imports, that every export, dump and chunk folder goes into.
EXPORTS = "exports"


def scope_digest(channels: Iterable[str]) -> str:
    from hashlib import sha256

    return sha256(msgspec.json.encode(sorted(set(channels)))).hexdigest()[:12]


def has_content(database: Path) -> bool:
    """slackdump can fail after creating the file and before writing anything."""
    return database.exists() and database.stat().st_size > 0


def is_imported(database: Path) -> bool:
    return database.with_name(IMPORTED).exists()


def is_database(path: Path) -> bool:
    return _begins_with(Layout(path).database, b"SQLite format 3")


def is_export(path: Path) -> bool:
    """Whether it has to be imported to be read: a ZIP, or a folder of JSON or of ZIPs."""
    with suppress(OSError):
        if path.is_dir() and not (path / DATABASE).exists():
            return any(
                any(path.glob(depth + name))
                for depth in ("", "*/", "*/*/")
                for name in ("*.[jJ][sS][oO][nN]*", "*.[zZ][iI][pP]")
            )
    return _begins_with(path, b"PK")


def _begins_with(path: Path, start: bytes) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(start)) == start
    return False


class Layout:
    """A main archive `NAME`, the scoped archives in `NAME-scoped/` beside it, and the imports.

    A connection with nothing but imports names their folder in place of a main archive. The
    reference connector keeps an allowlist's channels in a scoped archive, and may have no main one.
    """

    def __init__(
        self, archive: Path, imports: Path | None = None, *, needs_main: bool = True
    ) -> None:
        archive, self.imports = archive.absolute(), imports and imports.absolute()
        self.has_main = archive != self.imports
        is_file = archive.is_file() or (archive.suffix == ".sqlite" and not archive.is_dir())
        self.database = archive if is_file else archive / DATABASE
        # What the cursor calls `archive_dir`: the folder, unless the file has a name of its own.
        self.home = self.database.parent if self.database.name == DATABASE else self.database
        name = self.home.stem if self.home == self.database else self.home.name
        self.scoped_root = self.home.parent / f"{name}-scoped" if self.has_main else archive
        self.needs_main = needs_main or has_content(self.database)
        self.has_main &= self.needs_main

    def databases(self) -> dict[str, Path]:
        return ({MAIN: self.database} if self.has_main else {}) | self.scoped()

    def scoped(self) -> dict[str, Path]:
        """Each scoped or imported archive's database, by folder name."""
        found: dict[str, Path] = {}
        for root in self._roots():
            for folder in sorted(filter(Path.is_dir, root.iterdir())):
                found[f"{folder.name}+" if folder.name in found else folder.name] = (
                    folder / DATABASE
                )
        return {name: path for name, path in found.items() if has_content(path) and name[0] != "."}

    def fetched_for(self, channels: Iterable[str]) -> Path | None:
        """The scoped archive that slackdump fetched for exactly these channels, if there is one."""
        database = self.scoped_root / scope_digest(channels) / DATABASE
        return database if has_content(database) and not is_imported(database) else None

    def imported_channels(self) -> frozenset[str]:
        stamps = (stamp for root in self._roots() for stamp in root.glob(f"*/{IMPORTED}"))
        return frozenset(channel for stamp in stamps for channel in stamp.read_text().split()[1:])

    def _roots(self) -> list[Path]:
        return [
            root
            for root in dict.fromkeys([self.scoped_root, self.imports])
            if root and root.exists()
        ]
