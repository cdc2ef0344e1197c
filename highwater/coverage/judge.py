"""Judging what a connection's store can vouch for. This is where promise 6 is kept.

A channel is `complete` over a period only if no gap touches it: none that the cursor remembers,
and none that `Checks` finds now.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any

from msgspec.structs import astuple, replace

from connector import interface
from highwater.collect import freshness
from highwater.connection import Connection
from highwater.coverage import verdicts
from highwater.coverage.checks import Checks
from highwater.coverage.remedies import Remedies
from highwater.coverage.reports import (
    PARTLY_LISTED,
    ChannelReport,
    ChannelVerdict,
    CoverageReport,
    CoverageSummary,
    Gap,
    OpenGaps,
    every_gap,
)
from highwater.coverage.verdicts import SEVERITY, Verdict, worst
from highwater.dates import Period, spoken_exactly, spoken_span
from highwater.search.index.reader import Index, Tally
from highwater.search.names import Names
from highwater.wording import count, subject
from protocol.errors import quoted
from runner.store import Store
from runner.store.records import Extent, Window
from slackmodel import timestamps
from slackmodel.records import MESSAGE_STREAMS

# These say nothing about messages, so the gaps of channels do not bear on them.
_UNRELATED_STREAMS = ("workspace", "users", *interface.WEB_STREAMS)
_NO_MESSAGES = Tally(0, 0)
_FROZEN_STREAMS = ("stars", "reminders")


class Judge:
    """Make it before any record is read. A run in progress can then only add to the answer."""

    def __init__(
        self,
        store: Store,
        connection: Connection,
        streams: tuple[str, ...] = MESSAGE_STREAMS,
        *,
        by_index: bool = False,
        max_age: int | None = None,
    ) -> None:
        """`streams` are those of `messages` and its riders that the answer is made from.

        An answer that finds its messages `by_index` is judged by what the index has.
        `max_age` is in seconds, and counts in place of the one that the connection remembers.
        """
        self._store, self._connection, self._streams = store, connection, streams
        self._cursor, settings = connection.cursor(store), connection.settings(store)
        layout = connection.layout(settings, self._cursor)
        self._checks = Checks(store, connection, self._cursor, layout)
        self._remedies = Remedies(connection, self._cursor, layout, is_live=not settings.archive)
        self.max_age = max_age or settings.max_age
        self._extents: dict[tuple[str, Window], Extent] = {}
        self._gaps: dict[str, list[interface.Gap]] = {}
        self._other_gaps: list[Gap] = []
        self._is_about_workspace = False
        self._withheld = 0
        self.names = Names(store, connection.id, self._cursor, connection.visibility)
        self._tallies = Index(store, connection.id).tallies() if by_index else None

    def channels(self, given: Iterable[str] | None) -> list[str]:
        """The channels named, or else all but those that were always left out on purpose."""
        named = self.names.resolve_all(given or ())
        self._is_about_workspace = not named
        if named:
            return named
        states = self._cursor.ledger.channels.items()
        left_out = {channel for channel, state in states if state.left_out and not state.receipts}
        known = self.names.channels.keys() - left_out
        everything = known.union(self.names.with_messages, self._checks.uncollected)
        self._withheld = len(
            {*self.names.withheld, *filterfalse(self.names.is_visible, everything)}
        )
        return sorted(filter(self.names.is_visible, everything))

    def add(self, gap: interface.Gap) -> None:
        """A gap that only making the answer has brought to light."""
        if gap.channel:
            self._all_gaps(gap.channel).append(gap)
        else:
            self._other_gaps.append(self._explained(gap, "the search"))

    def disregard(self, channel: str, cause: interface.Cause) -> None:
        self._gaps[channel] = [gap for gap in self._all_gaps(channel) if gap.cause != cause]

    def depend_on(self, stream: str) -> None:
        """The answer needed a record that the stream lacks, so the stream's gaps are its gaps."""
        self._other_gaps += self._stream_gaps(self._stream_cursor(stream))

    def gaps(self, channel: str, period: Period) -> list[interface.Gap]:
        """Worst first."""
        return verdicts.within(period, self._all_gaps(channel))

    def report(self, channels: Sequence[str], period: Period) -> CoverageReport:
        rows = []
        for judged in self._judge_all(channels, period):
            extent = self._extent(judged.channel_id, period.window)
            ends = (key and key.partition(":")[2] for key in (extent.first_key, extent.last_key))
            fields: tuple[Any, ...] = (*astuple(judged), extent.count, *ends)
            rows.append(ChannelReport(*fields))
        gaps = self._workspace_gaps(period)
        since, until = _span(rows)
        return CoverageReport(
            _worst(rows, gaps), rows, self.warnings(), since, until, gaps, self._withheld
        )

    def summary(self, channels: Sequence[str], period: Period) -> CoverageSummary:
        return self._summary(self._judge_all(channels, period), self._workspace_gaps(period))

    def stream_summary(self, stream: str, channels: Sequence[str]) -> CoverageSummary:
        """For a stream that does not ride on `messages`."""
        cursor = self._stream_cursor(stream)
        gaps = self._stream_gaps(cursor)
        if stream not in _UNRELATED_STREAMS:
            return self._summary(self._judge_all(channels, Period()), gaps + self._workspace_gaps())
        as_of = timestamps.iso(min(cursor.as_of(), timestamps.now()))
        verdict: Verdict = gaps[0].verdict if gaps else "complete"
        message = gaps[0].message if gaps else f"{stream} is complete {spoken_span(None, as_of)}"
        return CoverageSummary(verdict, message, as_of, 0, [], self.warnings(), None, as_of, gaps)

    def open_gaps(self) -> OpenGaps:
        named = [channel for channel, state in self._cursor.ledger.channels.items() if state.causes]
        named = list(filter(self.names.is_visible, named))
        self._is_about_workspace = True
        return OpenGaps(self._judge_all(named, Period()), self.warnings(), self._workspace_gaps())

    def named_by_runs(self) -> list[Gap]:
        gaps = every_gap(self.open_gaps())
        for gap, reason, error in self._checks.failed_streams():
            told = self._explained(gap, gap.stream)
            message = f"{told.message} ({error})" if error else told.message
            gaps.append(replace(told, reason=reason, message=message))
        return list({gap.id: gap for gap in gaps if gap.cause in interface.NAMED_BY_RUNS}.values())

    @cached_property
    def newest_fetch(self) -> int:
        return self._cursor.newest_fetch()

    @property
    def has_failed_runs(self) -> bool:
        """Ones that nothing has made up for since. To be stopped by the owner is no failure."""
        return any(
            run.failure and run.failure.code != "cancelled" for run in self._checks.failed_runs
        )

    def why_no_channels(self) -> str:
        others = self._store.connections(interface.CONNECTOR_KEY)
        if others and self._connection.id not in others:
            return f"nothing has been collected yet but with --connection {', '.join(others[:10])}"
        return "nothing has been collected yet" if self._cursor.foreign else "no channel is known"

    def warnings(self) -> list[str]:
        """What concerns the whole connection, whichever channels are asked about."""
        found = self._checks.warnings()
        if self._cursor.ledger.partly_listed:
            found.append(PARTLY_LISTED)
        if looked_back_at := self._cursor.ledger.looked_back_at:
            found.append(
                "a first reply to an older message, an edit or a reaction made since "
                f"{spoken_exactly(looked_back_at)} may come only with the daily full lookback"
            )
        return found

    def _summary(self, judged: list[ChannelVerdict], gaps: list[Gap]) -> CoverageSummary:
        with_gaps = [channel for channel in judged if channel.gaps]
        verdict, (since, until) = _worst(judged, gaps), _span(judged)
        if first := next((gap for gap in gaps if gap.verdict == verdict), None):
            message = first.message
        elif with_gaps:
            more = count(len(with_gaps) - 1, "more channel is", "more channels are")
            others = f", and {more} not complete" if with_gaps[1:] else ""
            message = with_gaps[0].gaps[0].message + others
        elif judged:
            which = f"all {len(judged):,} channels are" if judged[1:] else f"{judged[0].subject} is"
            message = f"{which} complete {spoken_span(since, until)}"
        else:
            message = gaps[0].message if gaps else self.why_no_channels()
        as_of = min((channel.as_of for channel in judged if channel.as_of), default=None)
        return CoverageSummary(
            verdict,
            message,
            as_of,
            len(judged),
            with_gaps,
            self.warnings(),
            since,
            until,
            gaps,
            self._withheld,
        )

    def _stream_cursor(self, stream: str) -> interface.Cursor:
        return self._connection.stream_cursor(self._store, stream)

    def _stream_gaps(self, cursor: interface.Cursor) -> list[Gap]:
        found = [*cursor.stream_gaps(), *self._checks.of_stream(cursor)]
        if cursor.stream in _FROZEN_STREAMS:
            found.append(interface.Gap(None, "frozen", stream=cursor.stream))
        return [self._explained(gap, cursor.stream) for gap in verdicts.within(Period(), found)]

    def _workspace_gaps(self, period: Period = Period()) -> list[Gap]:  # noqa: B008 - it is frozen
        ledger, gaps = self._cursor.ledger, list(self._other_gaps)
        if self._checks.archive_is_unreadable:
            gaps.append(self._explained(interface.Gap(None, "unchecked"), "an archive"))
        if self._is_about_workspace and ledger.partly_listed:
            gaps.append(self._explained(interface.Gap(None, "partly_listed"), "the workspace"))
        if self._is_about_workspace and ledger.unlisted:
            named = "a folder" if self.names.is_limited else ", ".join(map(quoted, ledger.unlisted))
            folders = f"what an export has in {named}"
            faults = "" if self.names.is_limited else ". ".join(ledger.unlisted_faults)
            gap = interface.Gap(None, "folder_unlisted", size=len(ledger.unlisted), detail=faults)
            gaps.append(self._explained(gap, folders))
        too_old = freshness.gap(self.newest_fetch, self.max_age) if self.max_age else None
        if too_old and period.overlaps(too_old.since, too_old.until):
            gaps.append(self._explained(too_old, "the connection"))
        if self._withheld:
            how_many = count(self._withheld, "channel is", "channels are")
            gaps.append(self._explained(interface.Gap(None, "not_shown"), how_many))
        return gaps

    def _all_gaps(self, channel: str) -> list[interface.Gap]:
        if channel not in self._gaps:
            stored = self.tally(channel).documents
            created = self._created(channel)
            self._gaps[channel] = [
                *self._cursor.gaps(channel, created=created, is_stored=bool(stored)),
                *self._checks.of_channel(channel, stored, self._streams),
            ]
        return self._gaps[channel]

    def _extent(self, channel: str, window: Window) -> Extent:
        if channel not in self.names.with_messages:
            return Extent(0, None, None)
        if (channel, window) not in self._extents:
            extent = self._store.records.extent(self._connection.id, "messages", channel, window)
            self._extents[channel, window] = extent
        return self._extents[channel, window]

    def _judge_all(self, channels: Sequence[str], period: Period) -> list[ChannelVerdict]:
        """Worst first."""
        judged = [self._judge(channel, period) for channel in channels]
        return sorted(judged, key=lambda j: (-SEVERITY[j.verdict], j.name or "", j.channel_id))

    def _judge(self, channel: str, period: Period) -> ChannelVerdict:
        name, as_of = self.names.channel(channel), self.as_of(channel)
        gaps = [self._explained(gap, subject(channel, name)) for gap in self.gaps(channel, period)]
        since = period.since or self.beginning(channel)
        until = period.until if period.until < timestamps.END else as_of if as_of > since else 0
        return ChannelVerdict(
            channel_id=channel,
            name=name,
            verdict=gaps[0].verdict if gaps else "complete",
            as_of=timestamps.iso(as_of),
            gaps=gaps,
            fix=gaps[0].fix if gaps else None,
            since=timestamps.iso(since if since < period.until else 0),
            until=timestamps.iso(until),
        )

    def beginning(self, channel: str) -> int:
        """The day on which it was created, or of its first message if that is earlier."""
        began = self._created(channel) or self._first_message(channel)
        return began // timestamps.DAY * timestamps.DAY

    def _created(self, channel: str) -> int:
        """Zero if it is not known. History that was moved into a channel is older than it."""
        created = self.names.created(channel) * timestamps.SECOND
        first = self._first_message(channel) or timestamps.now()
        # Slack can stamp the creator's joining a moment before the channel.
        return min(created, first) if created <= first + 60 * timestamps.SECOND else 0

    def _first_message(self, channel: str) -> int:
        return self.tally(channel).first_sent

    def tally(self, channel: str) -> Tally:
        if self._tallies is not None:
            return self._tallies.get(channel, _NO_MESSAGES)
        extent = self._extent(channel, Window())
        first_ts = (extent.first_key or "").partition(":")[2]
        return Tally(extent.count, timestamps.parse(first_ts) or 0)

    def _explained(self, gap: interface.Gap, about: str) -> Gap:
        remedy = self._remedies.of(gap)
        return Gap(
            id=gap.id,
            stream=gap.stream,
            channel_id=gap.channel,
            cause=gap.cause,
            reason=gap.reason,
            verdict=verdicts.verdict_of(gap),
            message=f"{about} {verdicts.describe(gap, self.as_of(gap.channel or ''))}",
            since=timestamps.iso(gap.since) if gap.since > 1 else None,
            until=timestamps.iso(gap.until),
            remedy=remedy,
            fix=self._remedies.command(remedy),
            size=gap.size,
        )

    def as_of(self, channel: str) -> int:
        return self._cursor.state(channel).reach.history.as_of


def _worst(channels: Sequence[ChannelVerdict], gaps: Sequence[Gap]) -> Verdict:
    of_channels = worst((channel.verdict for channel in channels), "unknown")
    return worst([of_channels, *(gap.verdict for gap in gaps)], "unknown")


def _span(channels: Sequence[ChannelVerdict]) -> tuple[str | None, str | None]:
    """From the earliest beginning to the earliest end, since each has to hold for all."""
    since = min((channel.since for channel in channels if channel.since), default=None)
    return since, min((channel.until for channel in channels if channel.until), default=None)
