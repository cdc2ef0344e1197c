"""Coverage reports: the verdicts, joined with names, counts and mending commands."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from connector import timestamps
from connector.layout import Layout
from highwater.connection import Connection
from highwater.dates import Period, spoken
from highwater.directory import Directory, label
from highwater.terminal import count
from highwater.verdicts import SEVERITY, Doubt, Remedy, Verdict, doubts, worst
from runner.store import Store

OTHER_ARCHIVE = "OTHER_ARCHIVE"


class Gap(Struct):
    reason: str
    message: str
    since: str | None
    until: str | None


class Judged(Struct):
    channel_id: str
    name: str | None
    verdict: Verdict
    as_of: str | None
    gaps: list[Gap]
    fix: str | None

    @property
    def label(self) -> str:
        return label(self.channel_id, self.name)


class Counted(Judged):
    messages: int
    first_ts: str | None
    last_ts: str | None


class Report(Struct):
    verdict: Verdict
    channels: list[Counted]
    warnings: list[str]


class Summary(Struct):
    """What goes with an answer. `channels` lists those that are not complete."""

    verdict: Verdict
    message: str
    as_of: str | None
    channel_count: int
    channels: list[Judged]
    warnings: list[str]


class Coverage:
    def __init__(self, store: Store, connection: Connection) -> None:
        self.store, self.connection = store, connection
        # Read before any record, so that a run in progress can only add to what is vouched for.
        self.cursor = connection.cursor(store)
        self._live = not connection.source(store).archive
        home = self.cursor.archive_dir
        self._imported = Layout(Path(home)).imported_channels() if home else frozenset()
        entries = self.cursor.ledger.channels
        stored = store.records.resources(connection.id, "messages")
        self._stored = set(stored)
        self.directory = Directory(store, connection.id, [*self.cursor.observed, *entries, *stored])
        left_out = {c for c, entry in entries.items() if entry.excluded and not entry.receipts}
        self._usual = sorted((self.directory.channels.keys() - left_out).union(stored))

    def channels(self, given: Iterable[str] | None) -> list[str]:
        """The channels named, or else all but those that were left out on purpose."""
        return list(dict.fromkeys(map(self.directory.resolve, given or ()))) or self._usual

    def judge(self, channels: Sequence[str], period: Period) -> list[Judged]:
        """Worst first."""
        judged = [self._judge(channel, period) for channel in channels]
        return sorted(judged, key=lambda j: (-SEVERITY[j.verdict], j.name or "", j.channel_id))

    def report(self, channels: Sequence[str], period: Period) -> Report:
        rows = []
        for judged in self.judge(channels, period):
            extent = self.store.records.extent(
                self.connection.id, "messages", judged.channel_id, period.window
            )
            ends = (key and key.partition(":")[2] for key in (extent.first_key, extent.last_key))
            fields: tuple[Any, ...] = (*astuple(judged), extent.count, *ends)
            rows.append(Counted(*fields))
        return Report(worst((row.verdict for row in rows), "unknown"), rows, self.warnings())

    def summary(self, channels: Sequence[str], period: Period) -> Summary:
        judged = self.judge(channels, period)
        doubtful = [j for j in judged if j.verdict != "complete"]
        verdict = worst((j.verdict for j in judged), "unknown")
        as_of = min((self._as_of(c) for c in channels if self._as_of(c)), default=0)
        if doubtful:
            more = count(len(doubtful) - 1, "more channel is", "more channels are")
            others = f", and {more} not complete" if doubtful[1:] else ""
            message = doubtful[0].gaps[0].message + others
        elif judged:
            subject = f"all {len(judged):,} channels are" if judged[1:] else f"{judged[0].label} is"
            message = f"{subject} complete as of {spoken(as_of)}"
        else:
            message = (
                "nothing has been collected yet" if self.cursor.foreign else "no channel is known"
            )
        return Summary(
            verdict, message, timestamps.iso(as_of), len(judged), doubtful, self.warnings()
        )

    def warnings(self) -> list[str]:
        """What concerns the whole connection, and so is in no channel's verdict."""
        found = []
        for run in self.store.runs.latest(self.connection.id, 1):
            if run.failure:
                found.append(
                    f"the latest run failed; see `{self.connection.command('runs', run.run_id)}`"
                )
        if self.cursor.ledger.partly_listed:
            found.append(
                "slackdump was interrupted before it had listed the workspace, so whole channels "
                "may be absent; run `slackdump archive` again"
            )
        return found

    def doubts(self, channel: str, period: Period) -> list[Doubt]:
        listing = self.directory.channels.get(channel)
        created = ((listing and listing.created) or 0) * timestamps.SECOND
        found = doubts(self.cursor, channel, period, created)
        for doubt in found:
            is_forgotten = doubt.reason == "never_observed" and channel in self._stored
            if is_forgotten:
                doubt.text = "is in the store, but no run has vouched for it"
            # Collecting does nothing for a channel that the main archive lacks.
            lacking = channel in self._imported or (is_forgotten and not self.cursor.foreign)
            if lacking and doubt.remedy == "collect" and doubt.reason != "not_collected":
                doubt.remedy = "backfill"
        return found

    def fix(self, remedy: Remedy, channel: str) -> str:
        if remedy != "backfill":
            return self.connection.command("collect", *(["--full"] if remedy == "resend" else []))
        source = [] if self._live else ["--from", OTHER_ARCHIVE]
        return self.connection.command("backfill", channel, *source)

    def _as_of(self, channel: str) -> int:
        entry = self.cursor.ledger.channels.get(channel)
        return entry.history.as_of if entry else 0

    def _judge(self, channel: str, period: Period) -> Judged:
        found, name = self.doubts(channel, period), self.directory.name(channel)
        gaps = [
            Gap(
                doubt.reason,
                f"{label(channel, name)} {doubt.text}",
                timestamps.iso(doubt.since) if doubt.since > 1 else None,
                timestamps.iso(doubt.until),
            )
            for doubt in found
        ]
        verdict = found[0].verdict if found else "complete"
        fix = self.fix(found[0].remedy, channel) if found else None
        return Judged(channel, name, verdict, timestamps.iso(self._as_of(channel)), gaps, fix)
