"""How records become rows. This runs inside the transaction that writes the records."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from msgspec.structs import astuple

from highwater.index import conditions, tags
from highwater.index.engines import engine_of
from highwater.tables import Tables
from highwater.tables.drafts import Draft, Drafter
from highwater.tables.message_rows import (
    REPLACED,
    MadeRows,
    RecordJson,
    RowMaker,
    decoded,
    message_key,
)
from highwater.tables.names import Names
from highwater.tables.rows import (
    Channel,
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
from highwater.tables.terms import terms_of_file
from protocol.batches import batches
from protocol.scope import Row
from slackmodel import channels, timestamps
from slackmodel.document import markup
from slackmodel.records import (
    MESSAGE_STREAMS,
    CanvasRecord,
    ChannelRecord,
    FileRecord,
    MembershipRecord,
)

_BATCH = 4_000
_WITH_MEMBERS = (ChannelRecord.stream, MembershipRecord.stream)
_SIGNS = {stream: sign for sign, stream in markup.NAMED_IN.items()}


def _channel(c: ChannelRecord) -> Channel:
    is_public = channels.audience(c) == "public"
    return Channel(
        *(c.id, channels.name(c), channels.kind(c), is_public),
        *(_micros(c.created), bool(c.is_archived), c.topic, c.purpose),
        *(c.previous_names or [], [c.user] if c.user else []),
    )


class _ListedPerson(Person):
    # From the profile. That is the only place in which Slack names a deactivated person.
    real_name_normalized: str | None = None


def _person(p: _ListedPerson) -> Person:
    p.real_name = p.real_name or p.real_name_normalized
    return Person(*astuple(p)[:-1])


def _file(f: FileRecord) -> File:
    own = f.id, f.name, f.title, f.mimetype, f.size, f.uploader_id, f.permalink
    return File(*own, f.mode, f.is_external, "", _micros(f.created), f.filetype)


def _canvas(c: CanvasRecord) -> File:
    own = c.id, c.name, c.title, c.mimetype, c.content_bytes, c.author_id, c.permalink
    return File(*own, "quip", False, c.channel_id or "", _micros(c.created), "canvas")


def _micros(seconds: int | None) -> int:
    return min(max(seconds or 0, 0) * timestamps.SECOND, timestamps.END - 1)


# By stream: the table, what a record is decoded as, and what makes a row of that if it is not one.
_ENTITIES: Mapping[str, tuple[type[TableRow], type, Callable[[Any], TableRow] | None]] = {
    "workspace": (Workspace, Workspace, None),
    "users": (Person, _ListedPerson, _person),
    "user_groups": (UserGroup, UserGroup, None),
    "channels": (Channel, ChannelRecord, _channel),
    "files": (File, FileRecord, _file),
    "canvases": (File, CanvasRecord, _canvas),
}


class TableWriter:
    """For one run of one connection, or for building its tables."""

    def __init__(self, tables: Tables, drafter: Drafter | None = None) -> None:
        """`drafter` is told the names that are written."""
        self._tables, self._drafter = tables, drafter
        self._records, self._connection = tables.store.records, tables.connection
        self._engine, self._names = engine_of(tables.store.db), Names(tables)
        self._added = 0

    def write_rows(self, rows: Sequence[Row], draft: Draft | None = None) -> None:
        """Call it once the rows have been written as records. A draft of them saves work."""
        self._write_entities(
            [(r.stream, r.key, r.json) for r in rows if r.stream in _ENTITIES and not r.deleted]
        )
        self._write_members({r.key.partition(":")[0] for r in rows if r.stream in _WITH_MEMBERS})
        done = set[str]()
        if draft:
            draft.drop_wrong_messages(self._names.name_for_mention, self._tables.files)
            self._write_messages(draft.made)
            done.update(*(made.messages for made in draft.made))
        others = (row.key for row in rows if row.key not in done and row.stream in MESSAGE_STREAMS)
        self._refresh(set(map(message_key, others)) - done)

    def write_everything(self) -> Iterator[int]:
        """From the stored records. It yields how many more messages are done."""
        for stream in _ENTITIES:
            for part in batches(self._records.all(self._connection, stream), _BATCH):
                self._write_entities([(stream, row.key, row.json) for row in part])
        self._write_members(self._names.channels)
        for part in batches(self._records.all(self._connection, "messages"), _BATCH):
            self._refresh([row.key for row in part])
            yield len(part)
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

    def _write_entities(self, records: Sequence[RecordJson]) -> None:
        with self._renaming([(stream, key) for stream, key, _ in records if stream in _SIGNS]):
            for stream, (kind, shape, row_of) in _ENTITIES.items():
                found: list[Any] = [
                    decoded(key, json, shape) for its, key, json in records if its == stream
                ]
                self._tables.put(kind, map(row_of, found) if row_of else found)

    def _write_members(self, ids: Collection[str]) -> None:
        """Of those of the channels that are named for their people."""
        direct = {c.id: c for c in self._tables.get(Channel, ids) if c.kind in channels.DIRECT}
        members = defaultdict(list)
        for row in self._records.below(self._connection, MembershipRecord.stream, list(direct)):
            channel, _, person = row.key.partition(":")
            members[channel].append(person)
        for channel, people in members.items():
            own = direct[channel].people if direct[channel].kind == "direct_message" else []
            direct[channel].people = sorted({*people, *own})
        self._tables.put(Channel, direct.values())

    def _write_seen_names(self, seen: Iterable[Person]) -> None:
        """One whom no source lists goes by the name on the newest message that has one."""
        newest = {person.id: person for person in sorted(seen, key=_when_seen)}
        for stored in self._tables.get(Person, newest):
            if not stored.seen_at or _when_seen(stored) >= _when_seen(newest[stored.id]):
                del newest[stored.id]
        with self._renaming([("users", id) for id in newest]):
            self._tables.put(Person, newest.values())

    @contextmanager
    def _renaming(self, named: Sequence[tuple[str, str]]) -> Iterator[None]:
        """A message's terms have the names that it mentions, so they change with those."""
        before = self._names_behind(named)
        yield
        self._names = Names(self._tables) if named else self._names
        after = self._names_behind(named)
        if self._drafter:
            self._drafter.names += [(_SIGNS[s], key, name) for (s, key), name in after.items()]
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
        """Make these messages' rows what their stored records say, and said before."""
        stored = (
            (stream, row.key, row.json)
            for stream in MESSAGE_STREAMS
            for read in [self._records.get if stream == "messages" else self._records.below]
            for row in read(self._connection, stream, sorted(keys))
        )
        replaced = ((REPLACED, *record) for record in self._tables.messages.replaced(keys))
        maker = RowMaker(self._names.name_for_mention, self._tables.files.texts)
        self._write_messages(maker.make(chain(stored, replaced)))

    def _write_messages(self, parts: Iterable[MadeRows]) -> None:
        seen: list[Person] = []
        for made in parts:
            self._count(made.messages.values())
            with self._engine.adding():
                self._tables.put(MessageRow, made.messages.values())
            self._tables.put(Version, made.versions)
            self._tables.add(Share, made.shares)
            # A file dates from its first share, here as across batches.
            self._tables.add(File, {file.id: file for file in reversed(made.files)}.values())
            seen += made.seen
        self._write_seen_names(seen)

    def _count(self, rows: Iterable[MessageRow]) -> None:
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


def _when_seen(person: Person) -> tuple[int, str]:
    return person.seen_at, person.real_name or ""
