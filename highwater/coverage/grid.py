"""Channels by months, a page of channels at a time, with a verdict for every month."""

from collections.abc import Iterator

from msgspec import Struct

from connector.interface import Gap
from highwater import dates
from highwater.coverage import listing, verdicts
from highwater.coverage.judge import Judge
from highwater.coverage.listing import ChannelInfo
from highwater.coverage.reports import CoverageSummary
from highwater.coverage.verdicts import SEVERITY, Verdict
from highwater.dates import END, Period, day, micros_of
from highwater.search.names import fold
from runner.store import Store
from slackmodel import timestamps

MAX_MONTHS = 240


class Month(Struct, gc=False):
    messages: int
    # None if the channel did not exist yet.
    verdict: Verdict | None
    # The id of its worst gap, and when that begins. Time after the last fetch has neither.
    gap_id: str | None = None
    gap_since: str | None = None


class GridRow(Struct):
    channel: ChannelInfo
    months: list[Month]


class CoverageGrid(Struct):
    # Like `2024-03`.
    months: list[str]
    # Worst first, and then busiest first.
    rows: list[GridRow]
    # How many rows all pages have.
    total: int
    # Whether there are messages before the first month, which a `since` would show.
    has_earlier: bool
    coverage: CoverageSummary


def grid(
    store: Store, connection: str, judge: Judge, period: Period, containing: str, page: range
) -> CoverageGrid:
    """`page` numbers the rows."""
    everything = judge.channels(None)
    coverage = judge.summary(everything, period)
    judged = {channel.channel_id: channel.verdict for channel in coverage.channels}

    def order(channel: str) -> tuple[int, int]:
        return -SEVERITY[judged.get(channel, "complete")], -judge.tally(channel).documents

    wanted = [c for c in everything if fold(containing) in fold(f"{judge.names.label(c)} {c}")]
    shown = sorted(wanted, key=order)[page.start : page.stop]
    counts = {c: store.records.monthly_counts(connection, "messages", c) for c in shown}
    beginnings = [time for channel in wanted if (time := judge.beginning(channel))]
    ends = [
        *(judge.as_of(c) - 1 for c in wanted if judge.as_of(c)),
        *(_period(max(c)).since for c in counts.values() if c),
    ]
    # These two hold for every channel.
    shared = [
        Gap(None, g.cause, micros_of(g.since) if g.since else 0)
        for g in coverage.gaps
        if g.cause in ("too_old", "unchecked")
    ]
    if period.until < END or any(gap.cause == "too_old" for gap in shared):
        ends.append(timestamps.now())
    first, last = (
        period.since or min(beginnings, default=0),
        min(period.until - 1, max(ends, default=0)),
    )
    names = list(_months(first or last, max(last, first))) if last or first else []
    spans = {name: _period(name) for name in names[-MAX_MONTHS:]}
    rows = [
        GridRow(
            listing.info(judge, channel, judged.get(channel, "complete")),
            list(_row(judge, channel, counts[channel], spans, shared)),
        )
        for channel in shown
    ]
    return CoverageGrid(list(spans), rows, len(wanted), len(names) > MAX_MONTHS, coverage)


def _row(
    judge: Judge, channel: str, counts: dict[str, int], spans: dict[str, Period], shared: list[Gap]
) -> Iterator[Month]:
    began, as_of = judge.beginning(channel), judge.as_of(channel)
    # With an end, a period also has the time after the last fetch as a gap.
    all_time = Period(until=END - 1)
    gaps = verdicts.within(all_time, [*shared, *judge.gaps(channel, all_time)])
    for name, span in spans.items():
        worst = next((gap for gap in gaps if _marks(gap, span, as_of)), None)
        if span.until <= began and name not in counts:
            yield Month(0, None)
        elif worst and worst.cause == "after_last_fetch":
            yield Month(counts.get(name, 0), "stale")
        elif worst:
            since = timestamps.iso(worst.since) if worst.since > 1 else None
            yield Month(counts.get(name, 0), verdicts.verdict_of(worst), worst.id, since)
        else:
            yield Month(counts.get(name, 0), "complete")


def _marks(gap: Gap, month: Period, as_of: int) -> bool:
    """The month that we are in is judged up to the channel's last fetch, like any open period."""
    is_only_unfinished = (
        gap.cause == "after_last_fetch" and month.since < as_of and timestamps.now() < month.until
    )
    return month.overlaps(gap.since, gap.until) and not is_only_unfinished


def _months(first: int, last: int) -> Iterator[str]:
    start, end = (day(time).year * 12 + day(time).month - 1 for time in (first, last))
    return (f"{number // 12:04d}-{number % 12 + 1:02d}" for number in range(start, end + 1))


def _period(month: str) -> Period:
    year, number = map(int, month.split("-"))
    return Period(*dates.months(year, number, 1))
