"""The inside of a `rich_text` block: runs of text, and lists that nest by their indent."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

from slackmodel.document import loose, markup
from slackmodel.document.loose import Json
from slackmodel.document.nodes import (
    Document,
    Emoji,
    Group,
    Link,
    List,
    Mention,
    Quote,
    Style,
    Styled,
)

# From the inside out.
_STYLES: Sequence[Style] = ("code", "underline", "strike", "italic", "bold")
_MENTIONS: dict[str, tuple[Literal["@", "#", "^", "!"], str]] = {
    "user": ("@", "user_id"),
    "channel": ("#", "channel_id"),
    "usergroup": ("^", "usergroup_id"),
    "broadcast": ("!", "range"),
}
RUNS = frozenset({"text", "link", "emoji", "date", *_MENTIONS})
MAX_INDENT = 8


def run(node: Any, unknown: Callable[[Any], Document], *, is_code: bool = False) -> Document:
    """`unknown` reads a run of a type that Slack has added since."""
    kind, fields = loose.kind(node), loose.object_of(node)
    # Slack made the blocks of old messages from their markup, and left addresses escaped.
    label, url = loose.text(fields, "text"), markup.unescaped(loose.text(fields, "url"))
    found: Document
    if kind == "text":
        found = [label]
    elif kind in _MENTIONS:
        sign, key = _MENTIONS[kind]
        found = [Mention(sign, loose.text(fields, key))]
    elif kind == "emoji":
        found = [_emoji(fields)]
    elif kind == "date":
        fallback = loose.text(fields, "fallback")
        found = markup.date(fields.get("timestamp"), fields.get("format"), url, fallback)
    elif url:
        found = [Link([label] if label and label != url else [], url)]
    else:
        found = unknown(node)
    styles = {} if is_code else loose.object_of(fields.get("style"))
    for style in filter(styles.get, _STYLES) if any(found) else ():
        if style == "code" and isinstance(link := found[0], Link) and link.content:
            link.content = [Styled(link.content, style)]
        else:
            found = [Styled(found, style)]
    return found


def quote_at_end(blocks: Document) -> Document:
    """Its content. Slack gives a list or code inside a quote as the next block, with a border."""
    if not (blocks and isinstance(last := blocks[-1], Quote)):
        blocks.append(last := Quote([]))
    return last.content


def add_list(to: Document, node: Json, items: list[Group], indents: dict[int, int]) -> None:
    """Slack gives a nested list as the next block, with a greater indent.

    `indents` has those of the lists so far, by their identity.
    """
    indent = min(loose.number(node, "indent"), MAX_INDENT)
    while to and isinstance(outer := to[-1], List) and indents.get(id(outer), indent) < indent:
        to = cast(Group, outer.content[-1]).content
    start = loose.number(node, "offset") + 1 if node.get("style") == "ordered" else None
    if to and isinstance(last := to[-1], List) and start == _next_number(last):
        last.content += items
    elif items:
        to.append(List(list(items), start))
        indents[id(to[-1])] = indent


def _next_number(items: List) -> int | None:
    return None if items.start is None else items.start + len(items.content)


def _emoji(node: Json) -> Emoji:
    name, tone = loose.text(node, "name"), loose.number(node, "skin_tone")
    try:
        points = [int(point, 16) for point in loose.text(node, "unicode").split("-")]
        character = "".join(map(chr, points)).encode().decode()
    except (ValueError, OverflowError):
        character = None
    return Emoji(f"{name}::skin-tone-{tone}" if tone > 1 else name, character)
