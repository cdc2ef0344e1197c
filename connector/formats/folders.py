"""Which channel each folder of an export belongs to, however its name has been respelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from msgspec import Struct

from connector.formats.tree import Name
from protocol.errors import quoted

# The comments on a canvas or a list: `FC:<file id>:<title>`, with whatever became of the colons.
FILE_CONVERSATION = re.compile(r"FC[\W_](F[A-Z0-9]+)(?![A-Z0-9])", re.IGNORECASE)
_GARBLED = (
    "Unpacking and zipping again can garble names that are not plain ASCII. Import the original ZIP"
)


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


class Owners:
    """The closest spelling decides. A folder that two channels match equally well has no owner."""

    def __init__(self, listed: Collection[Listed], folders: Iterable[Name]) -> None:
        self._listed = listed
        self._candidates = {folder: set[str]() for folder in folders}
        self._match(_composed, ((c, c.names) for c in listed))
        self._match(_folded, ((c, c.names) for c in listed))
        self._match(_folded, ((c, c.former_names) for c in listed))
        # `meetup` and `meetup-` can be two channels, so this is only for those without a folder.
        self._match(_without_punctuation, ((c, c.names) for c in self._without_folder()))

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
        return [channel for channel in self._listed if channel.info["id"] not in owners]

    def _match(
        self, spelling: Callable[[str], str], names: Iterable[tuple[Listed, list[str]]]
    ) -> None:
        """For the folders that no closer spelling has matched."""
        by_spelling = defaultdict(set)
        for channel, its_names in names:
            for spelled in filter(None, map(spelling, its_names)):
                by_spelling[channel.place, spelled].add(channel.info["id"])
        for folder, candidates in self._candidates.items():
            if not candidates:
                candidates.update(by_spelling[folder[:-1], spelling(folder[-1])])


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def _without_punctuation(name: str) -> str:
    """A file conversation goes by its file's id, because the title may have been cut too."""
    conversation = FILE_CONVERSATION.match(name)
    return re.sub(r"[\W_]", "", _folded(conversation[0] if conversation else name))
