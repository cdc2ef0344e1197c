"""The time that an export covers, and how new it is. It records neither."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from connector.policy.evidence.survey import EASTMOST, WESTMOST
from connector.policy.windows import Window
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.spans import Span
from slackmodel.timestamps import DAY, END, SECOND

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# `Jan 1 2020` as Slack writes it, with whatever a download made of the spaces, or `2020-01-01`.
_DATE = lazy_pattern(
    rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]*[\W_]+(\d\d?)[\W_]+(\d{{4}})(?!\d)"
    r"|(?<!\d)(\d{4})-(\d\d)-(\d\d)(?!\d)"
)
NO_TIME = Span(0, 0)


class Clues(Struct, frozen=True):
    """What an export itself shows of its window."""

    # The times of its oldest and its newest message, if it has any.
    messages: Sequence[int]
    # Whether it has no message at all, not even in a channel that was passed over.
    is_empty: bool
    # When the first of its files was written.
    written: int
    # Whether a day file has a message from outside that day in UTC.
    has_other_days: bool
    # When it was made, if it says so.
    made: int | None = None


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
                    dates[1] + DAY if self.until is None else self.until,
                )
        return self

    def window(self, given: "Stated", clues: Clues, now: int) -> Window:
        """What the owner has not `given` is from the name."""
        first, last = min(clues.messages, default=END), max(clues.messages, default=-1)
        since = first if self.since is None else self.since
        until = last + 1 if self.until is None else self.until
        # No export holds time that has not come yet.
        span = Span(since, min(until, now))
        if since >= span.until:
            return Window.inferred(NO_TIME)
        since_named, until_named = self.since != given.since, self.until != given.until
        # Neither the dates of a ZIP's files nor the days of its name have a time zone.
        written = clues.made or clues.written
        is_cut = until_named and written < until + DAY and bool(clues.made or since - DAY < written)
        sure_since, sure_until = since, span.until
        if since_named and clues.has_other_days:
            sure_since = max(since, min(since + WESTMOST, first))
        if until_named and (is_cut or clues.has_other_days):
            last_day = min(until, written if is_cut else END) - DAY
            sure_until = min(span.until, max(last_day - EASTMOST, last + 1))
        if clues.made:
            sure_until = min(sure_until, max(clues.made, last + 1))
        # A name has the days that were asked for. Slack may have hidden all their messages.
        proves_nothing = clues.is_empty and (since_named or until_named)
        return Window(
            span,
            NO_TIME if proves_nothing else Span(sure_since, max(sure_since, sure_until)),
            since_stated=self.since is not None,
            until_stated=self.until is not None and until <= now,
            is_named=since_named and until_named,
            is_cut=is_cut,
        )


class Age:
    """How new an export's copies are.

    Only an export with a canvas records when it was made, and copying it changes its files' dates.
    But it was made after every time that it shows, and after the last day in its name began.
    """

    def __init__(self, now: int) -> None:
        self._now, self._latest = now, 0
        # None unless the export says so.
        self.made: int | None = None

    def was_made(self, time: int | None) -> None:
        if time and time < self._now:
            self.made = min(time, self.made or time)
            self.shows(time)

    def shows(self, *times: int | None) -> None:
        """A time that has not come yet proves nothing."""
        for time in times:
            if time and self._latest < time < self._now:
                self._latest = time

    def as_new_as(self, window: Window) -> int:
        """An end that the owner gives can be mistyped, and the store would keep the wrong copies
        after it is corrected. So it only breaks ties."""
        if self.made:
            return self._latest
        latest = max(self._latest, window.span.since, window.sure.until if window.is_named else 0)
        return latest + (window.span.until - latest) // SECOND


def _dates(name: str) -> list[int]:
    found = []
    for word, day, year, *numbers in _DATE.findall(name.lower()):
        parts = (year, _MONTHS.index(word) + 1, day) if word else numbers
        with suppress(ValueError):
            year, month, day = map(int, parts)
            found.append(timestamps.of(datetime(year, month, day, tzinfo=UTC)))
    return [time for time in found if 0 < time < END]
