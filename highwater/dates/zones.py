"""The time zone in which dates are read and shown, and the days and months that it makes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from highwater.errors import InvalidRequest
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.spans import Span
from slackmodel.timestamps import END

_OFFSET = lazy_pattern(r"(?:utc|gmt)?_?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?")
_zone: ContextVar[tzinfo] = ContextVar("zone", default=UTC)


@contextmanager
def in_zone(wanted: tzinfo) -> Iterator[None]:
    """For this thread or task. Outside of it, the zone is UTC."""
    token = _zone.set(wanted)
    try:
        yield
    finally:
        _zone.reset(token)


def zone() -> tzinfo:
    return _zone.get()


def zone_name() -> str:
    return str(zone()).replace("Etc/UTC", "UTC")


def zone_named(given: str | tzinfo) -> tzinfo:
    """By a name like `Europe/Berlin`, its city, or an offset like `+05:30`, in any letter case."""
    if isinstance(given, tzinfo):
        return given
    name = "_".join(given.lower().split())
    if name in ("utc", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-length if offset[1] == "-" else length)
    if name in _zones():
        return ZoneInfo(_zones()[name])
    near = [_zones()[known] for known in get_close_matches(name, _zones(), n=1, cutoff=0.75)]
    raise InvalidRequest(
        f"There is no time zone {quoted(given)}. "
        + (f"Did you mean {near[0]}?" if near else "Write one like America/Los_Angeles or +05:30.")
    )


def system_zone() -> tzinfo:
    """One that TZ gives as a rule, like `JST-9`, has no name, and counts by its offset today."""
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (KeyError, ValueError):
        return datetime.now().astimezone().tzinfo or UTC


def local(micros: int) -> datetime:
    return timestamps.moment(micros).astimezone(zone())


def day(micros: int) -> date:
    return local(micros).date()


def midnight(micros: int) -> int:
    """The start of its day."""
    return days(day(micros), 1).since


def days(first: date, count: int) -> Span:
    """A day has 23 or 25 hours when the clocks change."""
    ends = (datetime.combine(its, time(), zone()) for its in (first, first + timedelta(count)))
    return Span(*(min(max(timestamps.of(end), 0), END) for end in ends))


def months(year: int, month: int, count: int) -> Span:
    first = date(year, month, 1)
    return days(first, ((first + timedelta(31 * count)).replace(day=1) - first).days)


@cache
def _zones() -> dict[str, str]:
    """By name and by city, in lower case."""
    names = sorted(available_timezones() - {"localtime"}, reverse=True)
    cities = {name.rpartition("/")[2].lower(): name for name in names}
    return cities | {name.lower(): name for name in names}
