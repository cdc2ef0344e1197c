"""From the records of messages to their rows, their versions, their files and the names in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from highwater.index import analyser, tags
from highwater.tables.rows import Contents, Details, File, MessageRow, Person, Share, Version
from highwater.tables.terms import Terms
from runner.errors import DamagedRow
from slackmodel import timestamps, versions
from slackmodel.document.content import SHARED_FILES, document_of
from slackmodel.document.nodes import Shared, walk
from slackmodel.document.plain import NameOf
from slackmodel.records import (
    LOGGED_DELETION,
    AttachmentRecord,
    ContentRecord,
    ReactionRecord,
    VersionRecord,
)

T = TypeVar("T")
# A record's stream, key and JSON.
RecordJson = tuple[str, str, bytes | str]
# In place of a stream: a replaced record of the message. Up to 0.2.0, only those kept its past.
REPLACED = "replaced"
# Terms that are made before any are written. The texts of files can make them long.
_MOST_CHARACTERS = 8_000_000
_encode = msgspec.json.Encoder().encode


class MadeRows(Struct):
    """Some messages by their keys, and the rows that come of them in other tables."""

    messages: dict[str, MessageRow] = field(default_factory=dict)
    versions: list[Version] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    # For those that no record lists, as the files of a shared message.
    files: list[File] = field(default_factory=list)
    # People, by the names that the messages show.
    seen: list[Person] = field(default_factory=list)


class RowMaker:
    def __init__(self, name_of: NameOf, texts_of: Callable[[list[str]], dict[str, str]]) -> None:
        self._terms, self._made = Terms(name_of, texts_of), MadeRows()

    def make(self, records: Iterable[RecordJson]) -> Iterator[MadeRows]:
        """From the records of some messages, and of all that rides on them."""
        messages: dict[str, bytes | str] = {}
        riders: dict[str, list[RecordJson]] = defaultdict(list)
        for stream, key, json in records:
            if stream == "messages":
                messages[key] = json
            else:
                riders[message_key(key)].append((stream, key, json))
        size = 0
        for key, json in messages.items():
            row = self._row(decoded(key, json, Details), riders.get(key, ()))
            self._made.messages[key] = row
            if (size := size + len(row.terms)) > _MOST_CHARACTERS:
                yield self._take()
                size = 0
        if self._made.messages:
            yield self._take()

    def _take(self) -> MadeRows:
        """The name in a mention counts as older than any that someone posted under."""
        made, self._made = self._made, MadeRows()
        made.seen += (_unlisted(id, name, 1) for id, name in self._terms.labels)
        return made

    def _row(self, message: Details, riders: Sequence[RecordJson]) -> MessageRow:
        content, earlier = _merge_riders(message, riders) if riders else (None, [])
        sent, edited = int(message.id.partition(":")[2].replace(".", "")), message.last_edit()
        author, shown = message.user_id or message.bot_id, None
        if content:
            document = document_of(message.text or "", content)
            shown = Contents(document, content.files, content.author_name, content.lost_blocks)
            author = self._author(message, content, sent)
        past = _tags_of_past(message, earlier) if edited or earlier else ()
        terms, word_count = self._terms.of_message(message, shown, author, *past)
        is_reply = message.thread_ts and message.thread_ts != message.ts
        parent = (timestamps.parse(message.thread_ts) or 0) if is_reply else 0
        text, contents = message.text or "", _encode(shown).decode() if shown else None
        row = MessageRow(
            message.channel_id, sent, parent, word_count, terms, author, edited, text, contents, ""
        )
        if past:
            self._add_past(row, message, earlier, past)
        if shown and shown.files and row.is_listed:
            self._add_files(row, shown)
        if shown and shown.lost_blocks:
            _note_lost_words(row, shown)
        message.id = message.channel_id = message.ts = message.sent_at = ""
        message.text = None
        row.details = _encode(message).decode()
        return row

    def _add_files(self, row: MessageRow, shown: Contents) -> None:
        for file in shown.files:
            if file.id:
                self._made.shares.append(Share(file.id, row.channel_id, row.sent))
                self._made.files.append(File(file.id, file.name, file.title, sent=row.sent))

    def _author(self, message: Details, content: ContentRecord, sent: int) -> str | None:
        """A bot that has no id goes by its name."""
        author = message.user_id or content.author_id or message.bot_id
        if name := content.author_name:
            is_bot = bool(message.bot_id) or not author
            person = _unlisted(author := author or f"name:{name[:80]}", name, sent)
            self._made.seen.append(replace(person, is_bot=is_bot))
        return author

    def _add_past(
        self, row: MessageRow, message: Details, earlier: list[VersionRecord], past: Sequence[str]
    ) -> None:
        terms = []
        for position, version in enumerate(earlier):
            shown = Contents(version.document, version.files) if version.document else None
            own = replace(message, text=version.text)
            terms.append(self._terms.of_message(own, shown, row.author_id)[0])
            place = row.channel_id, row.sent, position, versions.edit_time(version)
            contents = _encode(shown).decode() if shown else None
            self._made.versions.append(Version(*place, version.text, contents))
        if message.subtype == LOGGED_DELETION and not (row.parent or message.reply_count):
            terms += [] if terms else [row.terms]
            row.is_listed, row.terms = False, analyser.terms([], past)[0]
        row.earlier_terms = "".join(terms) or None


def message_key(key: str) -> str:
    """A rider's key begins with its message's."""
    return ":".join(key.split(":", 2)[:2])


def decoded(key: str, json: bytes | str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise DamagedRow("records", key) from None


def _merge_riders(
    message: Details, riders: Sequence[RecordJson]
) -> tuple[ContentRecord | None, list[VersionRecord]]:
    """Adds the reactions to the message, and returns its contents and its earlier versions."""
    content = None
    attachments: list[str] = []
    earlier: dict[str, VersionRecord] = {}
    for stream, key, json in sorted(riders, key=lambda rider: rider[:2]):
        if stream == ContentRecord.stream:
            content = decoded(key, json, ContentRecord)
            message.reactions |= {emoji: [] for emoji in content.unlisted_reactions}
        elif stream == AttachmentRecord.stream:
            a = decoded(key, json, AttachmentRecord)
            attachments += filter(None, ["\n".join(filter(None, [a.title, a.text])) or a.fallback])
        elif stream == VersionRecord.stream:
            earlier[key] = decoded(key, json, VersionRecord)
        elif stream == REPLACED:
            with suppress(DamagedRow):  # which `collect --full` has set aside there
                old = decoded(key, json, Details)
                if old.text is not None and (version := versions.version_of(old, None)):
                    earlier.setdefault(version.id, version)
        elif message.reaction_count:
            reaction = decoded(key, json, ReactionRecord)
            message.reactions.setdefault(reaction.emoji, []).append(reaction.user_id)
    now = versions.version_of(message, content) if earlier else None
    if attachments and not content:
        # They stand in for contents that have not been collected.
        content = ContentRecord(
            "", message.id, message.channel_id, None, None, [], attachments, [], []
        )
    return content, versions.in_order(earlier.values(), now) if earlier else []


def _tags_of_past(message: Details, earlier: Sequence[VersionRecord]) -> tuple[str, ...]:
    if not message.is_tombstone:
        return (tags.EDITED,)
    was_edited = len(earlier) > 1 or any(version.edited_ts for version in earlier)
    return (tags.DELETED, tags.EDITED) if was_edited else (tags.DELETED,)


def _note_lost_words(row: MessageRow, shown: Contents) -> None:
    row.may_lack_words = True
    shared = [part for part in walk(shown.document) if isinstance(part, Shared)]
    if shown.lost_blocks == [SHARED_FILES] and len(shared) == 1 and shared[0].channel:
        row.shared_channel, row.shared_sent = shared[0].channel.id, timestamps.parse(shared[0].ts)


def _unlisted(id: str, name: str, seen_at: int) -> Person:
    return Person(id, real_name=name, is_stranger=True, seen_at=seen_at)
