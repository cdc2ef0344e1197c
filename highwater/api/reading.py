"""The operations that answer with messages and records."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, get_args

from msgspec import Struct

from highwater import dates
from highwater.answers import (
    Answers,
    ChannelPage,
    MessagesAnswer,
    MessageStream,
    SearchAnswer,
    ThreadAnswer,
)
from highwater.api.arguments import Channels, checked_limit, listed, page_size
from highwater.api.connections import Connections
from highwater.connection import (
    AnyPath,
    absolute,
)
from highwater.coverage.reports import CoverageSummary
from highwater.dates import Period, When
from highwater.errors import Denied, InvalidRequest
from highwater.export.formats import Exported, Format
from highwater.search import records
from highwater.search.finder import Sort
from highwater.search.records import Record
from slackmodel.records import MESSAGE_STREAMS


class RecordsAnswer(Struct, tag_field="object", tag="list"):
    data: list[Record]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


class Reading(Connections):
    def messages(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        grep: str | Sequence[str] | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> MessagesAnswer:
        """The newest messages that have all of `grep`, oldest first, with their coverage."""
        with self.stream_messages(
            channels, since=since, until=until, grep=grep, limit=limit, cursor=cursor
        ) as s:
            return MessagesAnswer(list(s.data), s.has_more, s.coverage, s.next_cursor)

    @contextmanager
    def stream_messages(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        grep: str | Sequence[str] | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Iterator[MessageStream]:
        """The same for any number of messages, which can be read while the context lasts."""
        with self._judging() as (store, judge):
            yield Answers(store, self._connection, judge).messages(
                listed(channels),
                dates.period(since, until),
                listed(grep or ()),
                checked_limit(limit),
                cursor,
            )

    def search(
        self, query: str, *, limit: int = 20, sort: Sort = "relevance", cursor: str | None = None
    ) -> SearchAnswer:
        """In Slack's syntax, plus `OR`. docs/search.md describes it."""
        if sort not in get_args(Sort):
            raise InvalidRequest("sort must be relevance or newest.")
        with self._indexed() as (store, judge):
            return Answers(store, self._connection, judge).search(
                query, sort, page_size(limit), cursor
            )

    def thread(
        self, message: str, *, limit: int = 500, cursor: str | None = None, markup: bool = False
    ) -> ThreadAnswer:
        """Of a message's id or permalink. For one that is in no thread, the messages around it."""
        with self._indexed() as (store, judge):
            answers = Answers(store, self._connection, judge, with_markup=markup)
            return answers.thread(message, page_size(limit), cursor)

    def read_channel(
        self,
        channel: str,
        *,
        since: When | None = None,
        until: When | None = None,
        around: str | None = None,
        limit: int = 50,
    ) -> ChannelPage:
        """As Slack shows it: from a time, up to one, around a message, or else its end."""
        if sum(place is not None for place in (since, until, around)) > 1:
            raise InvalidRequest("Give only one of since, until and around.")
        period = dates.period(since, until)
        if since is not None and not period.since:  # before 1970, and so the channel's beginning
            period = Period(since=1)
        with self._indexed() as (store, judge):
            answers = Answers(store, self._connection, judge, with_markup=True)
            return answers.channel(channel, period, around, page_size(limit))

    def message(self, message: str) -> MessagesAnswer:
        """Just that one, by its id or permalink."""
        with self._indexed() as (store, judge):
            return Answers(store, self._connection, judge).message(message)

    def export(
        self,
        format: Format,
        to: AnyPath | TextIO,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
    ) -> Exported:
        """Write messages to a file, for Markdown to a folder, or to an open stream."""
        from highwater.export import exporter

        with self._indexed() as (store, judge):
            ids, period = judge.channels(listed(channels)), dates.period(since, until)
            job = exporter.Exporter(store, self.connection, judge, ids, period, self._operator)
            return job.write(
                format, Path(absolute(to)) if isinstance(to, str | os.PathLike) else to
            )

    def records(
        self,
        stream: str,
        filters: Mapping[str, str] | None = None,
        *,
        limit: int = records.DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> RecordsAnswer:
        """A page of any stream. `filters` are exact matches, and `channel_id` takes a name too."""
        if self.withholds_channels:
            message = "Records are not shown where channels are withheld. Read `messages` instead."
            raise Denied(message)
        filters = dict(filters or {})
        records.check_filters(stream, filters)
        is_by_channel = stream in MESSAGE_STREAMS
        with self._judging((stream,) if is_by_channel else ()) as (store, judge):
            ids = judge.channels([filters["channel_id"]] if "channel_id" in filters else None)
            if "channel_id" in filters:
                filters["channel_id"] = ids[0]
            data, next_cursor = records.page(
                store, self.connection, stream, filters, checked_limit(limit), cursor
            )
            coverage = (
                judge.summary(ids, Period()) if is_by_channel else judge.stream_summary(stream, ids)
            )
            return RecordsAnswer(data, next_cursor is not None, next_cursor, coverage)
