"""An email: its head, each form of its body, and its attachments."""

import email.policy
from codecs import BOM_UTF8
from collections.abc import Callable
from email.message import Message
from email.parser import BytesFeedParser
from io import BytesIO
from typing import IO

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.formats import decoding, pages
from highwater.files.reading.found import Found

ReadFile = Callable[[IO[bytes], str, str], Found]

_SHOWN_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def read(file: IO[bytes], read_attachment: ReadFile) -> Found:
    parser = BytesFeedParser(policy=email.policy.default)
    parser.feed(file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8))
    while file.tell() < limits.PARSED_BYTES and (chunk := file.read(limits.MIB)):
        parser.feed(chunk)
    if file.read(1):
        yield Reading(reason=reasons.TOO_LARGE)
    for part in parser.close().walk():
        for header in _SHOWN_HEADERS:
            for value in part.get_all(header, []):
                yield from _checked(f"{header}: {value}")
        yield part.get_filename("")
        if part.get_content_type() in _ENCRYPTED:
            yield Reading(reason=reasons.ENCRYPTED)
        elif isinstance(content := part.get_payload(decode=True), bytes):
            yield from _content(part, content, read_attachment)
        if part.defects:
            yield Reading(reason=reasons.DAMAGED)


def _content(part: Message, content: bytes, read_attachment: ReadFile) -> Found:
    kind, is_attached = part.get_content_type(), part.get_content_disposition() == "attachment"
    if kind in ("text/plain", "text/html") and not is_attached:
        text = _body(content, part.get_content_charset())
        if decoding.UNKNOWN in text:
            yield Reading(reason=reasons.UNKNOWN_CHARACTERS)
        yield from pages.read(text) if kind == "text/html" else [text]
    elif kind.startswith("image/") and "Content-ID" in part and not is_attached:
        # It is a picture in the body, like a logo.
        return
    elif not kind.endswith("-signature"):
        try:
            for piece in read_attachment(BytesIO(content), part.get_filename(""), kind):
                if isinstance(piece, str):
                    yield piece
                elif piece.reason:
                    yield Reading(reason=reasons.INNER_FILE)
        except (ImportError, MemoryError):
            raise
        except Exception:
            yield Reading(reason=reasons.INNER_FILE)


def _body(content: bytes, charset: str | None) -> str:
    try:
        return content.decode(charset or "ascii")
    except (LookupError, ValueError):
        return decoding.decoded(content) or decoding.UNKNOWN


def _checked(text: str) -> Found:
    yield text
    if decoding.UNKNOWN in text:
        yield Reading(reason=reasons.UNKNOWN_CHARACTERS)
