"""Coverage month by month."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from msgspec import Struct

from highwater.coverage.judge import Judge
from highwater.coverage.reports import ChannelReport, CoverageReport
from highwater.dates import Period, day
from runner.store import Store
from slackmodel import timestamps

MAX_MONTHS = 36


class Cell(Struct, gc=False):
    messages: int
    has_gap: bool


class MapRow(Struct):
    channel: ChannelReport
    cells: list[Cell]


class CoverageMap(Struct):
    """A row has a cell for each month. The first takes in all earlier time, the last all later."""

    report: CoverageReport
    # Like `2024-03`. If no channel has a message there are none, and a row has one cell.
    months: list[str]
    # Every channel that is not complete, worst first, and then complete ones, busiest first.
    rows: list[MapRow]
    # Why there is no channel, if there is none.
    why_empty: str | None = None


def coverage_map(
    store: Store,
    connection: str,
    judge: Judge,
    channels: Sequence[str],
    period: Period,
    complete_rows: int | None,
    most_months: int,
) -> CoverageMap:
    report = judge.report(channels, period)
    with_gaps = [channel for channel in report.channels if channel.gaps]
    complete = sorted(report.channels[len(with_gaps) :], key=lambda channel: -channel.messages)
    shown = with_gaps + complete[:complete_rows]
    starts = _month_starts(shown, most_months)
    cells = [
        Period(*ends)
        for ends in pairwise([period.since, *map(timestamps.of, starts[1:]), period.until])
    ]
    edges = [cell.window.since for cell in cells] + [period.window.until]

    def row(channel: ChannelReport) -> MapRow:
        counts = store.records.counts(connection, "messages", channel.channel_id, edges)
        gaps = judge.gaps(channel.channel_id, period)
        has_gaps = (any(cell.overlaps(gap.since, gap.until) for gap in gaps) for cell in cells)
        return MapRow(channel, list(map(Cell, counts, has_gaps)))

    months = [f"{start:%Y-%m}" for start in starts]
    why_empty = None if channels else judge.why_no_channels()
    return CoverageMap(report, months, list(map(row, shown)), why_empty)


def _month_starts(channels: Sequence[ChannelReport], most: int) -> list[datetime]:
    times = [timestamps.parse(ts) for row in channels for ts in (row.first_ts, row.last_ts)]
    months = [day(time).year * 12 + day(time).month - 1 for time in times if time]
    if not months:
        return []
    first = max(min(months), max(months) - max(most, 1) + 1)
    return [datetime(n // 12, n % 12 + 1, 1, tzinfo=UTC) for n in range(first, max(months) + 1)]
