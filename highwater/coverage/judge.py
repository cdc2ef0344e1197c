"""Judging a connection's channels: the cursor's gaps, joined with names, counts and remedies."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import astuple

from connector import interface
from connector.interface import timestamps
from highwater.connection import Connection
from highwater.coverage import remedies, verdicts
from highwater.coverage.remedies import Remedy
from highwater.coverage.reports import (
    ChannelReport,
    ChannelVerdict,
    CoverageReport,
    CoverageSummary,
    Gap,
    OpenGaps,
)
from highwater.coverage.verdicts import SEVERITY, worst
from highwater.dates import Period, spoken
from highwater.search.names import Names
from highwater.wording import count, label
from runner.store import Store


class Judge:
    """Make it before any record is read. A run in progress can then only add to the answer."""

    def __init__(self, store: Store, connection: Connection) -> None:
        self._store, self._connection = store, connection
        self._cursor = connection.cursor(store)
        self.names = Names(store, connection.id, self._cursor)
        self._is_live = not connection.settings(store).archive
        archive = self._cursor.archive_dir
        self._imported = interface.Layout(Path(archive)).imported_channels() if archive else ()

    def channels(self, given: Iterable[str] | None) -> list[str]:
        """The channels named, or else all but those that were always left out on purpose."""
        if named := self.names.resolve_all(given or ()):
            return named
        states = self._cursor.ledger.channels.items()
        left_out = {channel for channel, state in states if state.left_out and not state.receipts}
        return sorted((self.names.channels.keys() - left_out) | self.names.with_messages)

    def gaps(self, channel: str, period: Period) -> list[interface.Gap]:
        """Worst first."""
        created = self.names.created(channel) * timestamps.SECOND
        is_stored = channel in self.names.with_messages
        return verdicts.within(
            period, self._cursor.gaps(channel, created=created, is_stored=is_stored)
        )

    def report(self, channels: Sequence[str], period: Period) -> CoverageReport:
        rows = []
        for judged in self._judge_all(channels, period):
            extent = self._store.records.extent(
                self._connection.id, "messages", judged.channel_id, period.window
            )
            ends = (key and key.partition(":")[2] for key in (extent.first_key, extent.last_key))
            fields: tuple[Any, ...] = (*astuple(judged), extent.count, *ends)
            rows.append(ChannelReport(*fields))
        return CoverageReport(
            worst((row.verdict for row in rows), "unknown"), rows, self.warnings()
        )

    def summary(self, channels: Sequence[str], period: Period) -> CoverageSummary:
        judged = self._judge_all(channels, period)
        with_gaps = [channel for channel in judged if channel.gaps]
        as_of = min(filter(None, map(self._as_of, channels)), default=0)
        if with_gaps:
            more = count(len(with_gaps) - 1, "more channel is", "more channels are")
            others = f", and {more} not complete" if with_gaps[1:] else ""
            message = with_gaps[0].gaps[0].message + others
        elif judged:
            subject = f"all {len(judged):,} channels are" if judged[1:] else f"{judged[0].label} is"
            message = f"{subject} complete as of {spoken(as_of)}"
        else:
            message = self.why_no_channels()
        verdict = worst((channel.verdict for channel in judged), "unknown")
        return CoverageSummary(
            verdict, message, timestamps.iso(as_of), len(judged), with_gaps, self.warnings()
        )

    def stream_summary(self, stream: str, channels: Sequence[str]) -> CoverageSummary:
        summary = self.summary(channels, Period())
        owner = "messages" if stream in interface.MESSAGE_STREAMS else stream
        json = self._store.state(self._connection.id).get(owner)
        if json is None:
            summary.verdict, summary.message = "unknown", f"{stream} has never been collected"
        elif owner != "messages" and (
            code := interface.Cursor(stream, json.encode()).ledger.not_offered
        ):
            summary.verdict = "unknown"
            summary.message = f"Slack does not offer {stream} to this plan or token ({code})"
        return summary

    def open_gaps(self) -> OpenGaps:
        named = [channel for channel, state in self._cursor.ledger.channels.items() if state.causes]
        return OpenGaps(self._judge_all(named, Period()), self.warnings())

    def why_no_channels(self) -> str:
        return "nothing has been collected yet" if self._cursor.foreign else "no channel is known"

    def warnings(self) -> list[str]:
        """What concerns the whole connection, and so is in no channel's verdict."""
        found = [
            f"the latest run failed; see `{self._connection.command('runs', run.run_id)}`"
            for run in self._store.runs.latest(self._connection.id, 1)
            if run.failure
        ]
        if self._cursor.ledger.partly_listed:
            found.append(
                "slackdump was interrupted before it had listed the workspace, so whole channels "
                "may be absent; run `slackdump archive` again"
            )
        return found

    def _judge_all(self, channels: Sequence[str], period: Period) -> list[ChannelVerdict]:
        """Worst first."""
        judged = [self._judge(channel, period) for channel in channels]
        return sorted(judged, key=lambda j: (-SEVERITY[j.verdict], j.name or "", j.channel_id))

    def _judge(self, channel: str, period: Period) -> ChannelVerdict:
        found, name = self.gaps(channel, period), self.names.channel(channel)
        gaps = [self._explained(gap, name) for gap in found]
        verdict = verdicts.verdict_of(found[0]) if found else "complete"
        fix = remedies.command(gaps[0].remedy, self._connection) if gaps else None
        return ChannelVerdict(
            channel, name, verdict, timestamps.iso(self._as_of(channel)), gaps, fix
        )

    def _explained(self, gap: interface.Gap, name: str | None) -> Gap:
        words = verdicts.describe(gap, self._as_of(gap.channel))
        return Gap(
            id=gap.id,
            stream=gap.stream,
            channel_id=gap.channel,
            cause=gap.cause,
            reason=gap.reason,
            message=f"{label(gap.channel, name)} {words}",
            since=timestamps.iso(gap.since) if gap.since > 1 else None,
            until=timestamps.iso(gap.until),
            remedy=self._remedy(gap),
        )

    def _remedy(self, gap: interface.Gap) -> Remedy:
        # Collecting does nothing for a channel that the main archive lacks.
        is_lacking = gap.cause != "not_collected" and (
            gap.channel in self._imported
            or (gap.cause == "not_vouched_for" and not self._cursor.foreign)
        )
        if gap.action == "backfill" or (gap.action == "collect" and is_lacking):
            return Remedy("backfill", gap.channel, needs_archive=not self._is_live)
        return Remedy(gap.action)

    def _as_of(self, channel: str) -> int:
        return self._cursor.state(channel).history.as_of
