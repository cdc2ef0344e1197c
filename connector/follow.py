"""Deciding what to send: the difference between the archives and the receipts.

While the marks of the newest receipt hold, only rows above them are read. Otherwise the
channel is read whole, and each receipt whose marks broke must prove itself by its digest.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import countOf
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from connector.copies import ARCHIVE, CHUNK, Item, Limits
from connector.receipts import (
    MAX_RECEIPTS,
    WHOLE,
    Basis,
    Mark,
    Receipt,
    Receipts,
    Slice,
    digest,
    encode,
    register,
)
from connector.records import Change, Data
from connector.timestamps import END


class Feed(Protocol):
    """One channel's messages, or one entity stream, as batches of items in key order."""

    counted: type[Data]
    streams: tuple[str, ...]

    def everything(self) -> Iterator[list[Item]]: ...

    def changes(self, limits: Limits) -> Iterator[list[Item]] | None:
        """At least the items with a copy above `limits`; None if only a whole read will do."""

    def moved(self, limits: Limits) -> bool: ...


class Sink(Protocol):
    def __call__(self, changes: Sequence[Change], encoded: list[bytes] | None = None) -> None: ...


class _Tally:
    """The count, digest and newest timestamp of the items of a slice."""

    def __init__(self, feed: Feed, part: Slice, start: Receipt | None = None) -> None:
        self._counted = feed.counted
        self._streams = None if len(part.shapes) == len(feed.streams) else part.shapes
        start = start or Receipt("")
        self.count, self.digest, self.newest = start.count, start.digest or 0, start.newest

    def add(self, items: list[Item]) -> tuple[list[Data], list[bytes]]:
        last = next((item.at for item in reversed(items) if item.records), 0)
        self.newest = max(self.newest, last)
        return self.shift([record for item in items for record in item.records], +1)

    def shift(self, records: list[Data], sign: int) -> tuple[list[Data], list[bytes]]:
        if self._streams is not None:
            records = [record for record in records if record.stream in self._streams]
        encoded = list(map(encode, records))
        self.count += sign * countOf(map(type, records), self._counted)
        self.digest = (self.digest + sign * digest(encoded)) & END
        return records, encoded


class _Claim(Struct):
    """A receipt after checking: the store holds `part` as it was at `limits`."""

    part: Slice
    limits: Limits
    streams: frozenset[str]
    trusted: int


