"""The files that are text: plain ones, and those whose text has a format."""

import html
import re
from typing import IO

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.formats import decoding, slack_json
from highwater.files.reading.found import Found
from protocol.patterns import lazy_pattern

_CANVAS = "application/vnd.slack-docs"
_SLACK = "application/vnd.slack"
_CANVAS_START = lazy_pattern(r"\s*<div class=.quip-canvas-content")
_HTML_SUFFIXES = ("html", "htm", "xhtml")
_SVG_START = lazy_pattern(r"\s*(<\?xml[^>]*>\s*)?(<![^>]*>\s*)*<svg\b")
# RTF, PostScript and a mailbox. They look like text, but encode some of their words.
_ENCODED_START = lazy_pattern(r"\{\\rtf|%!PS|From \S+ +\w{3} \w{3} +\d")
_VTT_START = lazy_pattern(r"WEBVTT\s")
_VTT_TIMING = lazy_pattern(r"^[\d:.]+[ \t]+-->[ \t]+[\d:.]+.*\n?", re.MULTILINE)
_VTT_VOICE = lazy_pattern(r"<v(?:\.\S+)? ([^<>\n]+)>")
_VTT_TAG = lazy_pattern(r"</?(?:[cibuv]|ruby|rt|lang [\w-]+|[\d:.]{9,})(?:\.[\w.-]+)?>")
# Which a text file never is, whatever its first bytes are.
_BINARY_SUFFIXES = ("pdf", "docx", "xlsx", "pptx")
# No encoding takes more than four bytes for a character.
_PLAIN_BYTES = 4 * (limits.CHARACTERS + 2)


def read(file: IO[bytes], suffix: str, mimetype: str) -> Found:
    # Slack gives an email that was sent to a channel this type, and its subject as the name.
    is_page = mimetype == "text/html" and suffix not in _HTML_SUFFIXES
    is_slacks = mimetype.startswith(_SLACK)
    data = file.read(limits.PARSED_BYTES if is_page or is_slacks else _PLAIN_BYTES)
    is_cut = bool(file.read(1))
    if (text := decoding.decoded(data)) is None:
        yield Reading(reason=_why_not_text(suffix, mimetype))
        return
    del data
    if is_cut:
        yield Reading(reason=reasons.TOO_LARGE if is_page or is_slacks else reasons.TOO_LONG)
    if decoding.UNKNOWN in text:
        yield Reading(reason=reasons.UNKNOWN_CHARACTERS)

    if suffix != "json" and not is_cut and (post := slack_json.post(text)):
        yield from post
    elif is_slacks and (strings := slack_json.strings(text)) is not None:
        yield from strings
    elif mimetype == _CANVAS or (_CANVAS_START.match(text) and suffix not in _HTML_SUFFIXES):
        from highwater.files.reading.formats import pages

        yield from pages.read(text, with_document=True)
    elif is_page:
        from highwater.files.reading.formats import pages

        yield from pages.read(text)
    elif _VTT_START.match(text):
        yield _spoken(text)
    else:
        yield from _plain(text, suffix, mimetype)


def _plain(text: str, suffix: str, mimetype: str) -> Found:
    if _SVG_START.match(text[:2000]):
        yield Reading(reason=reasons.IMAGE)
    elif _ENCODED_START.match(text):
        yield Reading(reason=reasons.UNKNOWN_KIND)
    elif suffix in _BINARY_SUFFIXES and not mimetype.startswith("text/"):
        yield Reading(reason=reasons.DAMAGED)
    yield text
    if suffix in _HTML_SUFFIXES:
        from highwater.files.reading.formats import pages

        yield from pages.words_not_in_source(text)


def _spoken(vtt: str) -> str:
    """Without the times, which would come between the words of a sentence."""
    cues = _VTT_TIMING.sub("", vtt.removeprefix("WEBVTT"))
    return html.unescape(_VTT_TAG.sub("", _VTT_VOICE.sub(r"\1: ", cues))).strip()


def _why_not_text(suffix: str, mimetype: str) -> str:
    if mimetype.startswith(("audio/", "video/")):
        return reasons.RECORDING
    if mimetype.startswith("image/"):
        return reasons.IMAGE
    return reasons.DAMAGED if suffix in _BINARY_SUFFIXES else reasons.UNKNOWN_KIND
