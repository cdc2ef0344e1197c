"""Time before a source's first message, which Slack's retention may have hidden from it.

Slack gives no sign that it has left old messages out. All that shows is a workspace that says
nothing for a long time, and from then on is never quiet for nearly as long.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from slackmodel.spans import Span, Spans, intersect, subtract, union
from slackmodel.timestamps import DAY

# How far back Slack's free plan shows. A workspace's pace is measured over as many days.
FREE_PLAN = 90 * DAY
LONGER_THAN_A_HOLIDAY = 21 * DAY
_UNLIKELY = 0.001


class Pace(Struct, frozen=True):
    """How a source's messages begin, in all of its channels together."""

    # When the oldest of its channels was created.
    created: int
    first: int
    # The first message of each day that has any, for FREE_PLAN from `first` on.
    days: Sequence[int]
    # When it was fetched or exported; zero if that is not known.
    made: int
    is_whole_workspace: bool


class View(Struct, frozen=True):
    """What one source shows of a channel."""

    spans: Spans
    # The source's first message, in any channel.
    first: int
    # The part of `spans` that lies in a silence.
    hidden: Spans = ()


def silence(span: Span, pace: Pace) -> Spans:
    """The start of the source's `span`, if it is too quiet to be believed."""
    since, first = max(span.since, pace.created), min(pace.first, span.until)
    length, end = first - since, min(span.until, first + FREE_PLAN)
    if length <= 0:
        return ()
    days = [day for day in pace.days if day < end]
    longest_pause = max(b - a for a, b in pairwise([first, *days, end]))
    # The chance that days with messages would all come this late, if any day were as likely.
    chance = ((end - first) / (end - since)) ** len(days)
    age = (pace.made or span.until) - first
    signs = (
        length >= max(LONGER_THAN_A_HOLIDAY, 2 * longest_pause) and chance < _UNLIKELY,
        # The messages begin just where the free plan would cut them off.
        bool(pace.made) and abs(age - FREE_PLAN) <= 3 * DAY and length > longest_pause + DAY,
        # Too few messages for a pace, but none is older than the free plan allows.
        pace.is_whole_workspace
        and length >= FREE_PLAN
        and span.until - first <= FREE_PLAN + 3 * DAY,
    )
    return (Span(since, first),) if any(signs) else ()


def still_hidden(views: Sequence[View]) -> Spans:
    """The silences, less the time that other sources have."""
    silences = {span for view in views for span in view.hidden}
    return union(
        rest
        for span in silences
        for rest in subtract([span], [shown for view in views for shown in _shown(view, span)])
    )


def _shown(view: View, hidden: Span) -> Spans:
    """A source that has nothing much older may be cut off too. It counts from its first message."""
    margin = min(FREE_PLAN, (hidden.until - hidden.since) // 2)
    spans = subtract(view.spans, view.hidden)
    return spans if view.first < hidden.until - margin else intersect(spans, [Span(view.first)])
