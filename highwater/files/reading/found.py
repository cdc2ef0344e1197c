"""What the reader of each format yields."""

import re
from collections.abc import Iterator

from highwater.files.reading import Reading

# A string is one or more lines of the text. A `Reading` has any field but `text`.
Found = Iterator[str | Reading]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean(text: str) -> str:
    return _UNSTORABLE.sub(" ", text)
