"""How records become rows. This runs inside the transaction that writes the records."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from highwater.index import conditions, tags
from highwater.index.engines import engine_of
from highwater.tables import Tables
from highwater.tables.names import Names
from highwater.tables.rows import (
    Channel,
    Contents,
    Details,
    File,
    Kept,
    MessageCount,
    MessageRow,
    Person,
    Share,
    TableRow,
    UserGroup,
    Version,
    Workspace,
)
from highwater.tables.terms import Terms, terms_of_file
from protocol.batches import batches
from protocol.scope import Row
from runner.errors import DamagedRow
from slackmodel import channels, timestamps
from slackmodel.document import markup
from slackmodel.document.content import SHARED_FILES, document_of
from slackmodel.document.nodes import Shared, walk
from slackmodel.records import (
    MESSAGE_STREAMS,
    AttachmentRecord,
    CanvasRecord,
    ChannelRecord,
    ContentRecord,
    FileRecord,
    ReactionRecord,
)

T = TypeVar("T")
# A record's stream, key and JSON.
_Record = tuple[str, str, bytes | str]
_BATCH, _BATCH_CHARACTERS = 4_000, 8_000_000
_SIGNS = {stream: sign for sign, stream in markup.NAMED_IN.items()}


def _channel(c: ChannelRecord) -> Channel:
    is_public = channels.audience(c) == "public"
    return Channel(
        *(c.id, channels.name(c), channels.kind(c), is_public, c.user),
        *(_micros(c.created), bool(c.is_archived), c.topic, c.purpose),
        c.previous_names or [],
    )


def _file(f: FileRecord) -> File:
    own = f.id, f.name, f.title, f.mimetype, f.size, f.uploader_id, f.permalink
    return File(*own, f.mode, f.is_external, "", _micros(f.created))


def _canvas(c: CanvasRecord) -> File:
    own = c.id, c.name, c.title, c.mimetype, c.content_bytes, c.author_id, c.permalink
    return File(*own, "quip", False, c.channel_id or "", _micros(c.created))


def _micros(seconds: int | None) -> int:
    return min(max(seconds or 0, 0) * timestamps.SECOND, timestamps.END - 1)


# By stream: the table, what a record is decoded as, and what makes a row of that if it is not one.
_ENTITIES: Mapping[str, tuple[type[TableRow], type, Callable[[Any], TableRow] | None]] = {
    "workspace": (Workspace, Workspace, None),
    "users": (Person, Person, None),
    "user_groups": (UserGroup, UserGroup, None),
    "channels": (Channel, ChannelRecord, _channel),
    "files": (File, FileRecord, _file),
    "canvases": (File, CanvasRecord, _canvas),
}


class TableWriter:
    """For one run of one connection, or for building its tables."""

    def __init__(self, tables: Tables, *, is_first_load: bool = False) -> None:
        self._tables, self._is_first_load = tables, is_first_load
        self._records, self._connection = tables.store.records, tables.connection
        self._engine, self._names = engine_of(tables.store.db), Names(tables)
        self._added = 0

    def write_rows(self, rows: Sequence[Row]) -> None:
        """Call it once the rows have been written as records."""
        self._write_entities(
            [(r.stream, r.key, r.json) for r in rows if r.stream in _ENTITIES and not r.deleted]
        )
        rows = [row for row in rows if row.stream in MESSAGE_STREAMS]
        # In a first load the store has no more of a message than what comes with it.
        new = (
            {row.key for row in rows if row.stream == "messages"} if self._is_first_load else set()
        )
        self._write_messages((r.stream, r.key, r.json) for r in rows if new and not r.deleted)
        self._refresh({_message_key(row.key) for row in rows if row.key not in new} - new)

    def write_everything(self) -> Iterator[int]:
        """From the stored records. It yields how many more messages are done."""
        for stream in _ENTITIES:
            for part in batches(self._records.all(self._connection, stream), _BATCH):
                self._write_entities([(stream, row.key, row.json) for row in part])
        for part in batches(self._records.all(self._connection, "messages"), _BATCH):
            self._refresh([row.key for row in part])
            yield len(part)
        versions = {}
        for row in self._records.earlier_versions(self._connection, "messages"):
            with suppress(DamagedRow):  # which `collect --full` has set aside there
                message = _decoded(row.key, row.json, Details)
                key = message.channel_id, _sent(row.key), message.last_edit()
                versions[key] = Version(*key, message.text or "")
        self._tables.put(Version, filter(self._is_outdated, versions.values()))
        self._tables.files.list_kept(kept.id for kept in self._tables.all(Kept))
        self.write_lone_files()

    def write_file_texts(self, ids: Sequence[str]) -> None:
        """These files have been read."""
        keys = {key for its in self._tables.files.message_ids(ids).values() for key in its}
        for part in batches(keys, 200):
            self._refresh(part)
        self._tables.files.forget_terms(ids)
        self.write_lone_files()

    def write_lone_files(self) -> None:
        """Call it when all else is written. Only then is it known which files no message has."""
        for part in batches(self._tables.files.lone_without_terms(), 20):
            texts, files = self._tables.files.texts(part), self._tables.get(File, part)
            for file in files:
                file.terms = terms_of_file(file, texts.get(file.id, ""))
            self._tables.put(File, files)

    def finish(self) -> None:
        self._engine.finish(self._added)

    def _is_outdated(self, version: Version) -> bool:
        ids = [entry.id for entry in self._tables.messages.at(version.channel_id, version.sent)]
        now = [(row.edited, row.text) for _, row in self._tables.messages.rows(ids)]
        return now != [(version.edited, version.text)]

    def _write_entities(self, records: Sequence[_Record]) -> None:
        """A message's terms have the names that it mentions, so they change with those."""
        named = [(stream, key) for stream, key, _ in records if stream in _SIGNS]
        before = self._names_behind(named)
        for stream, (kind, shape, row_of) in _ENTITIES.items():
            found: list[Any] = [
                _decoded(key, json, shape) for its, key, json in records if its == stream
            ]
            self._tables.put(kind, map(row_of, found) if row_of else found)
        self._names = Names(self._tables) if named else self._names
        after = self._names_behind(named)
        for part in batches((key for key in before if before[key] != after[key]), 200):
            mentions = conditions.any_of([conditions.term(tags.mention(*key)) for key in part])
            for rows in batches(
                self._tables.messages.rows(self._tables.index.ids(mentions)), _BATCH
            ):
                self._refresh([row.record().id for _, row in rows])

    def _names_behind(self, named: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str | None]:
        self._names.load_people(key for stream, key in named if stream == "users")
        return {(s, key): self._names.name_for_mention(_SIGNS[s], key) for s, key in named}

    def _refresh(self, keys: Collection[str]) -> None:
        """Make these messages' rows what their stored records say."""
        self._write_messages(
            (stream, row.key, row.json)
            for stream in MESSAGE_STREAMS
            for read in [self._records.get if stream == "messages" else self._records.below]
            for row in read(self._connection, stream, sorted(keys))
        )

    def _write_messages(self, records: Iterable[_Record]) -> None:
        """The records of some messages, and of all that rides on them."""
        messages: dict[str, Details] = {}
        riders: dict[str, list[_Record]] = defaultdict(list)
        for stream, key, json in records:
            if stream == "messages":
                messages[key] = _decoded(key, json, Details)
            else:
                riders[_message_key(key)].append((stream, key, json))
        if not messages:
            return
        terms, rows, size = Terms(self._names.name_for_mention, self._tables.files.texts), [], 0
        for key, message in messages.items():
            rows.append(_row(message, riders.get(key, ()), terms))
            if (size := size + len(rows[-1].terms)) > _BATCH_CHARACTERS:
                self._put_messages(rows)
                rows, size = [], 0
        self._put_messages(rows)

    def _put_messages(self, rows: Sequence[MessageRow]) -> None:
        self._count(rows)
        with self._engine.adding():
            self._tables.put(MessageRow, rows)
        with_files = (row for row in rows if f" {tags.FILE} " in row.terms and row.contents)
        shared = [
            (row, file, file.id) for row in with_files for file in row.shown().files if file.id
        ]
        self._tables.add(Share, (Share(id, row.channel_id, row.sent) for row, _, id in shared))
        # The files of a shared message have no record of their own.
        unlisted = {id: File(id, f.name, f.title, sent=row.sent) for row, f, id in shared}
        self._tables.add(File, unlisted.values())

    def _count(self, rows: Sequence[MessageRow]) -> None:
        by_channel = defaultdict(list)
        for row in rows:
            by_channel[row.channel_id].append(row.sent)
        tallies = {tally.id: tally for tally in self._tables.get(MessageCount, by_channel)}
        for channel, times in by_channel.items():
            tally = tallies.setdefault(channel, MessageCount(channel, 0, timestamps.END))
            added = len(times) - len(self._tables.messages.at(channel, *times))
            tally.messages, tally.first_sent = tally.messages + added, min(tally.first_sent, *times)
            self._added += added
        self._tables.put(MessageCount, tallies.values())


