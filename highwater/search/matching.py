"""What `--grep` matches: literal text, in any letter case, as it is written or as it is read."""

import re
from collections.abc import Iterable, Sequence

from highwater.search.names import fold
from slackmodel import markup

_SPACES = re.compile(r"\s+")
_QUOTE_MARK = re.compile(r"^>+ ", re.MULTILINE)
_DATE_FALLBACK = re.compile(r"(<!date[^<>|]+)\|[^<>]*>")


class Matcher:
    def __init__(self, texts: Sequence[str], name_of: markup.NameOf) -> None:
        """A message matches if it has each of `texts`, in whichever of its parts."""
        self.needles = frozenset(filter(None, map(_comparable, texts)))
        self._name_of = name_of

    def lacking(self, needles: Iterable[str], text: str) -> list[str]:
        """Those of the needles that a text in Slack's markup does not have."""
        written = fold(text)
        rest = [needle for needle in needles if needle not in written]
        for form in self._other_forms(text) if rest else ():
            comparable = _comparable(form)
            rest = [needle for needle in rest if needle not in comparable]
        return rest

    def _other_forms(self, text: str) -> list[str]:
        read = markup.readable(text, self._name_of)
        if read is text:
            return [text] if _has_other_spaces(text) else []
        # In a snippet or a plain label, the marks are part of the text.
        forms = [read, markup.unescaped(text)]
        if "> " in read:
            forms.append(_QUOTE_MARK.sub("", read))
        if "<!date" in text:
            forms.append(markup.readable(_DATE_FALLBACK.sub(r"\1>", text), self._name_of))
        return forms


def _comparable(text: str) -> str:
    return fold(_SPACES.sub(" ", markup.plain_spaces(text)))


def _has_other_spaces(text: str) -> bool:
    return "  " in text or not text.isprintable()
