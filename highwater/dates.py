"""The window that an owner asks about."""

import re
from datetime import date

from msgspec import Struct

from connector.interface import timestamps
from highwater.errors import InvalidRequest
from protocol import times
from protocol.errors import quoted
from runner.store.records import Window

END = timestamps.END
# An ISO date or instant as text, or a date or datetime. Without an offset it is in UTC.
When = str | date

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?")
_AMBIGUOUS = re.compile(r"\d{1,2}[-/. ]\d{1,2}([-/. ]\d{2,4})?([T ,].*)?")


class Period(Struct, frozen=True):
    """In microseconds. `since` is inclusive and `until` exclusive."""

    since: int = 0
    until: int = END

    def overlaps(self, since: int, until: int) -> bool:
        return since < self.until and self.since < until

    @property
    def window(self) -> Window:
        return Window(timestamps.iso(self.since) or "", timestamps.iso(self.until) or "~")


def period(since: When | None, until: When | None) -> Period:
    result = Period(_micros("since", since, 0), _micros("until", until, END))
    if result.since >= result.until:
        raise InvalidRequest(
            "`since` must come before `until`, which is exclusive. For one day, give the next "
            "day as `until`."
        )
    return result


def day(micros: int) -> date:
    return timestamps.moment(micros).date()


def spoken(micros: int) -> str:
    """`3 March 2026`."""
    return f"{day(micros).day} {day(micros):%B %Y}"


def spoken_exactly(micros: int) -> str:
    """`3 March 2026 09:30 UTC`, with seconds if it has any. Midnight is just the day."""
    clock = f"{timestamps.moment(micros):%H:%M:%S}".removesuffix(":00")
    return spoken(micros) if clock == "00:00" else f"{spoken(micros)} {clock} UTC"


def spoken_span(since: str | None, until: str | None) -> str:
    """`from 5 January 2026 to 9 March 2026 06:00 UTC`, for an answer's `since` and `until`."""
    start, end = (iso and spoken_exactly(timestamps.of(times.parse(iso))) for iso in (since, until))
    return f"from {start or 'the beginning'} to {end or 'now'}"


def _micros(name: str, when: When | None, default: int) -> int:
    if when is None:
        return default
    text = when if isinstance(when, str) else when.isoformat()
    spelled = text.strip().upper()
    fault = "is ambiguous: day and month could be swapped"
    if not _AMBIGUOUS.fullmatch(spelled):
        fault = "is not an ISO date"
    if _ISO.fullmatch(spelled):
        try:
            moment = times.parse(re.sub(r" (?=[Z+-])", "", spelled))
            return min(max(timestamps.of(moment), 0), END)
        except ValueError:
            fault = "is not a real date"
    raise InvalidRequest(
        f"`{name}` {quoted(text)} {fault}. Write YYYY-MM-DD, or an instant like "
        "2024-03-01T09:30:00Z."
    )
