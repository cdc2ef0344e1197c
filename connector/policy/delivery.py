"""What to send: the difference between the archives and the receipts.

There are two ways to read a channel. `streams/follow.py` does the reading, in batches of items.

- If `can_continue` from the newest receipt, only what changed after its marks is read. Each
  batch goes through `ChannelPass.step_changes`.
- Otherwise the channel is read whole. The receipts are first turned into *claims* on what the
  store holds, and each batch goes through `ChannelPass.step_whole`.

A step returns what to send. `ChannelPass.receipts_after` then gives the receipts for the next run.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import countOf

from msgspec import Struct
from msgspec.structs import replace

from connector.policy.items import ARCHIVE, CHUNK, Change, Deletion, Item, was_read
from connector.policy.receipts import (
    MAX_RECEIPTS,
    WHOLE,
    Basis,
    Marks,
    Receipt,
    Receipts,
    Slice,
    digest,
)
from slackmodel.records import Data
from slackmodel.timestamps import END

Batches = Iterable[list[Item]]


class Goal:
    """What this run is to bring the store up to."""

    def __init__(self, basis: Basis, kind: type[Data], *, resend: bool = False) -> None:
        """A receipt counts the records of `kind`, and not their riders."""
        self.basis, self.slice, self.kind, self.resend = basis, basis.slice, kind, resend
        # The same without a scope. A scoped run reaches it if the other archives add nothing.
        self.unscoped = basis.with_slice(replace(basis.slice, within=None))


class Checksum(Struct, frozen=True, gc=False):
    """The count, the digest and the newest timestamp of some records."""

    count: int = 0
    digest: int = 0
    newest: int = 0

    def __add__(self, other: "Checksum") -> "Checksum":
        total = (self.digest + other.digest) & END
        return Checksum(self.count + other.count, total, max(self.newest, other.newest))

    def __sub__(self, other: "Checksum") -> "Checksum":
        return Checksum(self.count - other.count, (self.digest - other.digest) & END, self.newest)


class Claim(Struct, frozen=True):
    """A receipt after checking: of these streams, the store holds `slice` as it was at `marks`.

    With no marks it says that the store holds nothing of the slice that can be relied on.
    """

    slice: Slice
    marks: Marks
    streams: frozenset[str]
    trusted: int = 0


def can_continue(goal: Goal, newest: Receipt) -> bool:
    """Whether the rows after the receipt's marks are all that matters, given that they hold."""
    # Unreadable rows are tried again on every run: they may have been mended in place.
    if goal.resend or newest.unreadable or newest.digest is None:
        return False
    return newest.basis.slice in (goal.slice, goal.unscoped.slice)


def receipts_unchanged(goal: Goal, receipts: Receipts) -> Receipts:
    """For a channel with no rows after the newest receipt's marks."""
    basis = goal.basis if receipts[0].basis.slice.within else goal.unscoped
    return _on_top(replace(receipts[0], basis=basis), receipts[1:])


def worth_checking(goal: Goal, receipts: Receipts) -> Iterator[Receipt]:
    """The receipts that could save this run from sending something."""
    if goal.resend and not goal.slice.within:
        return
    for receipt in receipts:
        if _served_streams(goal, receipt):
            yield receipt
            if receipt.basis.slice.includes(goal.unscoped.slice):
                return


def claim_by_marks(goal: Goal, receipt: Receipt) -> Claim:
    """For a receipt whose marks hold."""
    basis = receipt.basis
    return Claim(basis.slice, basis.marks or {}, _served_streams(goal, receipt), receipt.trusted)


def reads_differently(goal: Goal, receipt: Receipt, channel: Batches) -> bool:
    """Whether rows before the marks have changed, as when an unreadable one is mended in place."""
    part, marks = receipt.basis.slice, receipt.basis.marks or {}
    checksums = (_checksum(goal, part, _in_slice(batch, part), marks) for batch in channel)
    return sum(checksums, Checksum()).digest != receipt.digest


def claims_by_digest(goal: Goal, receipt: Receipt, channel: Batches) -> list[Claim]:
    """For a receipt whose marks broke. It stands if the archives still add up to its digest.

    Only messages up to the receipt's newest are compared, so that later ones cost no resend.
    """
    basis, streams = receipt.basis, _served_streams(goal, receipt)
    nothing = Claim(replace(basis.slice, within=None), {}, streams)
    if receipt.digest is None:
        return [nothing]
    part = replace(basis.slice, until=min(basis.slice.until, receipt.newest + 1))
    total = Checksum()
    for batch in channel:
        items = _in_slice(batch, part)
        # A run that failed may have stored that other copy, and the digest cannot show it.
        if any(item.had_other_winner_after(basis.fetched) for item in items):
            return [nothing]
        total += _checksum(goal, part, items)
    if (total.count, total.digest) != (receipt.count, receipt.digest):
        return [nothing]
    still_held = Claim(part, goal.basis.marks or {}, streams, receipt.trusted)
    return [still_held, replace(nothing, slice=basis.slice)]


