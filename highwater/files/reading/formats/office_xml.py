"""The words in one XML part of an Office file. It is read as a stream, in constant memory."""

from collections.abc import Iterator
from typing import IO
from xml.parsers import expat

from protocol.patterns import lazy_pattern

# Elements are known by their local names, which the strict and the usual format share.
# `v` and `pt` hold the labels and values of charts.
_RUNS = ("t", "delText", "text", "v", "pt")
_SHEET_MARGINS = tuple(
    pages + edge for pages in ("odd", "even", "first") for edge in ("Header", "Footer")
)
_LINES = ("p", "comment", "cm", "threadedComment", "pt", "tx", *_SHEET_MARGINS)
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# These may stand inside a word. What they hold gets its own line, so that the word stays whole.
_ASIDES = ("txbxContent", "drawing", "del", "moveFrom", "rt")
# These end the word before them.
_APART = ("oMath", "footnoteReference", "endnoteReference")
_WORDS_IN_ATTRIBUTES = {
    "textpath": ("string",),
    "docPr": ("descr",),
    "cNvPr": ("descr",),
    "dataValidation": ("promptTitle", "prompt"),
    "comment": ("author",),
}
_INNER_FILES = ("OLEObject", "oleObj", "oleObject", "altChunk", "subDoc")
_PICTURES = ("blip", "imagedata")
# Like `&L`, `&12` and `&"Arial,Bold"`.
_MARGIN_CODE = lazy_pattern(r'&(?:"[^"]*"|K\w{6}|\d+|[A-Z])')
_CHUNK = 64 * 1024


class Words:
    def __init__(self, is_layout: bool) -> None:
        """A slide does not show the placeholders of its layout, like "Click to add title"."""
        self.has_text = self.has_picture = self.has_inner_file = self.lacks_a_result = False
        self._is_text_cell = self._awaits_result = False
        self._is_layout = is_layout
        self._open: list[str] = []
        self._line: list[str] = []
        self._interrupted: list[list[str]] = []
        self._lines: list[str] = []
        # How many elements are open around the one whose content is left out.
        self._skipped_at: int | None = None
        # What the modern form of a shape says. Its `Fallback` usually repeats that.
        self._said: set[str] = set()

    def read(self, xml: IO[bytes]) -> Iterator[str]:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.StartDoctypeDeclHandler = _refuse_entities
        while chunk := xml.read(_CHUNK):
            parser.Parse(chunk)
            yield "\n".join(self._lines)
            self._lines.clear()
        parser.Parse(b"", True)
        self._end_line()
        yield "\n".join(self._lines)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._open.append(tag)
        if self._skipped_at is not None:
            # Of a sheet's cells, it only matters here whether each formula has its result.
            if tag == "c":
                self._is_text_cell = attributes.get("t") in ("str", "inlineStr")
            elif tag == "f":
                self._awaits_result = not self._is_text_cell
            return
        if tag == "sheetData":
            self._skipped_at = len(self._open)
        elif tag == "ph" and self._is_layout and "sp" in self._open:
            self._skipped_at = self._open.index("sp") + 1
        elif tag in _ASIDES:
            self._interrupted.append(self._line)
            self._line = []
        elif tag in _APART:
            self._line.append(" ")
        elif tag in _CHARACTERS:
            self._line.append(_CHARACTERS[tag])
        self.has_picture |= tag in _PICTURES
        self.has_inner_file |= tag in _INNER_FILES
        for wanted in _WORDS_IN_ATTRIBUTES.get(tag, ()):
            self._lines += (it for key, it in attributes.items() if it and key.endswith(wanted))

    def _end(self, name: str) -> None:
        if self._skipped_at == len(self._open):
            self._skipped_at = None
        tag = self._open.pop()
        self.lacks_a_result |= tag == "c" and self._awaits_result
        if tag in _SHEET_MARGINS:
            self._line = [_MARGIN_CODE.sub(" ", "".join(self._line))]
        if tag in _LINES:
            self._end_line()
        elif tag in _ASIDES and self._skipped_at is None:
            self._end_line()
            self._line = self._interrupted.pop()
        elif tag in _APART:
            self._line.append(" ")
        elif tag == "AlternateContent":
            self._said.clear()

    def _text(self, text: str) -> None:
        tag = self._open[-1]
        self._awaits_result &= tag != "v"
        if self._skipped_at is None and (tag in _RUNS or tag in _SHEET_MARGINS):
            self._line.append(text)
            # A field is a slide's number or its date.
            self.has_text |= bool(text.strip()) and "fld" not in self._open

    def _end_line(self) -> None:
        line, self._line = "".join(self._line).strip(), []
        if not line or ("Fallback" in self._open and line in self._said):
            return
        if "Choice" in self._open:
            self._said.add(line)
        self._lines.append(line)


def _refuse_entities(*declaration: object) -> None:
    raise ValueError("Office files have no DOCTYPE")
