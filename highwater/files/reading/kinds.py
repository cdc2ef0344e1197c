"""Tells a file's kind and calls its reader, which is imported only then.

The first bytes decide. The name and the media type only choose among the kinds that are text.
"""

import re
from typing import IO

from highwater.files import pictures
from highwater.files.reading import Reading, reasons
from highwater.files.reading.found import Found
from protocol.patterns import lazy_pattern

_HEAD = 1024
_OTHER_IMAGE = lazy_pattern(
    rb"II\*\0|MM\0\*|8BPS\0|BM....\0\0\0\0|\0...ftyp(hei[cx]|mif1|avif)", re.DOTALL
)
_RECORDING = lazy_pattern(
    rb"\0...(ftyp|moov|mdat)|\x1a\x45\xdf\xa3|OggS\0|fLaC[\0\x80]|ID3[\2-\4]|RIFF....(WAVE|AVI )",
    re.DOTALL,
)
_PDF = lazy_pattern(rb"\s*%PDF-")
_ZIP = b"PK\3\4"
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def read(file: IO[bytes], name: str, mimetype: str) -> Found:
    suffix = name.strip().lower().rpartition(".")[2] if "." in name else ""
    mimetype = mimetype.partition(";")[0].strip().lower()
    head = file.read(_HEAD)
    file.seek(0)
    if image_type := pictures.media_type(head):
        from highwater.files.reading.formats import images

        yield from images.read(file, image_type)
    elif _OTHER_IMAGE.match(head):
        yield Reading(reason=reasons.IMAGE)
    elif _RECORDING.match(head):
        yield Reading(reason=reasons.RECORDING)
    elif head.startswith(_ZIP):
        from highwater.files.reading.formats import office

        yield from office.read(file)
    elif head.startswith(_OLE):
        from highwater.files.reading.formats import old_office

        yield from old_office.read(file)
    elif _is_pdf(file, head):
        from highwater.files.reading.formats import pdf

        yield from pdf.read(file)
    elif mimetype == "message/rfc822" or suffix in ("eml", "mht", "mhtml"):
        from highwater.files.reading.formats import emails

        yield from emails.read(file, read)
    else:
        from highwater.files.reading.formats import texts

        yield from texts.read(file, suffix, mimetype)


def _is_pdf(file: IO[bytes], head: bytes) -> bool:
    """Some programs put bytes before the header, and some text only mentions it."""
    if b"%PDF-" not in head:
        return False
    file.seek(max(file.seek(0, 2) - _HEAD, 0))
    tail = file.read()
    file.seek(0)
    return bool(_PDF.match(head)) or tail.rstrip().endswith(b"%%EOF")
