"""From a message's JSON to its document, and to the record of `message_contents` that has it."""

from collections.abc import Iterator
from typing import Any

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from protocol.patterns import lazy_pattern
from slackmodel import payloads
from slackmodel.document import loose, markup, plain
from slackmodel.document.attachments import AttachmentReader
from slackmodel.document.nodes import (
    ATTACHMENTS,
    Card,
    Document,
    Fallback,
    Link,
    Mention,
    Parent,
    Part,
    Shared,
    Styled,
    Upload,
    lines,
    paragraph,
    separated,
    walk,
)
from slackmodel.document.plain import MARKUP, PLAIN
from slackmodel.payloads import Unreadable
from slackmodel.records import ContentRecord, MessageRecord

# A message past either limit is shown as plain text. A line of the protocol nests 64 deep at
# most, and each node takes two of those.
MAX_NESTING, MAX_BYTES = 28, 1 << 20
SHARED_FILES = "shared_files"
_HUDDLES = ("huddle_thread", "sh_room_created")


class _Simple(Struct, forbid_unknown_fields=True, gc=False):
    """These decode only a block that has no style, and nothing else that they do not list."""


class _TextRun(_Simple, tag="text"):
    text: str


class _UserRun(_Simple, tag="user"):
    user_id: str


class _LinkRun(_Simple, tag="link"):
    url: str
    text: str = ""


class _Section(_Simple, tag="rich_text_section"):
    elements: list[_TextRun | _UserRun | _LinkRun]


class _RichText(_Simple, tag="rich_text"):
    elements: tuple[_Section]
    block_id: str = ""


_decode_simple = Decoder(tuple[_RichText]).decode
# In a run of text, these would mean something else in markup.
_MARKS = lazy_pattern(r"`|\*|~|_(?<![^\W_]_)|_(?![^\W_])|>(?<![^\n]>)|:[a-z0-9_+'-]+:")


def content(
    record: MessageRecord, data: bytes, team: str | None, unlisted_reactions: list[str]
) -> ContentRecord | None:
    """None if `text` says it all. `team` is the workspace's id, which tells who is an outsider."""
    extras, text = payloads.extras(data), record.text or ""
    has_blocks = record.has_blocks and not _only_repeat(extras.blocks, text)
    name, comment = _posted_under(extras, team), loose.object_of(extras.comment)
    is_huddle = extras.room or record.subtype in _HUDDLES
    has_parts = record.has_attachments or extras.files or extras.file or comment or is_huddle
    if not (has_blocks or has_parts or name or unlisted_reactions or extras.mrkdwn is False):
        return None
    reader, written = AttachmentReader(), markup.parse(text)
    body = (
        _with_labels(reader.blocks(_decoded(extras.blocks, reader)), written) if has_blocks else []
    )
    if not any(lines(body)):
        body[:0] = markup.parse(text, is_formatted=False) if extras.mrkdwn is False else written
    if body == written and not (has_parts or name or unlisted_reactions or reader.lost):
        return None
    files = loose.objects(extras.files) or loose.objects(extras.file)
    body += [*_huddle(loose.object_of(extras.room)), *_comments(comment, files, body)]
    attached = reader.attachments(_decoded(extras.attachments, reader))
    document = [*body, *attached, *reader.uploads(files)]
    if extras.replace_original is not None:
        reader.lost |= dict.fromkeys(_dropped_by_slackdump(record, extras, files, attached))
    if reader.is_too_deep or len(data) > MAX_BYTES or _nesting(document) > MAX_NESTING:
        document = list(_flattened(document))
    author = None if record.user_id else loose.text(comment, "user") or None
    if document == written and not (name or author or reader.lost or unlisted_reactions):
        return None
    return ContentRecord(
        *(f"{record.id}:content", record.id, record.channel_id, name, author),
        _block_texts(document, written),
        [MARKUP.part(part) for part in document if isinstance(part, ATTACHMENTS)],
        *(reader.files, list(reader.lost), unlisted_reactions, document),
    )


def document_of(text: str, content: ContentRecord) -> Document:
    """Of a stored message. Contents that 0.2.0 stored have none, and give what they have."""
    if content.document is not None:
        return content.document
    return [
        *(part for each in (text, *content.block_texts) for part in markup.parse(each)),
        *(Card(markup.parse(each)) for each in content.attachment_texts),
        *map(Upload, range(len(content.files))),
    ]


