"""The pictures that a browser can safely show, told by their first bytes."""

from protocol.patterns import lazy_pattern

HEAD_BYTES = 12
_FIRST_BYTES = lazy_pattern(
    rb"(?s)(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
)


def media_type(head: bytes) -> str | None:
    """None for anything but PNG, JPEG, GIF and WebP."""
    return f"image/{found.lastgroup}" if (found := _FIRST_BYTES.match(head)) else None
