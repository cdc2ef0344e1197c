"""How much of a channel's history has been fetched, worked out from its fetches.

Applying a fetch twice changes nothing, so an archive that was cleaned up can be read again
on top of what is remembered, even though the evidence for it may be gone.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from connector.policy.receipts import Number
from slackmodel.timestamps import END

MAX_HOLES = 16


class Hole(Struct, frozen=True, array_like=True, order=True):
    """Messages may be missing strictly between `since` and `until`."""

    since: Number
    until: Number
    # When the fetch that left the hole was made.
    opened: Number = 0

    def without(self, since: int, until: int) -> Iterator["Hole"]:
        if since >= until:
            yield self
            return
        if self.since < since:
            yield replace(self, until=min(self.until, since))
        if until < self.until:
            yield replace(self, since=max(self.since, until))


class Fetch(Struct, frozen=True, gc=False):
    """One session's history pages of one channel."""

    # `bounded` set out to reach `since`. `resumed` set out for a time that is not stored.
    # `merge` was copied from elsewhere, and its last page proves nothing. An `export` that
    # slackdump converted is no part of the history: it is a window (see `windows`).
    kind: Literal["bounded", "resumed", "export", "merge"]
    since: int
    until: int
    # The upper bound that slackdump was given, or END.
    asked_to: int
    # Zero if it is not known.
    fetched: int
    # None if the pages are empty.
    oldest: int | None
    newest: int | None
    # `erased`: the last page is gone, as `slackdump tools dedupe` leaves it.
    ending: Literal["final", "interrupted", "erased"]
    # A time that a resume is known to have gone back to.
    resumed_from: int = END
    # False if the channel may have been given time bounds that slackdump did not record.
    bounds_known: bool = True

    def reach(self) -> int:
        """How far back this fetch is known to have got."""
        oldest = self.until if self.oldest is None else self.oldest
        proven = self.kind == "bounded" and self.ending == "final"
        return min(self.since if proven else self.resumed_from, oldest)


class History(Struct, frozen=True, array_like=True, gc=False):
    """Everything from `since` to `as_of` was fetched, except the holes."""

    since: Number = END
    as_of: Number = 0
    newest: Number = 0
    fetched: Number = 0
    asked_to: Number = 0
    holes: tuple[Hole, ...] = ()
    # Time covered only by a fetch with unknown bounds. It may be whole, but nothing proves it.
    unproven: tuple[Hole, ...] = ()

    @property
    def known(self) -> bool:
        return self.since < END

    def after(self, fetch: Fetch) -> "History":
        since = self.since if self.known and fetch.kind in ("resumed", "merge") else fetch.since
        holes = [piece for hole in self.holes for piece in _left_open_by(hole, fetch)]
        if fetch.ending == "interrupted":
            hole = Hole(since, fetch.oldest or fetch.until, fetch.fetched)
            holes += hole.without(self.since, self.newest)
        if self.known and since > self.as_of:
            holes.append(Hole(self.as_of, since, fetch.fetched))
        if self.known and fetch.kind == "bounded" and fetch.until < self.since:
            holes.append(Hole(fetch.until, self.since, fetch.fetched))
        return History(
            min(self.since, since),
            max(self.as_of, fetch.until),
            max(self.newest, fetch.newest or 0),
            max(self.fetched, fetch.fetched),
            max(self.asked_to, fetch.asked_to),
            joined(holes) if holes else (),
            self._unproven_after(fetch, since) if self.unproven or not fetch.bounds_known else (),
        )

    def with_unknown_bounds_of(self, fetches: Sequence[Fetch]) -> "History":
        """Correct a history from 0.1.0, which trusted unknown bounds. Give every fetch."""
        if all(fetch.bounds_known for fetch in fetches):
            return self
        afresh = reduce(History.after, fetches, History())
        return replace(self, as_of=afresh.as_of, unproven=afresh.unproven)

    def before(self, now: int) -> "History":
        """Undo times in the future, from a wrong clock. The newest message's time replaces them."""
        if max(self.as_of, self.fetched) <= now:
            return self
        proven = min(self.newest, now)
        holes = tuple(replace(hole, opened=min(hole.opened, proven)) for hole in self.holes)
        as_of = self.as_of if self.as_of <= now else proven
        return replace(self, as_of=as_of, fetched=proven, holes=holes)

    def _unproven_after(self, fetch: Fetch, since: int) -> tuple[Hole, ...]:
        spans = list(self.unproven)
        if not fetch.bounds_known:
            spans += [*self.holes, *Hole(since, fetch.until).without(self.since, self.as_of)]
            fetch = replace(fetch, kind="resumed")  # which proves nothing below its oldest message
        return joined(piece for span in spans for piece in _left_open_by(span, fetch))


def joined(holes: Iterable[Hole]) -> tuple[Hole, ...]:
    """Overlapping holes as one. At most MAX_HOLES are kept: further ones merge into the last."""
    result: list[Hole] = []
    for hole in sorted(hole for hole in holes if hole.since < hole.until):
        if result and (hole.since < result[-1].until or len(result) == MAX_HOLES):
            last = result.pop()
            hole = Hole(last.since, max(last.until, hole.until), max(last.opened, hole.opened))
        result.append(hole)
    return tuple(result)


def _left_open_by(hole: Hole, fetch: Fetch) -> Iterator[Hole]:
    # A fetch from before the hole was left vouches for nothing past its own newest message.
    until = fetch.until if fetch.fetched > hole.opened else fetch.newest or 0
    return hole.without(fetch.reach(), until)
