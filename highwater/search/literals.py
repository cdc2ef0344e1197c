"""What `--grep` matches: literal text, in any letter case, as it is written or as it is read."""

import re
from collections.abc import Iterator, Sequence

from highwater.tables.names import Names
from highwater.tables.rows import MessageRow
from highwater.wording import fold
from slackmodel import markup

_SPACES = re.compile(r"\s+")
_QUOTE_MARK = re.compile(r"^>+ ", re.MULTILINE)
_DATE_FALLBACK = re.compile(r"(<!date[^<>|]+)\|[^<>]*>")


class Literals:
    def __init__(self, texts: Sequence[str], names: Names) -> None:
        self.needles, self._names = frozenset(filter(None, map(_comparable, texts))), names

    def are_in(self, message: MessageRow) -> bool:
        """Whether it has each of them, in whichever of its parts."""
        lacking = list(self.needles)
        for part in _parts(message):
            for form in self._forms(self._names.masked(part)):
                if not (lacking := [needle for needle in lacking if needle not in form]):
                    return True
        return False

    def _forms(self, text: str) -> Iterator[str]:
        """Of a text in Slack's markup."""
        yield fold(text)
        read = self._names.readable(text)
        if read is not text or "  " in text or not text.isprintable():
            yield _comparable(read)
        if read is not text:
            # In a snippet or a plain label, the marks are part of the text.
            yield _comparable(markup.unescaped(text))
            if "> " in read:
                yield _comparable(_QUOTE_MARK.sub("", read))
            if "<!date" in text:
                yield _comparable(self._names.readable(_DATE_FALLBACK.sub(r"\1>", text)))


def _parts(message: MessageRow) -> Iterator[str]:
    yield message.text
    if content := message.content():
        yield from content.block_texts
        yield from content.attachment_texts
        plain = [content.author_name, *(words for file in content.files for words in file.words())]
        yield from map(markup.escaped, filter(None, plain))


def _comparable(text: str) -> str:
    return fold(_SPACES.sub(" ", markup.plain_spaces(text)))