def _row(message: Details, riders: Sequence[_Record], terms: Terms) -> MessageRow:
    content = _merge_riders(message, riders) if riders else None
    shown = None
    if content:
        document = document_of(message.text or "", content)
        shown = Contents(document, content.files, content.author_name, content.lost_blocks)
    author = message.user_id or (content.author_id if content else None) or message.bot_id
    found, word_count = terms.of_message(message, shown, author)
    is_reply = message.thread_ts and message.thread_ts != message.ts
    row = MessageRow(
        message.channel_id,
        _sent(message.id),
        (timestamps.parse(message.thread_ts) or 0) if is_reply else 0,
        word_count,
        found,
        author,
        message.last_edit(),
        message.text or "",
        _encode(shown).decode() if shown else None,
        "",
    )
    if shown and shown.lost_blocks:
        row.may_lack_words, shared = (
            True,
            [p for p in walk(shown.document) if isinstance(p, Shared)],
        )
        if shown.lost_blocks == [SHARED_FILES] and len(shared) == 1 and shared[0].channel:
            row.shared_channel, row.shared_sent = (
                shared[0].channel.id,
                timestamps.parse(shared[0].ts),
            )
    message.id = message.channel_id = message.ts = message.sent_at = ""
    message.text = None
    row.details = _encode(message).decode()
    return row


