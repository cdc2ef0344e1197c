"""A PDF: its pages, what was typed into its forms, its comments and its bookmarks."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import IO

import pypdfium2 as pdfium
from pypdfium2 import raw

from highwater.files.reading import Reading, reasons
from highwater.files.reading.found import Found
from protocol.patterns import lazy_pattern

_ENCRYPTED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
# PDFium's mark for a hyphen at the end of a line.
_HYPHEN = "\ufffe"
_BROKEN_WORD = lazy_pattern(rf"\b\w+{_HYPHEN}\w+")
_TAIL = 4096
# A scan often has a little text of its own, like a page number or the scanner's name.
_CHARACTERS_OF_A_STAMP = 100
_SHARE_OF_A_SCAN = 0.5
# Fewer characters than this in a row are a bullet or a sign in a formula.
_LENGTH_OF_A_WORD = 3
_FORM_DEPTH = 15


def read(file: IO[bytes]) -> Found:
    file.seek(max(file.seek(0, 2) - _TAIL, 0))
    if b"%%EOF" not in file.read():
        # PDFium shows what it can of a file that was cut short, and does not say so.
        yield Reading(reason=reasons.DAMAGED)
    file.seek(0)
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        yield Reading(reason=reasons.ENCRYPTED if error.err_code in _ENCRYPTED else reasons.DAMAGED)
        return
    with closing(document):
        if document.count_attachments() or document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            yield Reading(reason=reasons.INNER_FILE)
        document.init_forms()
        for number in range(len(document)):
            try:
                yield from _page(document, number)
            except pdfium.PdfiumError:
                yield Reading(reason=reasons.DAMAGED)
        yield from (bookmark.get_title() for bookmark in document.get_toc())


def _page(document: pdfium.PdfDocument, number: int) -> Found:
    page = document[number]
    notes = list(_annotations(document, page))
    if notes:
        # Stamps and filled fields become part of the page, once that is loaded again.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number]
    with closing(page), closing(page.get_textpage()) as characters:
        text = characters.get_text_range().replace("\r\n", "\n")
        yield text.replace(_HYPHEN, "")
        # Nothing tells "exam-ple" from "well-known", so both spellings are kept.
        yield " ".join(_BROKEN_WORD.findall(text)).replace(_HYPHEN, "-")
        yield from (note for note in notes if isinstance(note, Reading) or note not in text)
        if _is_pictures(page, text.strip()):
            yield Reading(reason=reasons.PICTURES)
        elif _has_unknown_word(characters):
            yield Reading(reason=reasons.UNKNOWN_CHARACTERS)


def _annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Found:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
            yield Reading(reason=reasons.INNER_FILE)
        if kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
            yield _string(partial(raw.FPDFAnnot_GetFormFieldValue, document.formenv, annotation))
        elif kind != raw.FPDF_ANNOT_LINK:
            key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
            yield _string(partial(raw.FPDFAnnot_GetStringValue, annotation, key))
        raw.FPDFPage_CloseAnnot(annotation)


def _string(fill: Callable[[object, int], int]) -> str:
    """PDFium gives the size first, and then fills a buffer of that size."""
    buffer = ctypes.create_string_buffer(fill(None, 0))
    fill(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _is_pictures(page: pdfium.PdfPage, text: str) -> bool:
    if len(text) >= _CHARACTERS_OF_A_STAMP:
        return False
    if not text:
        # Drawings count too: letters may have been turned into their outlines.
        return any(_objects(page, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH))
    bounds = (_outermost(image).get_bounds() for image in _objects(page, raw.FPDF_PAGEOBJ_IMAGE))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area >= _SHARE_OF_A_SCAN * page.get_width() * page.get_height())


def _objects(page: pdfium.PdfPage, *kinds: int) -> Iterator[pdfium.PdfObject]:
    yield from page.get_objects(kinds, max_depth=_FORM_DEPTH)


def _outermost(part: pdfium.PdfObject) -> pdfium.PdfObject:
    """Only its bounds are in the page's units."""
    return _outermost(part.container) if part.container else part


def _has_unknown_word(characters: pdfium.PdfTextPage) -> bool:
    """A font need not say which letters its shapes are."""
    in_a_row, handle = 0, characters.raw
    for index in range(characters.count_chars()):
        in_a_row = in_a_row + 1 if raw.FPDFText_HasUnicodeMapError(handle, index) == 1 else 0
        if in_a_row == _LENGTH_OF_A_WORD:
            return True
    return False
