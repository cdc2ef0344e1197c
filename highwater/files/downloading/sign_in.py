"""Telling a file from what Slack sends in its place, with status 200, to someone not signed in."""

import re

from highwater.tables.rows import File
from protocol.patterns import lazy_pattern
from slackmodel.file_links import EDITABLE_MODES

HEAD_BYTES = 1 << 16
_PAGE = lazy_pattern(
    rb"(\xef\xbb\xbf)?\s*(<!--.{0,999}?-->\s*)?<(!doctype html|html|head|body|form|script)\b",
    re.IGNORECASE | re.DOTALL,
)
_API_ERROR = lazy_pattern(rb'\s*\{\s*"ok"\s*:\s*false\s*,\s*"error"')
_CANVAS = lazy_pattern(rb"<div class=.quip-canvas-content")
_SIGNS = lazy_pattern(rb"(sign|log).?in\b|<form|<script|<title>[^<]*slack|data-cdn=", re.IGNORECASE)


def is_sign_in(file: File, head: bytes, size: int, *, is_attachment: bool) -> bool:
    """`head` and `size` are of the bytes that came. `is_attachment` is what their headers say."""
    if size == file.size or not (_PAGE.match(head) or _API_ERROR.match(head)):
        return False
    if is_attachment or _CANVAS.search(head):
        return False
    may_be_html = file.mode in EDITABLE_MODES or file.mimetype == "text/html"
    return not may_be_html or bool(_API_ERROR.match(head) or _SIGNS.search(head))
