"""Messages as lines of JSON, and the limits on a line."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import accumulate
from typing import IO

import msgspec

from protocol.errors import ProtocolError
from protocol.messages import WireMessage
from protocol.patterns import lazy_pattern

MAX_LINE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 64

_decode = msgspec.json.Decoder(WireMessage).decode
_encode = msgspec.json.Encoder().encode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1), ord('"'): 0}
_STRING = lazy_pattern(rb'"[^"]*"')
_SEPARATOR = lazy_pattern(rb"\xe2\x80[\xa8\xa9]")
_BACKSLASH = ord("\\")
_SUSPECT = lazy_pattern(rb"\\u[0dD]")
# An escaped backslash and a whole surrogate pair come first, so that they are passed over.
_ESCAPE = lazy_pattern(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\u0000|\\ud[89a-f][0-9a-f]{2})",
    re.IGNORECASE,
)


def decode(line: bytes) -> WireMessage:
    """The message on one line, from either side."""
    if len(line) > MAX_LINE_BYTES:
        raise _too_long()
    if too_deep(line):
        raise ProtocolError("nesting", f"JSON is nested more than {MAX_DEPTH} levels deep")
    try:
        message: WireMessage = _decode(line)
    except msgspec.ValidationError as error:
        raise ProtocolError("message_shape", ascii(str(error))[1:-1][:200]) from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ProtocolError("json", "the line is not one JSON object in UTF-8") from None
    return message


def encode(message: WireMessage) -> bytes:
    return escape_separators(_encode(message)) + b"\n"


def escape_separators(json: bytes) -> bytes:
    """Escape U+2028 and U+2029, on which JavaScript's line readers split."""
    if 0xE2 not in json:
        return json
    return _SEPARATOR.sub(lambda match: match[0].decode().encode("unicode_escape"), json)


def storable(json: bytes) -> bytes:
    """Replace each escaped NUL and lone surrogate, which Postgres refuses, with U+FFFD."""
    if _BACKSLASH not in json or not _SUSPECT.search(json):
        return json
    return _ESCAPE.sub(lambda match: b"\\ufffd" if match[1] else match[0], json)


def too_deep(json: bytes) -> bool:
    """Whether brackets nest past the limit, found without parsing."""
    # Most lines have few brackets, and `replace` counts them several times faster than `count`.
    if len(json) - len(json.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH:
        return False
    structure = json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = _STRING.sub(b"", structure.replace(b'""', b""))
    return MAX_DEPTH + 1 in accumulate(map(_STEP.__getitem__, brackets))


def read_lines(stream: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    """Each without a BOM or surrounding space. One that is too long is left for `decode`."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        is_cut = len(line) > MAX_LINE_BYTES and not line.endswith(b"\n")
        yield line if is_cut else line.removeprefix(BOM_UTF8).strip()


def read_message(stream: IO[bytes] | BufferedIOBase) -> WireMessage | None:
    """The next message, without waiting for more; None if the stream ends first."""
    return next((decode(line) for line in read_lines(stream) if line), None)


class LineBuffer:
    """Cuts arriving bytes into lines, and refuses a long one before it is whole."""

    def __init__(self) -> None:
        # What came after the last newline.
        self.pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self.pending:
            lines[0] = bytes(self.pending + lines[0])
            self.pending.clear()
        self.pending += rest
        if len(self.pending) > MAX_LINE_BYTES:
            raise _too_long()
        return lines


def _too_long() -> ProtocolError:
    return ProtocolError("line_size", f"a line is longer than {MAX_LINE_BYTES >> 20} MiB")
