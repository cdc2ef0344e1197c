"""Dates as people write them. Those that programs write are read here, and others by dateparser."""

import calendar
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from difflib import get_close_matches

from highwater.dates.zones import days, local, months, zone
from highwater.errors import InvalidRequest
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.spans import Span
from slackmodel.timestamps import END

# A date as text, or a date or datetime. Without an offset it is in the current zone.
When = str | date
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_LONGEST = 60

_INSTANT = lazy_pattern(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(z|[+-]\d\d(:?\d\d)?)?")
_YEAR_FIRST = lazy_pattern(r"((?:19|2\d)\d\d)(?:([-/.])(\d\d?)(?:\2(\d\d?))?)?")
_YEAR_FIRST_OTHERWISE = lazy_pattern(
    r"((?:19|20)\d\d)(?:(\d\d)(\d\d)|年(?:(\d\d?)月(?:(\d\d?)日)?)?)"
)
_AGO = lazy_pattern(r"(\d{1,5}) ?([hdw])")
_UP_TO_NOW = lazy_pattern(r"(?:the )?(?:past|last(?= \d))( \d{1,4})? (hour|day|week|month|year)s?")
_LENGTH = lazy_pattern(r"([0-9]{1,9}) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_NAMES = "|".join(
    f"{name}|{name[:4]}|{name[:3]}" for name in (*MONTHS, *WEEKDAYS, "today", "yesterday")
)
# dateparser makes a date of almost anything, even of `a` or `10`. So it is given only what has
# one of the anchors, and no other words than these.
_ANCHOR = rf"{_NAMES}|tomorrow|now|(?:minute|hour|day|week|month|year)s?|q[1-4]"
_OTHER_WORD = r"\d+(?:st|nd|rd|th|[ap]m)?|of|the|at|last|past|this|ago|an?|[ap]m"
_WORDS = lazy_pattern(rf"(?:(?:{_ANCHOR}|{_OTHER_WORD})(?:[-/.,: ]+|\Z))+")
_HAS_ANCHOR = lazy_pattern(rf"\b(?:{_ANCHOR})\b|\d[-/. ]\d")
_CLOCK = lazy_pattern(r"\d\d?(:\d\d|[ap]m)", re.IGNORECASE)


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


def named(name: str, when: When) -> Span:
    """All the time that a date names: a year, a month, a week, a day or an instant.

    `name` is what the error calls it.
    """
    text = when if isinstance(when, str) else when.isoformat()
    spelled = _spelled(text)
    try:
        if len(readings := _readings(spelled)) == 1:
            return readings.pop()
        fault = "is ambiguous: day and month could be swapped" if readings else "is not a date"
    except (ValueError, OverflowError):
        fault = "is not a real date"
    hint = f" Did you mean {nearest}?" if (nearest := _nearest(spelled)) else ""
    raise InvalidRequest(
        f"`{name}` {quoted(text)} {fault}.{hint} Write YYYY-MM-DD, 9 June 2015, 2024-03, last "
        "month, 7d, or an instant like 2024-03-01T09:30:00Z."
    )


def length_of_date(words: Sequence[str]) -> int:
    """How many of the words, from the first on, belong to one date. It may not be a real one."""
    count = 1
    for word in words[1:6]:
        so_far, longer = (_spelled(" ".join(words[:end])) for end in (count, count + 1))
        is_whole = re.search(
            r"(?<!\d)\d{4}|day\b|ago\b|(week|month|year|day|hour)s?\Z|\A\d+[hdw]\Z", so_far
        )
        goes_on = _CLOCK.match(word) or word.lower() in ("ago", "am", "pm")
        if not _WORDS.fullmatch(longer) or (is_whole and not goes_on):
            break
        count += 1
    # It cannot end with a word like `the`, or with a number that is no day and no year.
    while count > 1 and re.fullmatch(
        r"of|the|at|last|past|this|an?|\d{3}|[4-9]\d|(?!19|20)\d{4,}", words[count - 1].lower()
    ):
        count -= 1
    return count


def seconds_in(name: str, length: str | timedelta) -> int:
    """Of a length of time like `90s`, `15m`, `1h30m`, `2d` or `1w`."""
    text = f"{length.total_seconds():.0f}s" if isinstance(length, timedelta) else length
    if re.fullmatch(f"(?: *{_LENGTH.pattern})+ *", text.lower()):
        seconds = sum(int(n) * _SECONDS[unit] for n, unit in _LENGTH.findall(text.lower()))
        if seconds:
            return seconds
    raise InvalidRequest(f"`{name}` {quoted(text)} is no length of time. Write 90s, 15m, 1h or 2d.")


def _spelled(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _readings(spelled: str) -> set[Span]:
    if _INSTANT.fullmatch(spelled):
        iso = re.sub(r" (?=[Z+-])", "", spelled.upper())
        return {_period(datetime.fromisoformat(iso), "time")}
    if ago := _AGO.fullmatch(spelled):
        then = timestamps.now() - int(ago[1]) * _SECONDS[ago[2]] * timestamps.SECOND
        return {Span(max(then, 0), max(then, 0) + 1)}
    if lately := _UP_TO_NOW.fullmatch(spelled):
        first_days = _readings(f"{int(lately[1] or 1)} {lately[2]}s ago")
        return {Span(first.since, timestamps.now()) for first in first_days}
    if numbers := _YEAR_FIRST_OTHERWISE.fullmatch(spelled):
        return _readings("-".join(filter(None, numbers.groups())))
    if numbers := _YEAR_FIRST.fullmatch(spelled):
        year, _, month, day = numbers.groups()
        first = datetime.combine(
            date(int(year), int(month or 1), int(day or 1)), datetime.min.time()
        )
        return {_period(first, "day" if day else "month" if month else "year")}
    if len(spelled) <= _LONGEST and _WORDS.fullmatch(spelled) and _HAS_ANCHOR.search(spelled):
        now = local(timestamps.now()).replace(tzinfo=None)
        return set(filter(None, (_parsed(spelled, order, now) for order in ("DMY", "MDY"))))
    return set()


def _parsed(spelled: str, order: str, now: datetime) -> Span | None:
    """A date without a year is the latest that has begun."""
    from dateparser.date import DateDataParser

    found = DateDataParser(
        languages=["en"],
        settings={
            "DATE_ORDER": "YMD" if re.match(r"\d{4}", spelled) else order,
            "PARSERS": ["relative-time", "absolute-time"],
            "PREFER_DATES_FROM": "past",
            "PREFER_DAY_OF_MONTH": "current" if spelled.endswith("ago") else "first",
            "RELATIVE_BASE": now,
            "RETURN_TIME_AS_PERIOD": True,
            "TIMEZONE": "UTC",
        },
    ).get_date_data(spelled)
    # `2 weeks ago` is a day, where `last week` is all of a week.
    is_day = spelled.endswith("ago") and found.period != "time"
    return found.date_obj and _period(found.date_obj, "day" if is_day else found.period)


def _period(moment: datetime, period: str) -> Span:
    """The year, quarter, month, week or day that it is in, or else the instant."""
    if length := {"year": 12, "quarter": 3, "month": 1}.get(period):
        return months(moment.year, moment.month - (moment.month - 1) % length, length)
    if length := {"week": 7, "day": 1}.get(period):
        return days(moment.date() - timedelta(moment.weekday() % length), length)
    start = timestamps.of(moment if moment.tzinfo else moment.replace(tzinfo=zone()))
    return Span(min(max(start, 0), END), min(max(start + 1, 0), END))


def _nearest(spelled: str) -> str | None:
    if (numbers := _YEAR_FIRST.fullmatch(spelled)) and numbers[3]:
        year, month = int(numbers[1]), min(max(int(numbers[3]), 1), 12)
        last = calendar.monthrange(year, month)[1]
        its_day = f"-{min(max(int(numbers[4]), 1), last):02d}" if numbers[4] else ""
        return f"{year}-{month:02d}{its_day}"
    return next(iter(get_close_matches(spelled, ["today", "yesterday", *MONTHS])), None)