class ChannelPass:
    """One pass over a channel's batches: from its beginning, or on from the receipt `after`."""

    def __init__(self, goal: Goal, after: Receipt | None = None) -> None:
        self._goal, after = goal, after or Receipt(goal.basis)
        self._delivered = Checksum(after.count, after.digest or 0, after.newest)
        self._trusted, self._unreadable, self._has_sent = after.trusted, 0, False
        # In a scoped run: the items that only other archives hold, and whether the store lacks any.
        self._elsewhere, self._lacks_from_elsewhere = Checksum(), False

    def step_changes(self, marks: Marks, batch: list[Item]) -> list[Change]:
        """`batch` holds at least the items that have a row after `marks`."""
        goal, part = self._goal, self._goal.slice
        items = _in_window(batch, part)
        self._delivered += _checksum(goal, part, items) - _checksum(goal, part, items, marks)
        return self._counted(batch, [c for item in items for c in item.changes_since(marks)])

    def step_whole(self, claims: Sequence[Claim], batch: list[Item]) -> list[Change]:
        goal, part = self._goal, self._goal.slice
        if part.within:
            others = [i for i in _in_window(batch, part) if not _is_in_scoped(i, part.within)]
            self._elsewhere += _checksum(goal, part, others)
            self._lacks_from_elsewhere |= bool(self._lacking(claims, others))
        items = _in_slice(batch, part)
        self._delivered += _checksum(goal, part, items)
        if claims and not goal.resend:
            return self._counted(batch, self._lacking(claims, items))
        changes = (change for item in items if item.copies for change in item.changes_since({}))
        deletions = [change for change in changes if isinstance(change, Deletion)]
        return self._counted(batch, [*[r for item in items for r in item.records], *deletions])

    def receipts_after(self, receipts: Receipts) -> Receipts:
        if self._lacks_from_elsewhere:
            basis, checksum = self._goal.basis, self._delivered
        else:
            basis, checksum = self._goal.unscoped, self._delivered + self._elsewhere
        count = max(checksum.count, 0)
        new = Receipt(
            basis, count, checksum.digest, checksum.newest, self._unreadable, self._trusted
        )
        # A cut-down record replaces a whole one in the store, so older receipts are no longer true.
        if self._has_sent and any(shape != WHOLE for shape in basis.slice.shapes.values()):
            return (new,)
        return _on_top(new, receipts)

    def _counted(self, batch: list[Item], changes: list[Change]) -> list[Change]:
        """Returns those of the changes that are in the run's streams."""
        streams = self._goal.slice.shapes
        to_send = [change for change in changes if change.stream in streams]
        self._unreadable += sum([item.unreadable for item in batch])
        self._has_sent |= bool(to_send)
        return to_send

    def _lacking(self, claims: Sequence[Claim], items: list[Item]) -> list[Change]:
        """What the store lacks of these items. It notes how far any are taken on trust."""
        changes: list[Change] = []
        for item in items:
            unclaimed = set(self._goal.slice.shapes)
            for claim in claims:
                if (streams := unclaimed & claim.streams) and _covers(claim, item):
                    changes += [c for c in item.changes_since(claim.marks) if c.stream in streams]
                    unclaimed -= streams
                    if item.at <= claim.trusted and self._goal.kind.stream in streams:
                        self._trusted = max(self._trusted, claim.trusted)
            if unclaimed:
                changes += [c for c in item.changes_since({}) if c.stream in unclaimed]
        return changes


def _on_top(new: Receipt, receipts: Receipts) -> Receipts:
    still_needed = [old for old in receipts if not new.basis.slice.includes(old.basis.slice)]
    return (new, *still_needed)[:MAX_RECEIPTS]


def _served_streams(goal: Goal, receipt: Receipt) -> frozenset[str]:
    shapes = goal.slice.shapes.items()
    return frozenset(name for name, shape in shapes if receipt.basis.slice.serves(name, shape))


def _checksum(goal: Goal, part: Slice, items: list[Item], at: Marks | None = None) -> Checksum:
    """Of the items as they are now, or as a read up to the marks `at` delivered them."""
    each = [item.records if at is None else item.records_at(at) for item in items]
    streams = part.shapes
    records = [record for record in chain.from_iterable(each) if record.stream in streams]
    newest = next((item.at for item in reversed(items) if item.records), 0)
    return Checksum(countOf(map(type, records), goal.kind), digest(records), newest)


def _in_window(items: list[Item], part: Slice) -> list[Item]:
    if part.since == 0 and part.until == END:
        return items
    return [item for item in items if part.since <= item.at < part.until]


def _in_slice(items: list[Item], part: Slice) -> list[Item]:
    items = _in_window(items, part)
    return [item for item in items if _is_in_scoped(item, part.within)] if part.within else items


def _is_in_scoped(item: Item, within: str) -> bool:
    return any(row[ARCHIVE].startswith(within) for row in item.rows)


def _covers(claim: Claim, item: Item) -> bool:
    """A claim on a scoped archive covers only what that archive held when the claim was made."""
    part = claim.slice
    if not part.since <= item.at < part.until:
        return False
    return part.within is None or any(
        row[ARCHIVE].startswith(part.within)
        and (row[ARCHIVE] not in claim.marks or was_read(row[ARCHIVE], row[CHUNK], claim.marks))
        for row in item.rows
    )
