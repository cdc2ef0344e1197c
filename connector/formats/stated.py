"""An export's window: what the owner states, else the dates in its name, else its messages."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from connector import timestamps
from connector.policy.windows import Span, Window

Format = Literal["export", "dump", "chunks", "database"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# `Jan 1 2020` as Slack writes it, with whatever a download made of the spaces, or `2020-01-01`.
_DATE = re.compile(
    rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]*[\W_]+(\d\d?)[\W_]+(\d{{4}})(?!\d)"
    r"|(?<!\d)(\d{4})-(\d\d)-(\d\d)(?!\d)"
)


class Source(Struct):
    """What one input held. `since` and `until` are its window."""

    path: str
    format: Format
    messages: int
    since: str | None
    until: str | None


class Stated(Struct, frozen=True):
    """None for an end that is not stated."""

    since: int | None = None
    until: int | None = None

    def or_named(self, names: Iterable[str]) -> "Stated":
        """Fill in from the first name with two dates. The second is the last day that is in it."""
        for dates in map(_dates, names):
            if len(dates) == 2 and dates[0] <= dates[1]:
                return Stated(
                    dates[0] if self.since is None else self.since,
                    dates[1] + timestamps.DAY if self.until is None else self.until,
                )
        return self

    def window(self, messages: Iterable[int], now: int) -> Window | None:
        """None if it would be empty. No export holds time that has not come yet."""
        times = list(messages)
        since = min(times, default=timestamps.END) if self.since is None else self.since
        until = max(times, default=-1) + 1 if self.until is None else self.until
        span = Span(since, min(until, now))
        is_until_stated = self.until is not None and until <= now
        return Window(span, self.since is not None, is_until_stated) if since < span.until else None


def _dates(name: str) -> list[int]:
    found = []
    for word, day, year, *numbers in _DATE.findall(name.lower()):
        parts = (year, _MONTHS.index(word) + 1, day) if word else numbers
        with suppress(ValueError):
            year, month, day = map(int, parts)
            found.append(timestamps.of(datetime(year, month, day, tzinfo=UTC)))
    return [time for time in found if 0 < time < timestamps.END]
