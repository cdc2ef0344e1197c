"""A message's attachments and files: link previews, apps' cards, and shared messages."""

import html
import re
from typing import Any

from protocol.patterns import lazy_pattern
from slackmodel import permalinks, timestamps
from slackmodel.document import loose, markup, plain
from slackmodel.document.blocks import MAX_DEPTH, BlockReader
from slackmodel.document.files import shared_file
from slackmodel.document.loose import Json
from slackmodel.document.nodes import (
    Button,
    Card,
    Document,
    Fallback,
    Fields,
    Group,
    Image,
    Link,
    Mention,
    Shared,
    SharedFile,
    Styled,
    Upload,
    paragraph,
    separated,
)

_COLOURS = {"good": "2eb886", "warning": "daa038", "danger": "a30200"}
_COLOUR = lazy_pattern(r"#?([0-9a-f]{6}|[0-9a-f]{3})", re.IGNORECASE)
_CHANNEL_NAME = lazy_pattern(r"(?<![<&])#([^\s<>|]+)")
_NO_FALLBACK = "[no preview available]"
_ENTITY = lazy_pattern(r"&(?:amp;)?#?\w+;")


class AttachmentReader(BlockReader):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[SharedFile] = []

    def attachments(self, nodes: Any, depth: int = 0) -> Document:
        if depth > MAX_DEPTH:
            return [Card(self.strings(nodes))]
        found: Document = []
        for node in loose.objects(nodes):
            inner = self._shared(node, depth) or self._card(node, depth)
            pretext = markup.parse(loose.text(node, "pretext"))
            found += [Group([*pretext, *inner])] if pretext else inner
        return found

    def uploads(self, nodes: Any) -> Document:
        first = len(self.files)
        self.files += map(shared_file, loose.objects(nodes))
        return list(map(Upload, range(first, len(self.files))))

    def _shared(self, node: Json, depth: int) -> Document:
        """Its footer and its fallback are Slack's own words for the author, channel and time."""
        link = permalinks.target(loose.text(node, "from_url"))
        is_marked = node.get("is_share") or node.get("is_msg_unfurl") or node.get("message_blocks")
        has_source = node.get("channel_id") or link or node.get("channel_name")
        if not (
            is_marked
            or (has_source and node.get("ts"))
            or (node.get("channel_id") and node.get("channel_name"))
        ):
            return []
        originals = (
            loose.object_of(m.get("message")) for m in loose.objects(node.get("message_blocks"))
        )
        blocks = [
            part for it in (*originals, node) for part in self.blocks(it.get("blocks"), depth + 4)
        ]
        text = markup.parse(loose.text(node, "text"))
        said = [*_title(node), *with_fallback(blocks, text), *self._below_text(node, depth)]
        said += paragraph([Image("", image)] if (image := loose.text(node, "image_url")) else [])
        name, user = (
            loose.text(node, "author_name", "author_subname"),
            loose.text(node, "author_id"),
        )
        author: Document = markup.unformatted(name) or ([Mention("@", user)] if user else [])
        in_footer = _CHANNEL_NAME.search(loose.text(node, "footer"))
        id = loose.text(node, "channel_id") or (link.channel if link else "")
        label = loose.text(node, "channel_name") or (in_footer[1] if in_footer else None)
        sent = link.sent if link else timestamps.parse(loose.text(node, "ts"))
        channel = Mention("#", id, label) if id or label else None
        return [Shared(said, author, channel, timestamps.text(sent) if sent else None)]

    def _card(self, node: Json, depth: int) -> Document:
        # Its words are a web page's, and have no formatting.
        is_preview = bool(loose.text(node, "from_url", "original_url")) and not node.get(
            "mrkdwn_in"
        )
        if is_preview:
            node = {key: _without_entities(key, value) for key, value in node.items()}
        names = dict.fromkeys(loose.text(node, key) for key in ("author_name", "author_subname"))
        author = _linked(" ".join(filter(None, names)), loose.text(node, "author_link"))
        service = markup.unformatted(loose.text(node, "service_name"))
        shown = [
            *paragraph(separated([service, author], " · "), "small"),
            *_title(node),
            *markup.parse(loose.text(node, "text"), is_formatted=not is_preview),
            *self.blocks(node.get("blocks"), depth + 2),
            *self._below_text(node, depth),
        ]
        if (image := loose.text(node, "image_url")) and not (is_preview and shown):
            shown += paragraph([Image("", image)])
        if (footer := markup.inline(loose.text(node, "footer"))) or (shown and not is_preview):
            seconds = loose.text(node, "ts").partition(".")[0]
            day = markup.date(seconds, "{date_short}", "", "") if seconds.strip("0") else []
            shown += paragraph(separated([footer, day], " · "), "small")
        fallback = markup.parse(loose.text(node, "fallback").replace(_NO_FALLBACK, ""))
        colour = _COLOUR.fullmatch(_COLOURS.get(given := loose.text(node, "color"), given))
        content = with_fallback(shown, fallback)
        return [Card(content, f"#{colour[1].lower()}" if colour else None)] if content else []

    def _below_text(self, node: Json, depth: int) -> Document:
        fields: Document = [
            Group([*_title(field), *markup.parse(loose.text(field, "value"))])
            for field in loose.objects(node.get("fields"))
        ]
        buttons: list[Document] = [
            [Button(label)]
            for action in loose.objects(node.get("actions"))
            for group in (action, *loose.objects(action.get("option_groups")))
            for choice in (
                group,
                *loose.objects(group.get("options") or group.get("selected_options")),
            )
            if (label := _linked(loose.text(choice, "text"), loose.text(choice, "url")))
        ]
        return [
            *[Fields(fields)] * bool(fields),
            *paragraph(separated(buttons)),
            *self.attachments(node.get("attachments"), depth + 2),
            *self.uploads(node.get("files")),
        ]


def with_fallback(shown: Document, fallback: Document) -> Document:
    """The fallback shows only if nothing else does. Its words can be found either way."""
    if not shown:
        return fallback
    return [*shown, Fallback(more)] if (more := plain.adding_words(fallback, shown)) else shown


def _title(node: Json) -> Document:
    title = _linked(loose.text(node, "title"), loose.text(node, "title_link"))
    return paragraph([Styled(title, "bold")]) if title else []


def _linked(label: str, url: str) -> Document:
    shown = markup.unformatted(label)
    has_link = any(isinstance(part, Link | Mention) for part in shown)
    return [Link(shown, markup.unescaped(url))] if shown and url and not has_link else shown


def _without_entities(key: str, value: Any) -> Any:
    """A page's own entities, which Slack has often escaped once more."""
    if not isinstance(value, str) or "&" not in value or key.endswith(("_url", "_link")):
        return value
    return _ENTITY.sub(lambda m: markup.escaped(html.unescape(m[0].replace("amp;", "", 1))), value)
