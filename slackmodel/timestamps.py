"""Slack timestamps as whole microseconds, which compare as numbers and never round."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from protocol import times
from protocol.patterns import lazy_pattern

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
# The largest integer that survives a JavaScript runtime, and a time in the year 2255.
END = 2**53 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TS = lazy_pattern(r"([0-9]{1,10})(?:\.([0-9]{1,6}))?")
# As Slack writes them. These need no padding and no check of their size.
_USUAL = lazy_pattern(r"[1-8][0-9]{9}\.[0-9]{6}")
_SIXTY = [f"{n:02d}" for n in range(60)]


def parse(ts: str | None) -> int | None:
    """`1700000000.000100` in microseconds; None if it is no timestamp."""
    if ts and _USUAL.fullmatch(ts):
        return int(ts.replace(".", ""))
    match = _TS.fullmatch(ts or "")
    if not match:
        return None
    micros = int(match[1] + (match[2] or "").ljust(6, "0"))
    return micros if micros < END else None


def now() -> int:
    return time.time_ns() // 1000


def text(micros: int) -> str:
    return f"{micros // SECOND}.{micros % SECOND:06d}"


def of(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


@lru_cache(maxsize=1_024)
def iso(micros: int) -> str | None:
    """Milliseconds are cut, not rounded. A zero or absurd time is None."""
    return times.iso(moment(micros)) if 0 < micros < END else None


def iso_epoch(seconds: int | None) -> str | None:
    return iso((seconds or 0) * SECOND)


class _Hours(dict[int, str]):
    def __missing__(self, hour: int) -> str:
        self[hour] = prefix = moment(hour * HOUR).isoformat()[: len("2024-03-01T09:")]
        return prefix


# `iso` in two look-ups, for the one caller that runs for every message.
HOURS = _Hours()
PAST_THE_HOUR = [f"{minute}:{second}." for minute in _SIXTY for second in _SIXTY]
