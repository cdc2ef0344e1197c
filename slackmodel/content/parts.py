"""What a person sees in a message besides its `text`: blocks, attachments, files and names."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from slackmodel import markup, payloads
from slackmodel.content.blocks import BlockReader, only_repeat
from slackmodel.payloads import Unreadable
from slackmodel.records import ContentRecord, MessageRecord, SharedFile

Json = dict[str, Any]

# In the order that Slack shows them.
_ATTACHMENT_HEAD = ("pretext", "service_name", "author_name", "author_subname", "title", "text")
_PREVIEWS = ("subject", "plain_text", "preview_plain_text", "preview", "alt_txt")
_NO_FALLBACK = "[no preview available]"
_MAX_SHARE_DEPTH = 4
_LABEL_OF_MENTION = re.compile(r"(<(?:[@#]|!subteam)[^<>|]+)\|[^<>]*>")
_ADDRESS_OF = {"title": "title_link", "author_name": "author_link", "text": "url"}
_LINK_TO_MESSAGE = re.compile(r"\.slack\.com/archives/([CDG][A-Z0-9]+)/")
_SKIN_TONE = re.compile(r":skin-tone-\d:")


def content(
    record: MessageRecord, data: bytes, team: str | None, unlisted_reactions: list[str]
) -> ContentRecord | None:
    """None if `text` says it all. `team` is the workspace's id, which tells who is an outsider."""
    extras, text = payloads.extras(data), record.text or ""
    has_blocks = record.has_blocks and not only_repeat(extras.blocks, text)
    name = _posted_under(extras, team)
    has_parts = (
        record.has_attachments or extras.files or extras.file or extras.comment or extras.room
    )
    if not (has_blocks or name or has_parts or unlisted_reactions):
        return None
    reader, comment = BlockReader(), _object(extras.comment)
    texts = reader.blocks(_decoded(extras.blocks, reader)) if has_blocks else []
    texts += _strings(comment, "comment")
    texts += map(markup.escaped, _strings(_object(extras.room), "name"))
    attachments = _objects(_decoded(extras.attachments, reader)) if record.has_attachments else []
    attachment_texts = [found for a in attachments if (found := _attachment(a, reader, 0))]
    own_files = _objects(extras.files) or _objects([extras.file])
    all_files = [*own_files, *_shared_files(attachments, 0)]
    texts += (c for f in all_files for c in _strings(_object(f.get("initial_comment")), "comment"))
    block_texts = [] if texts == [text] else _not_repeating(text, texts)
    files = list(map(_file, all_files))
    author = None if record.user_id else next(_strings(comment, "user"), None)
    shows_more = block_texts or attachment_texts or files or name or author
    if not (shows_more or reader.lost or unlisted_reactions):
        return None
    key, channel = record.id, record.channel_id
    return ContentRecord(
        f"{key}:content",
        key,
        channel,
        name,
        author,
        block_texts,
        attachment_texts,
        files,
        reader.lost,
        unlisted_reactions,
    )


def _posted_under(extras: payloads.Extras, team: str | None) -> str | None:
    """Exports put a profile on every message. It is needed only for someone from outside."""
    if isinstance(extras.username, str) and extras.username:
        return extras.username
    if extras.bot_profile is None and extras.user_profile is None:
        return None
    profile = _object(extras.user_profile)
    is_outsider = not team or (extras.user_team or profile.get("team")) != team
    own_names = _strings(profile, "display_name", "real_name", "name") if is_outsider else ()
    return next(iter(own_names), None) or next(_strings(_object(extras.bot_profile), "name"), None)


