"""Which files of an export are days, and whose they are, however names have been respelled."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, TypeGuard

from msgspec import Struct

from connector.formats import json_text
from connector.formats.json_text import Broken
from connector.formats.tree import DAMAGE, InputFile, Name
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import payloads
from slackmodel.payloads import Unreadable

DATE = lazy_pattern(r"(\d{4})[-_.](\d\d)[-_.](\d\d)")
# `2024-03-06.json`, with whatever copying, editing or packing has added to it or taken from it.
_DAY = lazy_pattern(
    rf"(copy of )?{DATE.pattern}([ _-]+copy)?([ _-]*\(?\d\d?\)?)?"
    r"(\.(json?|txt|bak|zip|t?gz|tar|bz2|xz|zst|7z|rar))*"
)
# What downloads, editors and checksums leave beside a file.
_SIDE_FILES = ("zone.identifier", ".swp", ".md5", ".sha256")
_CANVAS_LIST = "canvas_in_the_conversation.json"
_MESSAGES = lazy_pattern(rb'\W*[\[{].*"ts"\s*:\s*"\d{9,10}\.\d+"', re.DOTALL)
_LOOKED_AT_BYTES = 65_536
# The comments on a canvas or a list: `FC:<file id>:<title>`, with whatever became of the colons.
# A channel's name has no capitals.
FILE_CONVERSATION = lazy_pattern(r"FC[\W_](F\d[A-Z0-9]+)(?![A-Za-z0-9])")
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + " ", "_"))
_GARBLED = (
    "Unpacking and zipping again can garble names that are not plain ASCII. Import the original ZIP"
)


def is_day(entry: InputFile) -> bool:
    """Whether it is a day of messages, or has to be taken for one that cannot be read."""
    name = entry.stands_for
    if _DAY.fullmatch(name):
        return True
    if entry.is_placeholder:
        return ".json" in name and name != _CANVAS_LIST
    if has_messages(entry):
        return not files_in(entry)
    is_dated_json = bool(DATE.search(name)) and ".json" in name and not name.endswith(_SIDE_FILES)
    return is_dated_json and not _is_json(entry)


def has_messages(entry: InputFile) -> bool:
    """Whether it begins like JSON with messages in it, in any encoding, or cannot be looked at."""
    with suppress(*DAMAGE), entry.open() as file:
        return bool(_MESSAGES.match(file.read(_LOOKED_AT_BYTES).replace(b"\0", b"")))
    return True


def files_in(entry: InputFile) -> list[dict[str, Any]]:
    """Those of a list that has nothing but files, like `canvas_in_the_conversation.json`."""
    found: list[Any] = []
    with suppress(Broken, Unreadable):
        for item in filter(None, map(payloads.anything, json_text.items(entry))):
            if not is_file(item):
                return []
            found.append(item)
    return found


def is_file(item: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(item, dict) and str(item.get("id")).startswith("F") and "ts" not in item


def contents(entries: list[InputFile], places: Collection[Name]) -> dict[Name, list[InputFile]]:
    """By folder. `ops.zip` or `.ops.icloud` in one of the `places` with an index stands for `ops`.

    A ZIP or a placeholder is left out if what it stands for is there too.
    """
    found = defaultdict(list)
    there = {tuple(map(str.lower, name)) for e in entries for name in (e.name, e.name[:-1])}
    for entry in entries:
        folder, original = _folder_of(entry), entry.stands_for.removesuffix(".zip")
        if original != entry.file:
            if (*map(str.lower, folder), original) in there:
                continue
            if folder in places and not original.endswith(".json"):
                folder = (*folder, original)
        found[folder].append(entry)
    return found


def _folder_of(entry: InputFile) -> Name:
    """A slash in the title of a canvas makes further folders below that of its comments."""
    for depth, part in enumerate(entry.name[:-1], 1):
        if FILE_CONVERSATION.match(part):
            return entry.name[:depth]
    return entry.name[:-1]


class Listed(Struct):
    """A channel, and the folder that its index is in."""

    place: Name
    info: dict[str, Any]

    @property
    def names(self) -> list[str]:
        return [str(name) for name in (self.info["id"], self.info.get("name")) if name]

    @property
    def former_names(self) -> list[str]:
        names = self.info.get("previous_names")
        return list(map(str, names)) if isinstance(names, list) else []

    @property
    def file_id(self) -> str:
        """That of the canvas or list that it comments on; empty for a channel."""
        conversation = re.match(r"FC:(\w+):", str(self.info.get("name")))
        return conversation[1] if conversation else ""


class Owners:
    """The closest spelling decides. A folder that two channels match equally well has no owner."""

    def __init__(self, listed: Collection[Listed], folders: Iterable[Name]) -> None:
        self.listed = listed
        self._candidates = {folder: set[str]() for folder in folders}
        self._match(_composed, ((c, c.names) for c in listed))
        self._match(_folded, ((c, c.names) for c in listed))
        self._match(_folded, ((c, c.former_names) for c in listed))
        self._match(_file_id, ((c, c.names) for c in listed if c.file_id))
        # `a-b` and `a_b` can be two channels, so this is only for those without a folder.
        self._match(_with_any_punctuation, ((c, c.names) for c in self._without_folder()))

    def of(self, folder: Name) -> str | None:
        candidates = self._candidates[folder]
        return min(candidates) if len(candidates) == 1 else None

    def why_none(self, folder: Name) -> str:
        """Empty if all that can be said is that no index lists the folder."""
        if candidates := sorted(self._candidates[folder]):
            return (
                f"{quoted(folder[-1])} could be the folder of {' or '.join(candidates)}. "
                "Rename it to the id of its channel"
            )
        names = (name for channel in self._without_folder() for name in channel.names)
        return "" if all(map(str.isascii, names)) else _GARBLED

    def _without_folder(self) -> list[Listed]:
        owners = set(map(self.of, self._candidates))
        return [channel for channel in self.listed if channel.info["id"] not in owners]

    def _match(
        self, spelling: Callable[[str], str], names: Iterable[tuple[Listed, list[str]]]
    ) -> None:
        """For the folders that no closer spelling has matched."""
        by_spelling = defaultdict(set)
        for channel, its_names in names:
            for spelled in filter(None, map(spelling, its_names)):
                by_spelling[channel.place, spelled].add(channel.info["id"])
        for folder, candidates in self._candidates.items():
            if folder and not candidates:
                candidates.update(by_spelling[folder[:-1], spelling(folder[-1])])


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def _file_id(name: str) -> str:
    """A file conversation goes by it, because the title may have been changed or cut."""
    conversation = FILE_CONVERSATION.match(name.upper())
    return conversation[1] if conversation else ""


def _with_any_punctuation(name: str) -> str:
    """Each mark keeps its place, so `dev-__` is not `dev`. Windows drops dots from the end."""
    return _folded(name).rstrip(". ").translate(_PUNCTUATION)


def _is_json(entry: InputFile) -> bool:
    with suppress(Broken), json_text.reading(entry) as reader:
        reader.value()
        reader.expect_end()
        return True
    return False
