"""The items of a JSON array, each as compact JSON, in bounded memory."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec
from msgspec import Raw

from connector.formats.tree import DAMAGE, InputFile, TooLarge
from protocol.lines import storable
from protocol.patterns import lazy_pattern

# A smaller file is decoded whole, which is several times as fast.
WHOLE_BYTES = 8 * 1024**2
# One message, or in a dump one thread.
MAX_ITEM_BYTES = 32 * 1024**2
_BLOCK = 1024**2
_ENCODING = "utf-8-sig"
_SPACE = lazy_pattern(r"\s*")
_whole_array = msgspec.json.Decoder(list[Raw]).decode


class Broken(Exception):
    """The file is damaged from here on. All that came before has been yielded."""

    def __init__(self, fault: str = "is not a whole JSON list") -> None:
        super().__init__(fault)


def items(entry: InputFile, *, may_be_null: bool = False) -> Iterator[bytes]:
    if entry.size <= WHOLE_BYTES and (whole := _at_once(entry)) is not None:
        yield from map(bytes, whole)
        return
    with reading(entry) as reader:
        yield from map(encoded, reader.array(may_be_null=may_be_null))
        reader.expect_end()


@contextmanager
def reading(entry: InputFile) -> Iterator["Reader"]:
    """What makes the file unreadable is raised as Broken, and a passed limit as TooLarge."""
    if entry.is_placeholder:
        raise Broken("is only iCloud's placeholder for a file that has not been downloaded")
    if entry.file.endswith(".zip"):
        raise Broken("is a ZIP that has not been unpacked")
    try:
        with entry.open() as file:
            yield Reader(io.TextIOWrapper(file, _ENCODING, newline=""), entry.shown)
    except UnicodeDecodeError:
        raise Broken("is not UTF-8 text, as it was when Slack wrote it") from None
    except RecursionError:
        raise TooLarge(f"{entry.shown} nests deeper than any JSON of Slack's") from None
    except DAMAGE:
        raise Broken("is damaged inside the ZIP") from None


def encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair
        return storable(json.dumps(value).encode())


def _at_once(entry: InputFile) -> list[Raw] | None:
    """None if it takes the slower reader, which keeps what comes before a fault and names it."""
    try:
        with entry.open() as file:
            return _whole_array(msgspec.json.format(file.read().decode(_ENCODING), indent=-1))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, *DAMAGE):
        return None


class Reader:
    """Walks the outer arrays and objects of a file, and decodes one inner value at a time."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name, self._text, self._at = file, name, "", 0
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
            raise TooLarge(f"one item of {self._name} is larger than {MAX_ITEM_BYTES >> 20} MiB")
        if block := self._file.read(max(_BLOCK, min(pending, 4 * _BLOCK))):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)
