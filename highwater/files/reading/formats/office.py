"""Word, Excel and PowerPoint files, each of which is a ZIP of XML parts.

Every part is read unless it is known to show nothing. python-docx and python-pptx leave out
footnotes, text boxes, tracked insertions and diagrams, and do not say so.
"""

import re
from typing import IO
from zipfile import ZipFile, ZipInfo

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.formats import office_xml
from highwater.files.reading.found import Found
from protocol.patterns import lazy_pattern

_MAIN = lazy_pattern(r"word/document\d*\.xml|xl/workbook\.(xml|bin)|ppt/presentation\.xml")
_PART = lazy_pattern(r"(word|xl|ppt)/.*\.(xml|vml)")
# `sharedStrings` is read with the cells, and a diagram's `drawing` repeats its `data`.
_NOT_SHOWN = lazy_pattern(
    r".*/(theme|glossary|pivotCache|externalLinks)/.*|.*/diagrams/(?!data).*"
    r"|[^/]*/(styles.*|settings|fontTable|calcChain|sharedStrings)\.xml"
)
_FIRST = lazy_pattern(r"word/document|ppt/slides/")
_SLIDE = lazy_pattern(r"ppt/slides/[^/]*")
_LABEL = lazy_pattern(rb"<\w+:textbox\b[^>]*>(.*?)</\w+:textbox>", re.DOTALL)
_IS_ENCRYPTED = 0x1


def read(file: IO[bytes]) -> Found:
    with ZipFile(file) as package:
        names = package.namelist()
        if any(part.flag_bits & _IS_ENCRYPTED for part in package.infolist()):
            yield Reading(reason=reasons.ENCRYPTED)
            return
        if not (main := next(filter(_MAIN.fullmatch, names), None)):
            yield Reading(reason=reasons.UNKNOWN_KIND)
            return
        parts = [part for part in package.infolist() if _PART.fullmatch(part.filename)]
        # `ZipFile` never gives more than the size that a part declares.
        if sum(part.file_size for part in parts) > limits.EXPANDED_BYTES:
            yield Reading(reason=reasons.TOO_LARGE)
            return
        if main.startswith("xl/"):
            from highwater.files.reading.formats import sheets

            yield from sheets.read(file)
        if main.endswith(".bin"):
            yield Reading(reason=reasons.ONLY_CELLS)
        for part in sorted(parts, key=_order):
            if part.filename.endswith(".vml"):
                yield from _controls(package.read(part))
            elif not _NOT_SHOWN.fullmatch(part.filename):
                yield from _part(package, part)


def _part(package: ZipFile, part: ZipInfo) -> Found:
    words = office_xml.Words(is_layout=bool(re.search("Layouts/|Masters/", part.filename)))
    with package.open(part) as xml:
        yield from words.read(xml)
    if words.has_inner_file:
        yield Reading(reason=reasons.INNER_FILE)
    elif words.lacks_a_result:
        yield Reading(reason=reasons.NO_RESULTS)
    elif _is_page(part.filename) and words.has_picture and not words.has_text:
        yield Reading(reason=reasons.PICTURES)


def _controls(vml: bytes) -> Found:
    """The labels of buttons and check boxes. They are HTML, inside XML that is often not valid."""
    from highwater.files.reading.formats import pages

    for label in _LABEL.findall(vml):
        yield from pages.read(label.decode(errors="replace"))


def _is_page(name: str) -> bool:
    """A slide, or the body of a Word file, which does not store where its pages end."""
    return bool(_SLIDE.fullmatch(name) or _MAIN.fullmatch(name))


def _order(part: ZipInfo) -> tuple[bool, str]:
    padded = re.sub(r"\d+", lambda number: number[0].zfill(9), part.filename)
    return not _FIRST.match(part.filename), padded
