"""Answers about messages. Each is made together with its coverage."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from connector.interface import Gap
from highwater.connection import Connection
from highwater.coverage import listing
from highwater.coverage.judge import Judge
from highwater.coverage.listing import ChannelInfo
from highwater.coverage.reports import CoverageSummary
from highwater.dates import Period, exactly, spoken_span
from highwater.errors import Refused
from highwater.search import snippets, stretches, threads
from highwater.search.doubts import Doubts
from highwater.search.finder import Finder, Match, Sort
from highwater.search.grep import Grep
from highwater.search.index.reader import Index
from highwater.search.messages import Message, MessageReader
from highwater.search.threads import Missing, Target
from runner.store import Store
from slackmodel import timestamps


class MessagesAnswer(Struct):
    data: list[Message]
    has_more: bool
    coverage: CoverageSummary
    # It leads to older messages.
    next_cursor: str | None = None


class MessageStream(Struct):
    """Like a `MessagesAnswer`, but its messages are read as they are used."""

    data: Iterator[Message]
    has_more: bool
    coverage: CoverageSummary
    next_cursor: str | None


class Hit(Message):
    snippet: str = ""
    # Where the query's words are in the snippet: each a start and an end, in characters.
    highlights: tuple[snippets.Range, ...] = ()


class SearchAnswer(Struct):
    data: list[Hit]
    total: int
    # `some_words` if no message has them all.
    match: Match
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


class ThreadAnswer(Struct):
    # Oldest first.
    data: list[Message]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary
    # The message that was asked for. If it is in no thread, these are the messages `around` it.
    message_id: str
    kind: Literal["thread", "around"]
    missing: list[Missing]


class ChannelPage(Struct):
    channel: ChannelInfo
    # Oldest first: the messages outside threads, and replies whose parent is missing.
    data: list[Message]
    # By id, how many replies a message has. Its own count can be older than some of them.
    replies: dict[str, int]
    # The `until` for the page before, and the `since` for the page after; None where it ends.
    older: str | None
    newer: str | None
    # Its `since` and `until` are those of the page.
    coverage: CoverageSummary


class Answers:
    """For one answer, while the store is open."""

    def __init__(
        self, store: Store, connection: Connection, judge: Judge, *, with_markup: bool = False
    ) -> None:
        self._store, self._connection, self._judge = store, connection.id, judge
        self._index = Index(store, connection.id)
        self._reader = MessageReader(store, connection.id, judge.names, with_markup=with_markup)

    def messages(
        self,
        given: Sequence[str],
        period: Period,
        grep: Sequence[str],
        limit: int,
        cursor: str | None,
    ) -> MessageStream:
        channels = self._judge.channels(given)
        finder = Grep(self._store, self._connection, self._judge.names, grep)
        found = finder.newest(channels, period, limit, cursor)
        coverage = self._coverage(channels, period, found.doubts)
        return MessageStream(
            self._reader.read(found.keys), bool(found.next_cursor), coverage, found.next_cursor
        )

    def search(self, query: str, sort: Sort, limit: int, cursor: str | None) -> SearchAnswer:
        finder = Finder(self._store, self._connection, self._judge.names, query, sort)
        page, scope = finder.page(limit, cursor), finder.scope
        hits = []
        for message in self._reader.read(page.keys):
            hit = Hit(*astuple(message))
            hit.snippet, ranges = snippets.snippet(message, page.phrases)
            hit.highlights = tuple(ranges)
            hits.append(hit)
        channels = [c for c in self._judge.channels(scope.channels) if c not in scope.left_out]
        coverage = self._coverage(channels, scope.period, page.doubts)
        has_more = page.next_cursor is not None
        return SearchAnswer(hits, page.total, page.match, has_more, page.next_cursor, coverage)

    def thread(self, message: str, limit: int, cursor: str | None) -> ThreadAnswer:
        wanted = threads.target(message)
        [channel], key = self._judge.channels([wanted.channel]), wanted.key(wanted.sent)
        own = next(iter(self._index.documents([key]).values()), None)
        began = (own.parent if own else wanted.parent) or wanted.sent
        parent = self._if_indexed(wanted.key(began))
        replies = list(self._index.replies(channel, Period(), began))
        is_thread = bool(replies or (parent and parent.reply_count))
        if not (own or is_thread):
            raise self._not_found(wanted)
        if is_thread:
            keys = [entry.key for entry in replies]
            keys, period = [parent.id, *keys] if parent else keys, Period(began)
        else:
            keys, period = threads.around(self._index, wanted)
        # Other threads are not shown, and whether this one is whole can be seen directly.
        self._judge.disregard(channel, "replies_missing")
        missing = threads.missing(parent, replies, self._judge.gaps(channel, period))
        doubts = Doubts([Gap(channel, "replies_missing", began)] if missing or not own else [])
        shown, next_cursor = threads.page(wanted.key(began), keys, limit, cursor)
        data, coverage = list(self._reader.read(shown)), self._coverage([channel], period, doubts)
        if coverage.verdict == "complete":
            whole = "the thread is" if is_thread else "the messages outside threads are"
            coverage.message = f"{whole} complete {spoken_span(coverage.since, coverage.until)}"
        places = set(shown) if cursor else {None, *shown}
        return ThreadAnswer(
            data=data,
            has_more=next_cursor is not None,
            next_cursor=next_cursor,
            coverage=coverage,
            message_id=key,
            kind="thread" if is_thread else "around",
            missing=[mark for mark in missing if mark.after in places],
        )

    def channel(self, given: str, period: Period, around: str | None, limit: int) -> ChannelPage:
        [channel] = self._judge.channels([given])
        if around:
            sent = threads.target(around).sent
            stretch = stretches.beginning_at(self._index, channel, sent, limit, threads.AROUND)
        elif period.since:
            stretch = stretches.beginning_at(self._index, channel, period.since, limit)
        else:
            stretch = stretches.ending_at(self._index, channel, period.until, limit)
        data = list(self._reader.read(stretch.keys))
        stored = self._index.reply_counts(channel, stretch.period)
        sent_at = {message.id: timestamps.parse(message.ts) or 0 for message in data}
        counts = {m.id: max(m.reply_count or 0, stored.get(sent_at[m.id], 0)) for m in data}
        replies = {key: count for key, count in counts.items() if count}
        lost = [sent_at[message.id] for message in data if message.lost_blocks]
        doubts = Doubts([Gap(channel, "words_lost", min(lost), max(lost) + 1)] if lost else [])
        coverage = self._coverage([channel], stretch.period, doubts)
        older, newer = map(exactly, astuple(stretch.period))
        return ChannelPage(
            listing.info(self._judge, channel, coverage.verdict),
            data,
            replies,
            older,
            newer,
            coverage,
        )

    def message(self, message: str) -> MessagesAnswer:
        wanted = threads.target(message)
        channels = self._judge.channels([wanted.channel])
        if not (found := self._if_indexed(wanted.key(wanted.sent))):
            raise self._not_found(wanted)
        coverage = self._coverage(channels, Period(wanted.sent, wanted.sent + 1), Doubts())
        return MessagesAnswer([found], False, coverage)

    def _if_indexed(self, key: str) -> Message | None:
        return next(self._reader.read([key]), None) if self._index.documents([key]) else None

    def _not_found(self, wanted: Target) -> Refused:
        coverage = self._judge.summary([wanted.channel], Period(wanted.sent, wanted.sent + 1))
        absent = f"The store has no message {wanted.key(wanted.sent)}"
        if coverage.verdict == "complete":
            return Refused(404, "not_found", f"{absent}, and no gap is known there. Check the id.")
        fix = next((channel.fix for channel in coverage.channels), None)
        advice = f" To mend that, run `{fix}`." if fix else ""
        return Refused(404, "not_found", f"{absent}, but {coverage.message}.{advice}")

    def _coverage(self, channels: Sequence[str], period: Period, doubts: Doubts) -> CoverageSummary:
        for gap in (*doubts.gaps, *self._reader.gaps):
            self._judge.add(gap)
        for stream in sorted(doubts.streams):
            self._judge.depend_on(stream)
        return self._judge.summary(channels, period)
