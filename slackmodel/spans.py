"""Spans of time, in microseconds."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from slackmodel.timestamps import END

Time = Annotated[int, Meta(ge=0, le=END)]


class Span(Struct, frozen=True, array_like=True, order=True, gc=False):
    """From `since`, inclusive, to `until`, exclusive. Zero and END are open ends."""

    since: Time = 0
    until: Time = END

    def overlaps(self, other: "Span") -> bool:
        return other.since < self.until and self.since < other.until


Spans = tuple[Span, ...]
ALL_TIME = Span()


def union(spans: Iterable[Span]) -> Spans:
    result: list[Span] = []
    for span in sorted(span for span in spans if span.since < span.until):
        if result and span.since <= result[-1].until:
            result[-1] = Span(result[-1].since, max(result[-1].until, span.until))
        else:
            result.append(span)
    return tuple(result)


def subtract(spans: Iterable[Span], others: Iterable[Span]) -> Spans:
    cuts, rest = union(others), []
    for span in union(spans):
        since = span.since
        for cut in cuts:
            if cut.since < span.until and cut.until > since:
                rest.append(Span(since, cut.since))
                since = cut.until
        rest.append(Span(since, span.until))
    return union(rest)


def intersect(spans: Iterable[Span], others: Iterable[Span]) -> Spans:
    return subtract(spans, subtract([ALL_TIME], others))