def _merge_riders(message: Details, riders: Sequence[_Record]) -> ContentRecord | None:
    """Adds the reactions to the message, and returns its contents."""
    content, attachments = None, list[str]()
    for stream, key, json in sorted(riders):
        if stream == ContentRecord.stream:
            content = _decoded(key, json, ContentRecord)
            message.reactions |= {emoji: [] for emoji in content.unlisted_reactions}
        elif stream == AttachmentRecord.stream:
            a = _decoded(key, json, AttachmentRecord)
            attachments += filter(None, ["\n".join(filter(None, [a.title, a.text])) or a.fallback])
        elif message.reaction_count:
            reaction = _decoded(key, json, ReactionRecord)
            message.reactions.setdefault(reaction.emoji, []).append(reaction.user_id)
    if content or not attachments:
        return content
    # Attachments stand in for contents that have not been collected.
    return ContentRecord("", message.id, message.channel_id, None, None, [], attachments, [], [])


def _decoded(key: str, json: bytes | str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=shape)
    except (msgspec.DecodeError, RecursionError):
        raise DamagedRow("records", key) from None


def _message_key(key: str) -> str:
    """A rider's key begins with its message's."""
    return ":".join(key.split(":", 2)[:2])


def _sent(key: str) -> int:
    return int(key.partition(":")[2].replace(".", ""))


_encode = msgspec.json.Encoder().encode
