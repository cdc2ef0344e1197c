"""Keeping secrets out of diagnostics and records, and keeping diagnostics short."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from urllib.parse import quote, unquote

from protocol.patterns import lazy_pattern

REDACTED = "[redacted]"
_LOOKS_SECRET = lazy_pattern(
    r"xox[a-z]-[^\s\"'`]+|(?<=bearer )[^\s\"'`]+|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)", re.IGNORECASE
)
# A separator may be escaped for JSON or for Slack's markup, or percent-encoded inside another URL.
_AND = rb"(?:&|\\u0026)(?:amp;)*|%(?:25)*26"
_TOKEN_PARAMETER = lazy_pattern(
    rb"(?P<before>\?|%(?:25)*3[Ff]|" + _AND + rb")[\w.-]{1,32}(?:=|%(?:25)*3[Dd])"
    rb"xox[a-z](?:\.xox[a-z])?(?:-|%2[Dd])(?:[\w-]|%2[Dd])+(?P<after>" + _AND + rb")?"
)
# Shorter values, like `1` or `true`, would blank out ordinary words.
_SHORTEST_SECRET = 5


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    forms = {form for s in secrets for form in (s, quote(s, safe=""), unquote(s))}
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= _SHORTEST_SECRET:
            text = text.replace(form, REDACTED)
    return _LOOKS_SECRET.sub(REDACTED, text)


def without_url_tokens(json: bytes) -> bytes:
    """JSON text without any URL parameter whose value is a Slack token, like `?t=xoxe-…`."""
    if json.find(b"xox") < 0:
        return json
    while True:  # more than once only for a URL with two tokens in a row
        json, found = _TOKEN_PARAMETER.subn(_separator_left, json)
        if not found:
            return json


def _separator_left(parameter: re.Match[bytes]) -> bytes:
    before, after = parameter["before"], parameter["after"] or b""
    # Separators that are encoded differently belong to different URLs, one inside the other.
    return before if after and _encodings(before) == _encodings(after) else after


def _encodings(separator: bytes) -> int:
    return separator.count(b"%") + separator.count(b"25")


def without_password(text: str, url: str) -> str:
    """A database driver's error on one line. A misparsed password may be quoted in pieces."""
    passwords = re.findall(r"://[^:/]*:(.*)@", url) + re.findall(r"password\s*=\s*([^&]*)", url)
    pieces = {piece for p in passwords for piece in re.split(r"[@/:?#\s'\"]", f"{p} {unquote(p)}")}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", REDACTED, text)
    return redact(text.strip().partition("\n")[0], passwords)


def misplaced_password(arguments: Sequence[str], *options: str) -> bool:
    """Whether a database URL with a password is on a command line, and follows none of `options`.

    Whatever took it for something else would quote it in its error.
    """
    return any(
        re.search(r"postgres(ql)?://([^/]*:.*@|.*password=)", word, re.IGNORECASE)
        and before not in options
        and word.partition("=")[0] not in options
        for before, word in pairwise(["", *arguments])
    )


class Tail:
    """The end of a stream of any length."""

    # Kept before the tail and dropped after redacting, so that no secret is cut in half.
    _MARGIN = 16_384

    def __init__(self, size: int) -> None:
        self._size = size
        self._bytes = b""
        self._cut = False

    def add(self, chunk: bytes) -> None:
        data = self._bytes + chunk
        self._bytes = data[-self._size - self._MARGIN :]
        self._cut |= len(data) > len(self._bytes)

    def text(self, secrets: Iterable[str] = ()) -> str:
        text = self._bytes.decode(errors="replace").replace("\0", "\ufffd")
        if self._cut:
            text = re.sub(r"\A\S{0,4096}", "", text)
        return redact(text, secrets)[-self._size :].strip()