def _attachment(attachment: Json, reader: BlockReader, depth: int) -> str:
    """A link preview, a bot's card, or a shared message, which can hold attachments of its own."""
    parts = list(_strings(_with_links(attachment), *_ATTACHMENT_HEAD))
    for field in _objects(attachment.get("fields")):
        parts.append(": ".join(_strings(field, "title", "value")))
    in_blocks = reader.blocks(attachment.get("blocks"))
    for shared in _objects(attachment.get("message_blocks")):
        in_blocks += reader.blocks(_object(shared.get("message")).get("blocks"))
    parts += _not_repeating("\n".join(parts), in_blocks)
    for action in _objects(attachment.get("actions")):
        for group in (_with_links(action), *_objects(action.get("option_groups"))):
            choices = *_objects(group.get("options")), *_objects(group.get("selected_options"))
            parts += (text for choice in (group, *choices) for text in _strings(choice, "text"))
    for inner in _objects(attachment.get("attachments")):
        if depth < _MAX_SHARE_DEPTH:
            parts.append(_attachment(inner, reader, depth + 1))
        else:
            reader.note_lost("too_deep")
    parts += _source_and_footer(attachment)
    text = "\n".join(dict.fromkeys(filter(None, parts)))
    # Most fallbacks only say the rest again, in another order.
    fallback = next(_strings(attachment, "fallback"), _NO_FALLBACK)
    if fallback == _NO_FALLBACK or fallback in text or _words(fallback) <= _words(text):
        return text
    return f"{text}\n{fallback}".strip()


def _source_and_footer(attachment: Json) -> list[str]:
    """A shared message's channel becomes a mention, which follows a rename and can be withheld."""
    link = _LINK_TO_MESSAGE.search(str(attachment.get("from_url")))
    source = next(_strings(attachment, "channel_id"), link[1] if link else "")
    footers = list(_strings(attachment, "footer"))
    if source or attachment.get("is_share") or attachment.get("is_msg_unfurl"):
        footers = [markup.with_channel_as_mention(footer, source) for footer in footers]
    names = (f"<#{source}|{markup.escaped(n)}>" for n in _strings(attachment, "channel_name"))
    return [*(name for name in names if name not in "".join(footers)), *footers]


def _with_links(node: Json) -> Json:
    """An attachment or one of its buttons."""
    return node | {
        key: markup.linked(label, node[address])
        for key, address in _ADDRESS_OF.items()
        if address in node
        for label in _strings(node, key)
    }


def _shared_files(attachments: list[Json], depth: int) -> Iterator[Json]:
    for attachment in attachments if depth <= _MAX_SHARE_DEPTH else ():
        yield from _objects(attachment.get("files"))
        yield from _shared_files(_objects(attachment.get("attachments")), depth + 1)


def _file(file: Json) -> SharedFile:
    spoken = _object(_object(file.get("transcription")).get("preview"))
    found = [*_strings(file, *_PREVIEWS), *_strings(spoken, "content")]
    # An email's sender, recipients and attachments.
    for part in (p for key in ("from", "to", "cc", "attachments") for p in _objects(file.get(key))):
        found.append(" ".join(_strings(part, "name", "address", "filename")))
    # An email's previews are each the start of its whole text.
    previews = [
        text for i, text in enumerate(found) if text and not any(text in t for t in found[:i])
    ]
    return SharedFile(
        id=next(_strings(file, "id"), None),
        name=next(_strings(file, "name"), None),
        title=next(map(markup.unescaped, _strings(file, "title")), None),
        preview="\n".join(previews) or None,
    )


def _not_repeating(text: str, others: list[str]) -> list[str]:
    """Those of `others` that have a line or a link which a reader of `text` has not met yet."""
    if not others:
        return []
    shown = _comparable(text)

    def adds(other: str) -> bool:
        if (button := markup.WEB_LINK.fullmatch(other)) and button[1] not in text:
            return True
        return any(line not in shown for line in _comparable(other).splitlines())

    return [other for other in dict.fromkeys(others) if other not in text and adds(other)]


def _comparable(text: str) -> str:
    """Blocks give a mention no label, and an emoji's skin tone apart from it."""
    shown = markup.readable(_SKIN_TONE.sub("", _LABEL_OF_MENTION.sub(r"\1>", text)))
    return "\n".join(" ".join(line.split()) for line in shown.splitlines())


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", markup.readable(text)))


def _decoded(json: Raw, reader: BlockReader) -> Any:
    try:
        return payloads.anything(bytes(json))
    except Unreadable:
        reader.note_lost("too_deep")
        return None


def _strings(node: Json, *keys: str) -> Iterator[str]:
    """A field's value may be a number."""
    for key in keys:
        if type(value := node.get(key)) in (str, int, float) and value != "":
            yield str(value)


def _object(node: Any) -> Json:
    return node if isinstance(node, dict) else {}


def _objects(node: Any) -> list[Json]:
    return [part for part in node if isinstance(part, dict)] if isinstance(node, list) else []
