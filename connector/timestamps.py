"""Slack timestamps as whole microseconds, which compare as numbers and never round."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

SECOND = 1_000_000
# The largest integer that survives a JavaScript runtime, and a time in the year 2255.
END = 2**53 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TS = re.compile(r"([0-9]{1,10})(?:\.([0-9]{1,6}))?")
_SIXTY = [f"{n:02d}" for n in range(60)]
_PAST_THE_HOUR = [f"{minute}:{second}." for minute in _SIXTY for second in _SIXTY]


def parse(ts: str | None) -> int | None:
    """`1700000000.000100` in microseconds; None if it is no timestamp."""
    match = _TS.fullmatch(ts or "")
    if not match:
        return None
    micros = int(match[1] + (match[2] or "").ljust(6, "0"))
    return micros if micros < END else None


def text(micros: int) -> str:
    return f"{micros // SECOND}.{micros % SECOND:06d}"


def of(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def iso(micros: int) -> str | None:
    """Milliseconds are cut, not rounded. A zero or absurd time is None."""
    return iso_parts(micros // SECOND, f"{micros % SECOND:06d}"[:3]) if 0 < micros < END else None


def iso_epoch(seconds: int | None) -> str | None:
    return iso((seconds or 0) * SECOND)


def iso_parts(seconds: int, millis: str) -> str:
    """Table look-ups instead of datetime: this runs once for every message."""
    return f"{_hour(seconds // 3600)}{_PAST_THE_HOUR[seconds % 3600]}{millis}Z"


@lru_cache(maxsize=1 << 16)
def _hour(hours: int) -> str:
    return f"{date.fromordinal(_EPOCH.toordinal() + hours // 24)}T{_SIXTY[hours % 24]}:"