class Follower:
    """Sends what one run owes, feed by feed, and writes the receipts for it."""

    def __init__(
        self,
        now: Basis,
        bases: dict[str, Basis],
        holds: Callable[[str, Mark], bool],
        send: Sink,
        *,
        resend: bool,
    ) -> None:
        self.wanted = now.slice
        self._bases, self._holds, self._send, self._resend = bases, holds, send, resend
        self._unscoped = replace(now.slice, within=None)
        self.basis = register(bases, now)
        self._unscoped_basis = register(bases, replace(now, slice=self._unscoped))
        self._limits: dict[str, Limits | None] = {}
        self._sent = False
        self._trusted = 0

    def follow(self, feed: Feed, receipts: Receipts) -> Receipts:
        """Receipts go newest first: for any record, the first that covers it is the truth."""
        self._sent, self._trusted = False, 0
        resumed = self._resume(feed, receipts[0]) if receipts else None
        receipt = resumed or self._scan(feed, receipts)
        # A cut-down record replaces a whole one in the store, which voids what was said of it.
        if self._sent and any(shape != WHOLE for shape in self.wanted.shapes.values()):
            return (receipt,)
        part = self._bases[receipt.basis].slice
        older = [r for r in receipts if not part.includes(self._bases[r.basis].slice)]
        return (receipt, *older)[:MAX_RECEIPTS]

    def limits(self, basis: str) -> Limits | None:
        """The chunk ids of a basis, if all its marks still hold."""
        if basis not in self._limits:
            marks = self._bases[basis].marks
            self._limits[basis] = None
            if marks is not None and all(self._holds(*pair) for pair in marks.items()):
                self._limits[basis] = {name: mark.chunk for name, mark in marks.items()}
        return self._limits[basis]

    def _resume(self, feed: Feed, last: Receipt) -> Receipt | None:
        part = self._bases[last.basis].slice
        # Unreadable rows are tried again on every run: they may have been mended in place.
        if self._resend or last.unreadable or last.digest is None:
            return None
        if part not in (self.wanted, self._unscoped) or (limits := self.limits(last.basis)) is None:
            return None
        if not feed.moved(limits):
            return replace(last, basis=self.basis if part.within else self._unscoped_basis)
        if self.wanted.within or (batches := feed.changes(limits)) is None:
            return None
        tally, unreadable = _Tally(feed, part, last), 0
        for batch in batches:
            unreadable += sum(item.unreadable for item in batch)
            items = _in_window(batch, part)
            tally.shift([record for item in items for record in item.held(limits)], -1)
            tally.add(items)
            self._deliver([c for i in items for c in i.owed(limits) if c.stream in part.shapes])
        count = max(tally.count, 0)
        return Receipt(self.basis, count, tally.digest, tally.newest, unreadable, last.trusted)

    def _scan(self, feed: Feed, receipts: Receipts) -> Receipt:
        within = self.wanted.within
        claims = [] if self._resend and not within else self._claims(feed, receipts)
        inside, outside = _Tally(feed, self.wanted), _Tally(feed, self.wanted)
        unreadable, left_out = 0, False
        for batch in feed.everything():
            unreadable += sum([item.unreadable for item in batch])
            items = _in_window(batch, self.wanted)
            if within:
                others = [item for item in items if not _in_archive(item, within)]
                items = [item for item in items if _in_archive(item, within)]
                outside.add(others)
                left_out = left_out or any(self._owed(item, claims, feed) for item in others)
            records, encoded = inside.add(items)
            if claims and not self._resend:
                self._deliver([c for item in items for c in self._owed(item, claims, feed)])
                continue
            self._deliver(records, encoded)
            gone = (c for item in items if item.versions for c in item.owed({}))
            wanted = self.wanted.shapes
            self._deliver([c for c in gone if not isinstance(c, Data) and c.stream in wanted])
        if left_out:
            basis, outside = self.basis, _Tally(feed, self.wanted)
        else:
            basis = self._unscoped_basis
        count, total = inside.count + outside.count, (inside.digest + outside.digest) & END
        newest = max(inside.newest, outside.newest)
        return Receipt(basis, count, total, newest, unreadable, self._trusted)

    def _claims(self, feed: Feed, receipts: Receipts) -> list[_Claim]:
        claims = []
        for receipt in receipts:
            part = self._bases[receipt.basis].slice
            streams = frozenset(
                s for s, shape in self.wanted.shapes.items() if part.serves(s, shape)
            )
            if not streams:
                continue
            limits = self.limits(receipt.basis)
            if limits is not None and not (
                receipt.unreadable and _mended(feed, receipt, part, limits)
            ):
                claims.append(_Claim(part, limits, streams, receipt.trusted))
            else:
                claims += self._prove(feed, receipt, streams)
            if part.includes(self._unscoped):
                break
        return claims

    def _prove(self, feed: Feed, receipt: Receipt, streams: frozenset[str]) -> list[_Claim]:
        """Compare digests up to the receipt's newest message, so that later ones cost no resend."""
        basis = self._bases[receipt.basis]
        void = _Claim(replace(basis.slice, within=None), {}, streams, 0)
        if receipt.digest is None:
            return [void]
        part = replace(basis.slice, until=min(basis.slice.until, receipt.newest + 1))
        tally, wavered = _Tally(feed, part), False
        for batch in feed.everything():
            items = [i for i in _in_window(batch, part) if _in_archive(i, part.within)]
            tally.add(items)
            wavered = wavered or any(item.wavered(basis.fetched) for item in items)
            self._send([])
        if wavered or (tally.count, tally.digest) != (receipt.count, receipt.digest):
            return [void]
        present = self.limits(self.basis) or {}
        return [_Claim(part, present, streams, receipt.trusted), replace(void, part=basis.slice)]

    def _owed(self, item: Item, claims: list[_Claim], feed: Feed) -> list[Change]:
        owed: list[Change] = []
        pending, at = set(self.wanted.shapes), item.at
        for claim in claims:
            part, streams = claim.part, pending & claim.streams
            if streams and part.since <= at < part.until and _in_archive(item, part.within, claim):
                owed += [c for c in item.owed(claim.limits) if c.stream in streams]
                if at <= claim.trusted and feed.counted.stream in streams:
                    self._trusted = max(self._trusted, claim.trusted)
                pending -= streams
        return owed + [c for c in item.owed({}) if c.stream in pending] if pending else owed

    def _deliver(self, changes: Sequence[Change], encoded: list[bytes] | None = None) -> None:
        self._sent = self._sent or bool(changes)
        self._send(changes, encoded)


def _mended(feed: Feed, receipt: Receipt, part: Slice, limits: Limits) -> bool:
    """Whether rows below the marks read differently now, as when a bad one is mended in place."""
    tally = _Tally(feed, part)
    for batch in feed.everything():
        items = [item for item in _in_window(batch, part) if _in_archive(item, part.within)]
        tally.shift([record for item in items for record in item.held(limits)], +1)
    return tally.digest != receipt.digest


def _in_window(items: list[Item], part: Slice) -> list[Item]:
    if part.since == 0 and part.until == END:
        return items
    return [item for item in items if part.since <= item.at < part.until]


def _in_archive(item: Item, digest: str | None, claim: _Claim | None = None) -> bool:
    """Whether a scoped archive holds the item, or held it when the claim was made."""
    return digest is None or any(
        copy[ARCHIVE].startswith(digest)
        and (claim is None or copy[CHUNK] <= claim.limits.get(copy[ARCHIVE], END))
        for copy in item.copies
    )
