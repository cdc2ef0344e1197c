"""Reading the table `messages`: by id, by time and by thread."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from highwater import dates
from highwater.index import tags
from highwater.tables.rows import MessageRow, Version
from protocol.batches import batches
from runner.store.database import Database
from slackmodel import timestamps
from slackmodel.spans import ALL_TIME, Span
from slackmodel.timestamps import END, HOUR

_PAGE = 1_000
# In every time zone, a month begins on one.
QUARTER_HOUR = f"sent / {HOUR // 4} * {HOUR // 4}"
_IN_CHANNEL = "connector_instance_id = ? AND channel_id = ?"
_IN_SPAN = f"{_IN_CHANNEL} AND sent >= ? AND sent < ?"
_LISTED = f"{_IN_SPAN} AND is_listed"
# A channel's timeline also has the replies that were sent to the channel too.
# `readable` adds the replies whose parent is missing, to which nothing else would lead.
Which = Literal["all", "top_level", "timeline", "readable"]
_IN_TIMELINE = f"parent = 0 OR replace(terms, ' {tags.BROADCAST} ', '') <> terms"
_HAS_NO_PARENT = """(
    SELECT 1 FROM messages WHERE connector_instance_id = message.connector_instance_id
    AND channel_id = message.channel_id AND sent = message.parent AND is_listed
) IS NULL"""
_WHICH = {
    "all": "TRUE",
    "top_level": "parent = 0",
    "timeline": _IN_TIMELINE,
    "readable": f"{_IN_TIMELINE} OR {_HAS_NO_PARENT}",
}


class Entry(NamedTuple):
    """A message's place. Entries sort by time."""

    sent: int
    channel_id: str
    # When its thread began; zero unless it is a reply.
    parent: int
    id: int

    @property
    def key(self) -> str:
        return f"{self.channel_id}:{timestamps.text(self.sent)}"


