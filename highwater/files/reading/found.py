"""What the reader of each format yields."""

from collections.abc import Iterator

from highwater.files.reading import Reading
from protocol.patterns import lazy_pattern

# A string is one or more lines of the text. A `Reading` has any field but `text`.
Found = Iterator[str | Reading]

_UNSTORABLE = lazy_pattern("[\0\ud800-\udfff]")


def clean(text: str) -> str:
    return _UNSTORABLE.sub(" ", text)
