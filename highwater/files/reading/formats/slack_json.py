"""Slack's posts, lists and huddle transcripts, which are JSON.

Slack does not document them. So every value counts as text, unless its key says that it is not.
"""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from highwater.files.reading import Reading
from highwater.files.reading.found import Found, clean
from protocol.patterns import lazy_pattern
from slackmodel.document import loose
from slackmodel.document.loose import Json
from slackmodel.document.nodes import (
    Code,
    Divider,
    Document,
    Group,
    Link,
    List,
    Part,
    Quote,
    Style,
    Styled,
    paragraph,
)
from slackmodel.document.plain import PLAIN, hidden_addresses

_UNSEEN_KEY = lazy_pattern(r"(.*_)?(id|ids|ts|ms|type)|mimetype|color|revision")
_STYLES: dict[str, Style] = {
    "b": "bold",
    "i": "italic",
    "u": "underline",
    "strike": "strike",
    "code": "code",
}
_HEADINGS = ("h1", "h2", "h3")
_LISTS = ("ul", "ol", "cl")
_LINES = ("p", "pre", "blockquote", *_HEADINGS, *_LISTS)


def strings(text: str) -> Iterator[str] | None:
    """None if it is not JSON."""
    value = _parsed(text)
    return None if value is None else _seen(value)


def post(text: str) -> Found | None:
    """None if it is not a post. Slack calls a post plain text, so only its shape tells."""
    if '"root"' not in text or not isinstance(value := _parsed(text), dict):
        return None
    children = loose.items(loose.object_of(value.get("root")).get("children"))
    lines = loose.objects(children)
    if lines != children or not any(loose.kind(it) in _LINES and "text" in it for it in lines):
        return None
    return _post(value, lines)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _seen(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, dict) or not _UNSEEN_KEY.fullmatch(key):
                yield from _seen(inner)
    elif isinstance(value, list):
        if value and all(loose.kind(it) == "text" and "text" in it for it in value):
            # Rich text, in which a style may change inside a word.
            yield "".join(str(run["text"]) for run in value)
        else:
            for inner in value:
                yield from _seen(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _post(value: Json, lines: list[Json]) -> Found:
    document: Document = []
    previous = None
    for line in lines:
        _add(document, line, is_continued=loose.kind(line) == previous)
        previous = loose.kind(line)
    text = "\n".join([PLAIN.of(document), *hidden_addresses(document)])
    yield text
    for line in lines:
        for key in ("text", "formats", "links"):
            if isinstance(line.get(key), str if key == "text" else dict):
                del line[key]
    yield from (other for other in _seen(value) if other not in text)
    yield Reading(document=document)


def _add(document: Document, line: Json, is_continued: bool) -> None:
    kind, content = loose.kind(line), list(_runs(line))
    last = document[-1] if document and is_continued else None
    if kind in _LISTS:
        box = "" if kind != "cl" else "☑ " if line.get("checked") else "☐ "
        item = Group(paragraph([box, *content]))
        if isinstance(last, List):
            last.content.append(item)
        else:
            document.append(List([item], 1 if kind == "ol" else None))
    elif kind == "pre" and isinstance(last, Code):
        last.content += ["\n", *content]
    elif kind == "pre":
        document.append(Code(content))
    elif kind == "blockquote":
        document.append(Quote(paragraph(content)))
    elif kind == "hr":
        document += [Divider(), *paragraph(content)]
    else:
        document += paragraph(content, "heading" if kind in _HEADINGS else "normal")


def _runs(line: Json) -> Iterator[Part]:
    """`formats` and `links` give starts and ends in turn, counted in UTF-16 as JavaScript does."""
    units = loose.text(line, "text").encode("utf-16-le", "surrogatepass")
    styles, links = _spans(line.get("formats")), _spans(line.get("links"))
    edges = {edge for _, span in styles + links for edge in (span.start, span.stop)}
    for start, end in pairwise(sorted({0, len(units) // 2, *edges})):
        if not (text := units[2 * start : 2 * end].decode("utf-16-le", "replace")):
            continue
        part: Part = clean(text)
        for name, style in _STYLES.items():
            if any(key == name and start in span for key, span in styles):
                part = Styled([part], style)
        url = next((url for url, span in links if start in span), None)
        yield Link([part], clean(url)) if url else part


def _spans(marks: Any) -> list[tuple[str, range]]:
    found = []
    for key, value in loose.object_of(marks).items():
        edges = [edge for edge in loose.items(value) if isinstance(edge, int) and edge >= 0]
        found += [(key, range(*pair)) for pair in zip(edges[::2], edges[1::2], strict=False)]
    return found