class MessageTable:
    def __init__(self, db: Database, connection: str) -> None:
        self._db, self._connection = db, connection

    def rows(self, ids: Iterable[int]) -> Iterator[tuple[int, MessageRow]]:
        """In the order of the ids, and a few at a time."""
        sql = f"SELECT id, {', '.join(MessageRow.__struct_fields__)} FROM messages WHERE id IN"
        for part in batches(ids, 500):
            found = {id: row for id, *row in self._db.query(f"{sql} ({_listed(part)})")}
            yield from ((id, MessageRow(*found[id])) for id in part if id in found)

    def at(self, channel: str, *times: int) -> list[Entry]:
        """The times are one parameter, because SQLite keeps each distinct statement in memory."""
        where = f"{_IN_CHANNEL} AND sent = CAST(value AS BIGINT)"
        source = self._db.dialect["for_each"].format(table="messages", where=where)
        values = f"[{_listed(sorted(set(times)))}]", self._connection, channel
        rows = self._db.query(f"SELECT {', '.join(Entry._fields)} FROM {source}", values)
        return [Entry(*row) for row in rows]

    def versions(self, channel: str, sent: int) -> list[Version]:
        sql = f"""SELECT {", ".join(Version.__struct_fields__)} FROM versions
            WHERE {_IN_CHANNEL} AND sent = ? ORDER BY position"""
        return [Version(*row) for row in self._db.query(sql, [self._connection, channel, sent])]

    def replaced(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The key and the JSON of each record of these messages that a later one has replaced."""
        json = self._db.dialect["bytes"].format("record_json")  # which may be damaged
        sql = f"""SELECT record_key, {json} FROM record_changes
            WHERE connector_instance_id = ? AND stream = 'messages' AND record_key IN"""
        for part in batches(keys, 500):
            marks = ",".join("?" * len(part))
            yield from self._db.query(
                f"{sql} ({marks}) ORDER BY version", [self._connection, *part]
            )

    def in_channel(
        self, channel: str, span: Span, which: Which = "all", *, newest_first: bool = False
    ) -> Iterator[Entry]:
        where = f"{_LISTED} AND ({_WHICH[which]}) ORDER BY sent {'DESC' * newest_first}"
        since, until = span.since, span.until
        for size in chain([16, 128], repeat(_PAGE)):
            yield from (page := self._entries(f"{where} LIMIT {size}", [channel, since, until]))
            if len(page) < size:
                return
            since, until = (since, page[-1].sent) if newest_first else (page[-1].sent + 1, until)

    def last(self, channel: str) -> MessageRow | None:
        entries = islice(self.in_channel(channel, ALL_TIME, newest_first=True), 1)
        return next((row for _, row in self.rows(entry.id for entry in entries)), None)

    def replies(self, channel: str, span: Span, parent: int | None = None) -> Iterator[Entry]:
        """Of one thread or of all, thread by thread."""
        first, last = (1, END) if parent is None else (parent, parent)
        where = f"""{_IN_SPAN} AND parent > 0 AND (parent, sent) > (?, ?) AND parent <= ?
            ORDER BY parent, sent LIMIT {_PAGE}"""
        after = first, 0
        while True:
            yield from (page := self._entries(where, [channel, *astuple(span), *after, last]))
            if len(page) < _PAGE:
                return
            after = page[-1].parent, page[-1].sent

    def reply_counts(self, channel: str, span: Span) -> dict[int, int]:
        """By parent, for the threads that begin in a span."""
        sql = f"""SELECT parent, count(*) FROM messages
            WHERE {_IN_CHANNEL} AND parent > 0 AND parent >= ? AND parent < ? GROUP BY parent"""
        return dict(self._db.query(sql, [self._connection, channel, *astuple(span)]))

    def lacking_words(self) -> dict[str, list[int]]:
        """By channel and in order, the times of the messages of which the archive lacks words."""
        sql = f"""SELECT channel_id, sent FROM messages AS message
            WHERE connector_instance_id = ? AND may_lack_words AND (
                SELECT 1 FROM messages WHERE connector_instance_id = message.connector_instance_id
                AND channel_id = message.shared_channel AND sent = message.shared_sent
                AND replace(terms, ' {tags.FILE} ', '') = terms
            ) IS NULL ORDER BY channel_id, sent"""
        rows = groupby(self._db.query(sql, [self._connection]), itemgetter(0))
        return {channel: [sent for _, sent in its] for channel, its in rows}

    def extent(self, channel: str, span: Span) -> tuple[int, int | None, int | None]:
        """The count of its messages, and the times of the first and the last."""
        sql = f"SELECT count(*), min(sent), max(sent) FROM messages WHERE {_IN_SPAN}"
        [(count, first, last)] = self._db.query(sql, [self._connection, channel, *astuple(span)])
        return count, first, last

    def monthly_counts(self, channel: str, span: Span) -> Counter[str]:
        """By months like `2024-03`."""
        sql = f"SELECT {QUARTER_HOUR}, count(*) FROM messages WHERE {_IN_SPAN} GROUP BY 1"
        return by_month(self._db.query(sql, [self._connection, channel, *astuple(span)]))

    def _entries(self, where: str, values: Sequence[object]) -> list[Entry]:
        sql = f"SELECT {', '.join(Entry._fields)} FROM messages AS message WHERE {where}"
        return [Entry(*row) for row in self._db.query(sql, [self._connection, *values])]


def by_month(counts: Iterable[tuple[int, int]]) -> Counter[str]:
    """From counts by `QUARTER_HOUR`, to counts by the months of the current zone."""
    found, name, month = Counter[str](), "", Span(0, 0)
    for start, count in sorted(counts):
        if start >= month.until:
            day = dates.day(start)
            name, month = f"{day:%Y-%m}", dates.months(day.year, day.month, 1)
        found[name] += count
    return found


def _listed(numbers: Iterable[int]) -> str:
    return ",".join([f"{number:d}" for number in numbers])
