"""What `--grep` matches: literal text, in any letter case, as it is written or as it is read."""

from collections.abc import Iterator, Sequence

from highwater.tables import Tables
from highwater.tables.names import Names
from highwater.tables.rows import MessageRow
from highwater.wording import fold
from protocol.patterns import lazy_pattern
from slackmodel.document import markup, plain
from slackmodel.document.nodes import lines
from slackmodel.document.plain import PLAIN

_SPACES = lazy_pattern(r"\s+")
_BUTTONS = lazy_pattern(r"[\[\]]")


class Literals:
    def __init__(self, texts: Sequence[str], tables: Tables, names: Names) -> None:
        self.needles = frozenset(filter(None, map(_comparable, texts)))
        self._tables, self._names = tables, names

    def are_in(self, message: MessageRow) -> bool:
        """Whether it has each of them, in whichever of its parts."""
        lacking = list(self.needles)
        for form in self._forms(message):
            if not (lacking := [needle for needle in lacking if needle not in form]):
                return True
        return False

    def _forms(self, message: MessageRow) -> Iterator[str]:
        text = self._names.masked(message.text)
        yield _comparable(text)
        if markup.is_plain(text) and not message.contents:
            return
        yield _comparable(markup.unescaped(text))
        shown = message.shown()
        written = markup.parse(text) if message.contents else []
        for document in (shown.document, plain.fallbacks(shown.document), written):
            yield _comparable(PLAIN.of(self._names.named(document)))
            # Without the marks of quotes, lists and tables, so that a phrase can run over them.
            yield _comparable(_BUTTONS.sub("", " ".join(map(PLAIN.line, lines(document)))))
            yield from map(_comparable, plain.hidden_addresses(document))
        names = [shown.author_name, *(words for file in shown.files for words in file.words())]
        yield from (_comparable(self._names.masked(words)) for words in names if words)
        inside = self._tables.files.texts(file.id for file in shown.files if file.id)
        yield from map(_comparable, inside.values())


def _comparable(text: str) -> str:
    is_tidy = text.isprintable() and text.isascii() and "  " not in text
    return fold(text if is_tidy else _SPACES.sub(" ", markup.plain_spaces(text)))
