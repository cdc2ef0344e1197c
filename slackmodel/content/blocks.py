"""The text in Block Kit's blocks, as Slack markup.

Slack adds block types all the time. So every string counts as text unless its key is known to
hold something that nobody sees: a word too many is harmless, and one too few is a false "no match".
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from slackmodel import payloads
from slackmodel.markup import escaped, linked
from slackmodel.payloads import Unreadable

MAX_DEPTH = 40

_KEPT_BY_SLACKDUMP = frozenset(
    {
        *("actions", "call", "context", "divider", "file", "header", "image", "input", "markdown"),
        *("rich_text", "section", "table", "video", None),
    }
)
_UNSEEN_KEYS = frozenset(
    {
        *("type", "Type", "subtype", "id", "url", "ts", "style", "color", "align", "format"),
        *("source", "emoji", "filter", "filetypes", "slack_file", "workflow", "icon", "status"),
        *("team", "channel", "user", "created_by", "dispatch_action_config", "language"),
        *("initial_user", "initial_users", "initial_channel", "initial_channels"),
        *("initial_conversation", "initial_conversations"),
    }
)
_UNSEEN_ENDINGS = ("_id", "_ids", "_url", "_urls", "_ts", "_type", "_icon", "_color")
# Where a button, a menu's option or a video's title leads.
_ADDRESS_OF = {"text": "url", "title": "title_url"}
# The runs of rich text. Those in one list make one paragraph.
_RUNS = frozenset({"text", "link", "user", "usergroup", "channel", "broadcast", "emoji", "date"})
_MENTIONS = {
    "user": ("@", "user_id"),
    "channel": ("#", "channel_id"),
    "usergroup": ("!subteam^", "usergroup_id"),
    "broadcast": ("!", "range"),
}
_MARKDOWN_BOLD = re.compile(r"(?<!\w)(\*{2,3}|_{2,3})(?=\S)([^*_\n]+)\1(?!\w)")
_MARKDOWN_LINK = re.compile(r"\[([^\[\]\n|]+)\]\((https?://[^\s()|]+)\)")


class _Text(Struct, tag="text", forbid_unknown_fields=True, gc=False):
    text: str


class _Section(Struct, tag="rich_text_section", forbid_unknown_fields=True, gc=False):
    elements: tuple[_Text]


class _RichText(Struct, tag="rich_text", forbid_unknown_fields=True, gc=False):
    elements: tuple[_Section]
    block_id: str = ""


_plain_blocks = Decoder(tuple[_RichText]).decode


def only_repeat(blocks: Raw, text: str) -> bool:
    """A quick test for what most people's messages have: one run of text, the same as `text`."""
    try:
        return _plain_blocks(blocks)[0].elements[0].elements[0].text == text
    except (DecodeError, UnicodeDecodeError):
        return False


class BlockReader:
    """`lost` gathers the types of the blocks whose text is not in the archive.

    Of a block that it does not know, slackdump keeps only the type. It also empties the plain
    cells of a table.
    """

    def __init__(self) -> None:
        self.lost: list[str] = []

    def blocks(self, blocks: Any) -> list[str]:
        """One text for each paragraph, label or cell."""
        for block in blocks if isinstance(blocks, list) else ():
            is_bare = isinstance(block, dict) and block.keys() <= {"type", "block_id"}
            if is_bare and _kind(block) not in _KEPT_BY_SLACKDUMP:
                self.note_lost(str(block["type"]))
        return [text for text in self._texts(blocks, 0) if text.strip()]

    def note_lost(self, kind: str) -> None:
        if kind not in self.lost:
            self.lost.append(kind)

    def _texts(self, node: Any, depth: int) -> Iterator[str]:
        if depth > MAX_DEPTH:
            self.note_lost("too_deep")
        elif isinstance(node, str):
            yield escaped(node)
        elif isinstance(node, dict):
            yield from self._object(node, depth)
        elif isinstance(node, list):
            if any(_kind(part) in _RUNS for part in node):
                yield "".join([self._run(part, depth + 1) for part in node])
            else:
                for part in node:
                    yield from self._texts(part, depth + 1)

    def _object(self, node: dict[str, Any], depth: int) -> Iterator[str]:
        kind, text = _kind(node), node.get("text")
        if isinstance(raw := node.get("Raw"), str):
            # How slackdump keeps a rich text element that it does not know.
            try:
                yield from self._texts(payloads.anything(raw.encode()), depth + 1)
            except Unreadable:
                self.note_lost(kind or "rich_text")
        elif kind == "mrkdwn" and isinstance(text, str):
            yield text
        elif kind == "markdown" and isinstance(text, str):
            yield _MARKDOWN_LINK.sub(r"<\2|\1>", _MARKDOWN_BOLD.sub(r"*\2*", escaped(text)))
        elif kind == "raw_text" and text is None:
            self.note_lost("table")
        else:
            # A button's or an option's `value` is for the app, and its `text` for the person.
            hides_value = text is not None or "action_id" in node
            for key, value in node.items():
                is_unseen = key in _UNSEEN_KEYS or key.endswith(_UNSEEN_ENDINGS)
                if not is_unseen and not (key == "value" and hides_value):
                    address = node.get(_ADDRESS_OF.get(key, ""))
                    for label in self._texts(value, depth + 1):
                        yield linked(label, escaped(address)) if isinstance(address, str) else label

    def _run(self, run: Any, depth: int) -> str:
        kind = _kind(run)
        if kind == "text":
            text, style = escaped(str(run.get("text") or "")), run.get("style")
            is_code = isinstance(style, dict) and style.get("code") and "`" not in text
            return f"`{text}`" if is_code else text
        if kind in _MENTIONS:
            sign, key = _MENTIONS[kind]
            return f"<{sign}{run.get(key)}>"
        if kind == "link" and run.get("url"):
            label = f"|{escaped(str(run['text']))}" if run.get("text") else ""
            return f"<{escaped(str(run.get('url')))}{label}>"
        if kind == "emoji":
            return f":{run.get('name')}:"
        if kind == "date":
            label = f"|{escaped(str(run['fallback']))}" if run.get("fallback") else ""
            return f"<!date^{run.get('timestamp')}^{escaped(str(run.get('format') or ''))}{label}>"
        return " ".join(self._texts(run, depth))


def _kind(node: Any) -> str | None:
    kind = node.get("type") if isinstance(node, dict) else None
    return kind if isinstance(kind, str) else None
