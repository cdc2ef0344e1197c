"""Words that escapes hide in a file: the colours of a log, and the escapes of JSON and XML."""

import html
import re

from protocol.patterns import lazy_pattern

_ESCAPE = lazy_pattern(
    r"(?P<colour>\x1b\[[\d;]{0,40}[A-Za-z])|(?P<code>(?:\\u[\da-fA-F]{4})+)"
    r"|(?P<space>\\[nrt])|&#?\w{2,8};"
)


def with_hidden_words(text: str) -> str:
    """Each line that has escapes is followed by how it reads. Both can then be searched."""
    lines = []
    for line in text.split("\n"):
        read = _ESCAPE.sub(_meaning, line)
        lines += [line] if read == line else [line, read]
    return "\n".join(lines)


def _meaning(escape: re.Match[str]) -> str:
    if escape["code"]:
        read = bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")
        return read.replace("\0", " ")
    return "" if escape["colour"] else " " if escape["space"] else html.unescape(escape[0])
