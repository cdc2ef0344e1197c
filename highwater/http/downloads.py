"""Responses with bytes that people uploaded. Nothing in them may run in the server's origin."""

import re
import unicodedata
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from litestar.background_tasks import BackgroundTask
from litestar.response import Stream

from highwater import FileInfo
from highwater.errors import Refused
from highwater.files import pictures

NEUTRAL_TYPE = "application/octet-stream"
PRIVATE = {"cache-control": "private, no-store"}
_INERT = {
    # Once it is opened by itself, it has no origin, runs no script and loads nothing.
    # The styles are those with which a browser fits an image to its window.
    "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}
_CHUNK_BYTES, _MAX_NAME = 256 * 1024, 150


def original(file: FileInfo, source: IO[bytes]) -> Stream:
    """Its name and its stated type count for nothing: only its bytes can make it an image."""
    manner = "inline" if file.image_type else "attachment"
    headers = PRIVATE | {"content-disposition": f"{manner}; {_named(file.name or file.label)}"}
    if file.size is not None:
        headers["content-length"] = str(file.size)
    return _streamed(source, file.image_type or NEUTRAL_TYPE, headers)


def thumbnail(source: IO[bytes]) -> Stream:
    return _streamed(source, "image/webp", PRIVATE)


def picture(source: IO[bytes]) -> Stream:
    """An avatar or an emoji. It belongs to no channel, so a browser may keep it for a while."""
    head = source.read(pictures.HEAD_BYTES)
    if media_type := pictures.media_type(head):
        return _streamed(source, media_type, {"cache-control": "private, max-age=3600"}, head)
    source.close()
    raise Refused(404, "not_found", "That picture is not PNG, JPEG, GIF or WebP.")


def _streamed(
    source: IO[bytes], media_type: str, headers: dict[str, str], head: bytes = b""
) -> Stream:
    """`head` is what has been read of it already."""

    def chunks() -> Iterator[bytes]:
        with source:
            yield head + source.read(_CHUNK_BYTES)
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk

    # A client that leaves early does not let the chunks come to their end.
    closing = BackgroundTask(source.close)
    return Stream(chunks(), media_type=media_type, headers=_INERT | headers, background=closing)


def _named(name: str) -> str:
    """Without folders, line breaks, or the marks that make an ending look like another."""
    shown = ("_" if c in "/\\" or unicodedata.category(c)[0] == "C" else c for c in name)
    plain = "".join(shown)[-_MAX_NAME:].strip(". ") or "file"
    in_ascii = re.sub(r"[^\w .()@+-]", "_", plain, flags=re.ASCII)
    return f"filename=\"{in_ascii}\"; filename*=UTF-8''{quote(plain, safe='')}"
