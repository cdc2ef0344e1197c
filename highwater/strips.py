"""The month-by-month strip of a coverage table."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from connector import timestamps
from highwater.coverage import Counted, Coverage
from highwater.dates import Period, day

MAX_MONTHS = 36
LEGEND = "· quiet  ▁▃▅█ 1, 10, 100, 1,000+ messages  ? not vouched for"
_LEVELS = (0, 9, 99, 999)
_MARKS = "·▁▃▅█"


class Strips:
    """One cell a month. The first takes in everything earlier and the last everything later."""

    def __init__(self, coverage: Coverage, rows: Sequence[Counted], period: Period) -> None:
        self._coverage, self._period = coverage, period
        stamps = [timestamps.parse(ts) for row in rows for ts in (row.first_ts, row.last_ts)]
        months = [day(at).year * 12 + day(at).month - 1 for at in stamps if at]
        last = max(months, default=0)
        first = max(min(months, default=0), last - MAX_MONTHS + 1)
        starts = [_start(month) for month in range(first, last + 1)] if months else []
        self.heading = " to ".join(dict.fromkeys(f"{s:%Y-%m}" for s in starts[:1] + starts[-1:]))
        self._edges = [period.since, *map(timestamps.of, starts[1:]), period.until]

    def of(self, channel: str) -> str:
        coverage, cells = self._coverage, [Period(*pair) for pair in pairwise(self._edges)]
        edges = [cell.window.since for cell in cells] + [self._period.window.until]
        counts = coverage.store.records.counts(coverage.connection.id, "messages", channel, edges)
        doubts = coverage.doubts(channel, self._period)
        return "".join(
            "?"
            if any(cell.overlaps(doubt.since, doubt.until) for doubt in doubts)
            else _MARKS[bisect_left(_LEVELS, count)]
            for cell, count in zip(cells, counts, strict=True)
        )


def _start(month: int) -> datetime:
    return datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC)
