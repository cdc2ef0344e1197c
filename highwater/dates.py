"""Dates as people write them, and as answers speak them."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches

from highwater.errors import InvalidRequest
from highwater.wording import count
from protocol import times
from protocol.errors import quoted
from slackmodel import timestamps
from slackmodel.spans import Span
from slackmodel.timestamps import END

# A date as text, or a date or datetime. Without an offset it is in UTC.
When = str | date

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?")
_AMBIGUOUS = re.compile(r"\d{1,2}[-/. ]\d{1,2}([-/. ]\d{2,4})?([T ,].*)?")
_YEAR_OR_MONTH = re.compile(r"((?:19|2\d)\d\d)(?:-(\d\d?))?")
_MONTH_BY_NAME = re.compile(r"([A-Z]{3,9})(?:[ -]?(\d{4}))?")
_AGO = re.compile(r"(\d{1,5}) ?([HDW])")
_UNITS = {"H": timestamps.HOUR, "D": timestamps.DAY, "W": 7 * timestamps.DAY}
_LENGTH = re.compile(r"([0-9]{1,9}) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DAYS_AGO = {"TODAY": 0, "YESTERDAY": 1}
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)


def between(since: When | None, until: When | None) -> Span:
    result = Span(
        0 if since is None else named("since", since).since,
        END if until is None else named("until", until).since,
    )
    if result.since >= result.until:
        raise InvalidRequest(
            "`since` must come before `until`, which is exclusive. For one day, give the next "
            "day as `until`."
        )
    return result


def day(micros: int) -> date:
    return timestamps.moment(micros).date()


def micros_of(iso: str) -> int:
    return timestamps.of(times.parse(iso))


def exactly(micros: int) -> str | None:
    """An instant with all its microseconds; None for an open end."""
    return f"{timestamps.moment(micros):%Y-%m-%dT%H:%M:%S.%f}Z" if 0 < micros < END else None


def spoken(micros: int) -> str:
    """`3 March 2026`."""
    return f"{day(micros).day} {day(micros):%B %Y}"


def spoken_exactly(micros: int) -> str:
    """`3 March 2026 09:30 UTC`, with seconds if it has any. Midnight is just the day."""
    clock = f"{timestamps.moment(micros):%H:%M:%S}".removesuffix(":00")
    return spoken(micros) if clock == "00:00" else f"{spoken(micros)} {clock} UTC"


def spoken_span(since: str | None, until: str | None) -> str:
    """`from 5 January 2026 to 9 March 2026 06:00 UTC`, for an answer's `since` and `until`."""
    start, end = (iso and spoken_exactly(micros_of(iso)) for iso in (since, until))
    return f"from {start or 'the beginning'} to {end or 'now'}"


def named(name: str, when: When) -> Span:
    """All the time that a date names: a year, a month, a day or an instant.

    `name` is what the error calls it.
    """
    text = when if isinstance(when, str) else when.isoformat()
    spelled = unicodedata.normalize("NFKC", text).strip().upper()
    try:
        if ends := _ends(spelled):
            return Span(*(min(max(end, 0), END) for end in ends))
        is_ambiguous = _AMBIGUOUS.fullmatch(spelled)
        fault = "is ambiguous: day and month could be swapped" if is_ambiguous else "is not a date"
    except (ValueError, OverflowError):
        fault = "is not a real date"
    hint = f" Did you mean {nearest}?" if (nearest := _nearest(spelled)) else ""
    raise InvalidRequest(
        f"`{name}` {quoted(text)} {fault}.{hint} Write YYYY-MM-DD, 2024-03, yesterday, 7d, or an "
        "instant like 2024-03-01T09:30:00Z."
    )


def seconds_in(name: str, length: str | timedelta) -> int:
    """Of a length of time like `90s`, `15m`, `1h30m`, `2d` or `1w`."""
    text = f"{length.total_seconds():.0f}s" if isinstance(length, timedelta) else length
    if re.fullmatch(f"(?: *{_LENGTH.pattern})+ *", text.lower()):
        seconds = sum(int(n) * _SECONDS[unit] for n, unit in _LENGTH.findall(text.lower()))
        if seconds:
            return seconds
    raise InvalidRequest(f"`{name}` {quoted(text)} is no length of time. Write 90s, 15m, 1h or 2d.")


def spoken_age(seconds: int) -> str:
    """In its largest unit, rounded down."""
    units = {"year": 365 * 86_400, "day": 86_400, "hour": 3_600, "minute": 60}
    unit = next(
        (unit for unit, size in units.items() if seconds >= 2 * size or seconds == size), "second"
    )
    return count(seconds // units.get(unit, 1), unit)


def month_number(word: str) -> int | None:
    """Of a month's English name, or of its first three letters or more."""
    numbers = (n for n, month in enumerate(MONTHS, 1) if month.startswith(word.lower()))
    return next(numbers, None) if len(word) >= 3 else None


def _ends(spelled: str) -> tuple[int, int] | None:
    now = timestamps.now()
    if iso := _ISO.fullmatch(spelled):
        start = micros_of(re.sub(r" (?=[Z+-])", "", spelled))
        return start, start + (1 if iso[1] else timestamps.DAY)
    if spelled in _DAYS_AGO:
        start = (now // timestamps.DAY - _DAYS_AGO[spelled]) * timestamps.DAY
        return start, start + timestamps.DAY
    if ago := _AGO.fullmatch(spelled):
        start = now - int(ago[1]) * _UNITS[ago[2]]
        return start, start + 1
    if numbers := _YEAR_OR_MONTH.fullmatch(spelled):
        return months(int(numbers[1]), int(numbers[2] or 1), 1 if numbers[2] else 12)
    if (by_name := _MONTH_BY_NAME.fullmatch(spelled)) and (month := month_number(by_name[1])):
        # Without a year it is the latest that has begun.
        return months(int(by_name[2] or day(now).year - (month > day(now).month)), month, 1)
    return None


def months(year: int, month: int, count: int) -> tuple[int, int]:
    """The start and the end of that many months."""
    start = datetime(year, month, 1, tzinfo=UTC)
    end = (start + timedelta(days=31 * count)).replace(day=1)
    return timestamps.of(start), timestamps.of(end)


def _nearest(spelled: str) -> str | None:
    if numbers := re.fullmatch(r"([12]\d{3})[-/.](\d\d?)(?:[-/.](\d\d?))?", spelled):
        year, month = int(numbers[1]), min(max(int(numbers[2]), 1), 12)
        last = day(months(year, month, 1)[1] - 1).day
        its_day = f"-{min(max(int(numbers[3]), 1), last):02d}" if numbers[3] else ""
        return f"{year}-{month:02d}{its_day}"
    return next(iter(get_close_matches(spelled.lower(), ["today", "yesterday", *MONTHS])), None)
