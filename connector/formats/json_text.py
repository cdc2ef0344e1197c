"""The items of a JSON array, each as compact JSON, in bounded memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec
from msgspec import Raw

from connector.formats.tree import DAMAGE, Entry, TooLarge
from protocol.lines import storable

# A smaller file is decoded whole, which is several times as fast.
WHOLE_BYTES = 8 * 1024**2
# One message, or in a dump one thread.
MAX_ITEM_BYTES = 32 * 1024**2
_BLOCK = 1024**2
_SPACE = re.compile(r"\s*")
_whole_array = msgspec.json.Decoder(list[Raw]).decode


class Broken(Exception):
    """The file is damaged from here on. All that came before has been yielded."""


def items(entry: Entry, *, may_be_null: bool = False) -> Iterator[bytes]:
    try:
        if entry.size <= WHOLE_BYTES and (whole := _at_once(entry)) is not None:
            yield from map(bytes, whole)
            return
        with entry.open() as file:
            reader = Reader(file)
            yield from map(encoded, reader.array(may_be_null=may_be_null))
            reader.expect_end()
    except DAMAGE:
        raise Broken from None


def encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair
        return storable(json.dumps(value).encode())


def _at_once(entry: Entry) -> list[Raw] | None:
    """None if it takes the slower reader, which forgives more and keeps what comes first."""
    with entry.open() as file:
        text = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        if not text.isascii():
            text.decode()
        return _whole_array(msgspec.json.format(text, indent=-1))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


class Reader:
    """Walks the outer arrays and objects of a file, and decodes one inner value at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._text, self._at = file, "", 0
        start = file.read(2)
        is_utf16 = start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self._decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")(
            "replace"
        )
        self._text = self._decoder.decode(start)
        self._decode = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode

    def array(self, *, may_be_null: bool) -> Iterator[Any]:
        if may_be_null and self._peek() == "n" and self.value() is None:
            return
        for _ in self._members("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """Those of an object. Read each one's value before asking for the next."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except ValueError as error:
                is_cut = not isinstance(error, json.JSONDecodeError) or self._is_cut(error)
                if not (is_cut and self._more()):
                    raise Broken from None
            else:
                # A number that ends with the text may go on.
                if end < len(self._text) or not self._more():
                    self._at = end
                    return value

    def expect_end(self) -> None:
        if self._peek():
            raise Broken

    def _is_cut(self, error: json.JSONDecodeError) -> bool:
        return error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self._peek() != closing:
            yield
            if self._peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if self._peek() != character:
            raise Broken
        self._at += 1

    def _peek(self) -> str:
        """The next character that is no space; empty at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _more(self) -> bool:
        if (pending := len(self._text) - self._at) >= MAX_ITEM_BYTES:
            raise TooLarge(f"one item is larger than {MAX_ITEM_BYTES >> 20} MiB")
        if block := self._file.read(max(_BLOCK, min(pending, 4 * _BLOCK))):
            self._text, self._at = self._text[self._at :] + self._decoder.decode(block), 0
        return bool(block)
