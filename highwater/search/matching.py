"""What `--grep` matches: literal text, in any letter case, as it is written or as it is read."""

import re
from collections.abc import Iterable, Sequence

from connector.interface import markup
from highwater.search.names import fold

_SPACES = re.compile(r"\s+")


class Matcher:
    def __init__(self, texts: Sequence[str], name_of: markup.NameOf) -> None:
        """A message matches if it has each of `texts`, in whichever of its parts."""
        self.needles = frozenset(filter(None, map(_comparable, texts)))
        self._name_of = name_of

    def lacking(self, needles: Iterable[str], text: str) -> list[str]:
        """Those of the needles that a text in Slack's markup does not have."""
        written = fold(text)
        rest = [needle for needle in needles if needle not in written]
        if not rest:
            return rest
        read = markup.readable(text, self._name_of)
        if read is text and not _has_other_spaces(text):
            return rest
        read = _comparable(read)
        return [needle for needle in rest if needle not in read]


def _comparable(text: str) -> str:
    return fold(_SPACES.sub(" ", markup.plain_spaces(text)))


def _has_other_spaces(text: str) -> bool:
    return "  " in text or not text.isprintable()