def _only_repeat(blocks: Raw, text: str) -> bool:
    """A quick test for what most people's messages have: text, mentions and links, as in `text`."""
    try:
        runs = _decode_simple(blocks)[0].elements[0].elements
    except (DecodeError, UnicodeDecodeError):
        return False
    written = ""
    for run in runs:
        if isinstance(run, _UserRun):
            written += f"<@{run.user_id}>"
        elif isinstance(run, _LinkRun):
            written += f"<{markup.escaped(run.url + '|' * bool(run.text) + run.text)}>"
        elif markup.is_plain(run.text):
            written += run.text
        elif _MARKS.search(run.text):
            return False
        else:
            written += markup.escaped(run.text)
    return written.rstrip() == text.rstrip()


def _posted_under(extras: payloads.Extras, team: str | None) -> str | None:
    """Exports put a profile on every message. It is needed only for someone from outside."""
    if isinstance(extras.username, str) and extras.username:
        return extras.username
    if extras.user_profile and not (team and extras.user_team == team):
        profile = loose.object_of(payloads.anything(bytes(extras.user_profile)))
        is_outsider = not team or (extras.user_team or profile.get("team")) != team
        if is_outsider and (name := loose.text(profile, "display_name", "real_name", "name")):
            return name
    if not extras.bot_profile:
        return None
    return loose.text(loose.object_of(extras.bot_profile), "name") or None


def _with_labels(blocks: Document, written: Document) -> Document:
    """Only `text` gives the name in a mention, which no list of the archive need have."""
    names = {(m.sign, m.id): m.name for m in walk(written) if isinstance(m, Mention) and m.name}
    for mention in walk(blocks) if names else ():
        if isinstance(mention, Mention):
            mention.name = mention.name or names.get((mention.sign, mention.id))
    return blocks


def _huddle(room: loose.Json) -> Document:
    name, people = (
        loose.text(room, "name"),
        room.get("participant_history") or room.get("participants"),
    )
    mentions = ([Mention("@", id)] for id in loose.items(people) if isinstance(id, str))
    title = paragraph([Styled(markup.with_emoji(name), "bold")]) if name else []
    return [*title, *paragraph(separated(map(Document, mentions), ", "), "small")]


def _comments(comment: loose.Json, files: list[loose.Json], body: Document) -> Iterator[Part]:
    """On old files. The text of the message usually has them already."""
    yield from plain.adding_words(markup.parse(loose.text(comment, "comment")), body)
    for file in files:
        first = markup.parse(loose.text(loose.object_of(file.get("initial_comment")), "comment"))
        if more := plain.adding_words(first, body):
            yield from [Fallback(more)] if comment else more


def _dropped_by_slackdump(
    record: MessageRecord, extras: payloads.Extras, files: list[loose.Json], attached: Document
) -> Iterator[str]:
    """It leaves no trace of these, so each counts as lost wherever it could have been."""
    if record.subtype in _HUDDLES and not extras.room:
        yield "huddle"
    for file in files:
        is_recording = loose.text(file, "mimetype").startswith(("audio/", "video/"))
        if is_recording and "transcription" not in file:
            yield "transcript"
    for shared in (part for part in walk(attached) if isinstance(part, Shared)):
        if not any(isinstance(part, Upload) for part in shared.content):
            yield SHARED_FILES


def _block_texts(document: Document, written: Document) -> list[str]:
    """Those that do not repeat `text`."""
    body = [part for part in document if not isinstance(part, ATTACHMENTS)]
    if body[: len(written)] == written:
        body, written = body[len(written) :], []
    text = PLAIN.of(written)
    return [
        MARKUP.line(line)
        for line in lines(body)
        if PLAIN.line(line) not in text or plain.adding_words(paragraph(line), written)
    ]


def _nesting(document: Document) -> int:
    deepest = 0
    for part in document:
        if type(part) is not str and isinstance(part, Parent):
            deepest = max(deepest, _nesting(part.content + getattr(part, "author", [])))
    return deepest + 1


def _flattened(document: Document) -> Iterator[Part]:
    """Paragraphs that have only text, links and mentions."""
    for part in document:
        if isinstance(part, Shared):
            yield from paragraph(separated([part.author, [part.channel] if part.channel else []]))
        if isinstance(part, Fallback):
            yield Fallback(list(_flattened([Card(part.content)])))
        elif isinstance(part, Parent) and list(lines([part])) == [part.content]:
            yield from paragraph(_unstyled(part.content))
        elif isinstance(part, Parent):
            yield from _flattened(part.content)
        else:
            yield part


def _unstyled(line: Document) -> Iterator[Part]:
    for part in line:
        if isinstance(part, Link):
            yield replace(part, content=[PLAIN.line(part.content)] if part.content else [])
        elif isinstance(part, Fallback):
            yield from _flattened([part])
        else:
            yield from _unstyled(part.content) if isinstance(part, Parent) else [part]


def _decoded(json: Raw, reader: AttachmentReader) -> Any:
    try:
        return payloads.anything(bytes(json)) if json else None
    except Unreadable:
        reader.lost["too_deep"] = None
        return None
