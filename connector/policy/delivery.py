"""What to send: the difference between the archives and the receipts.

There are two ways to read a channel. `streams/follow.py` does the reading, in batches of items.

- If `can_continue` from the newest receipt, only what changed after its marks is read. Each
  batch goes through `step_changes`.
- Otherwise the channel is read whole. The receipts are first turned into *claims* on what the
  store holds, and each batch goes through `step_whole`.

A step takes the progress so far and a batch, and returns the new progress and what to send.
`receipts_after` turns the last progress into the receipts for the next run.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import countOf

from msgspec import Struct
from msgspec.structs import replace

from connector.policy.changes import Change
from connector.policy.copies import ARCHIVE, Item, was_read
from connector.policy.receipts import (
    MAX_RECEIPTS,
    WHOLE,
    Basis,
    Marks,
    Receipt,
    Receipts,
    Slice,
    digest,
    encode,
)
from slackmodel.records import Data
from slackmodel.timestamps import END

Batches = Iterable[list[Item]]


class Goal:
    """What this run is to bring the store up to."""

    def __init__(self, basis: Basis, kinds: Sequence[type[Data]], *, resend: bool = False) -> None:
        """`kinds` are all that an item can yield. A receipt counts the first of them."""
        self.basis, self.slice, self.kinds, self.resend = basis, basis.slice, kinds, resend
        # What a scoped run has achieved as well, if the other archives had nothing to add.
        self.unscoped = basis.with_slice(replace(basis.slice, within=None))


class Tally(Struct, frozen=True, gc=False):
    """The count, the digest and the newest timestamp of some records."""

    count: int = 0
    digest: int = 0
    newest: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        total = (self.digest + other.digest) & END
        return Tally(self.count + other.count, total, max(self.newest, other.newest))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.count - other.count, (self.digest - other.digest) & END, self.newest)


class Progress(Struct, frozen=True, gc=False):
    """How far the reading of one channel has got."""

    delivered: Tally = Tally()
    unreadable: int = 0
    trusted: int = 0
    sent_any: bool = False
    # In a scoped run: the items that only other archives hold, and whether the store lacks any.
    elsewhere: Tally = Tally()
    lacks_from_elsewhere: bool = False


class ToSend(Struct, frozen=True, gc=False):
    changes: Sequence[Change]
    # The JSON of the first of them, where the digest has needed it already.
    encoded: Sequence[bytes] = ()


class Claim(Struct, frozen=True):
    """A receipt after checking: of these streams, the store holds `slice` as it was at `marks`.

    With no marks it says that the store holds nothing of the slice that can be relied on.
    """

    slice: Slice
    marks: Marks
    streams: frozenset[str]
    trusted: int = 0


# Reading only what changed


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


def continue_from(receipt: Receipt) -> Progress:
    return Progress(Tally(receipt.count, receipt.digest or 0, receipt.newest), 0, receipt.trusted)


def step_changes(
    goal: Goal, marks: Marks, progress: Progress, batch: list[Item]
) -> tuple[Progress, ToSend]:
    """`batch` holds at least the items that have a row after `marks`."""
    items = _in_window(batch, goal.slice)
    before = _tally_at(goal, goal.slice, items, marks)
    now, _ = _tally(goal, goal.slice, items)
    changes = [c for i in items for c in i.changes_since(marks) if c.stream in goal.slice.shapes]
    return _advanced(progress, batch, now - before, changes), ToSend(changes)


# Reading a channel whole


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
    tallies = (_tally_at(goal, part, _in_slice(batch, part), marks) for batch in channel)
    return sum(tallies, Tally()).digest != receipt.digest


def claims_by_digest(goal: Goal, receipt: Receipt, channel: Batches) -> list[Claim]:
    """For a receipt whose marks broke. It stands if the archives still add up to its digest.

    Only messages up to the receipt's newest are compared, so that later ones cost no resend.
    """
    basis, streams = receipt.basis, _served_streams(goal, receipt)
    nothing = Claim(replace(basis.slice, within=None), {}, streams)
    if receipt.digest is None:
        return [nothing]
    part = replace(basis.slice, until=min(basis.slice.until, receipt.newest + 1))
    total = Tally()
    for batch in channel:
        items = _in_slice(batch, part)
        # A run that failed may have stored that other copy, and the digest cannot show it.
        if any(item.had_other_winner_after(basis.fetched) for item in items):
            return [nothing]
        total += _tally(goal, part, items)[0]
    if (total.count, total.digest) != (receipt.count, receipt.digest):
        return [nothing]
    still_held = Claim(part, goal.basis.marks or {}, streams, receipt.trusted)
    return [still_held, replace(nothing, slice=basis.slice)]


def step_whole(
    goal: Goal, claims: Sequence[Claim], progress: Progress, batch: list[Item]
) -> tuple[Progress, ToSend]:
    items = _in_window(batch, goal.slice)
    if within := goal.slice.within:
        others = [item for item in items if not _is_in_scoped(item, within)]
        items = [item for item in items if _is_in_scoped(item, within)]
        lacking, trusted = _lacking(goal, claims, others)
        progress = replace(
            progress,
            elsewhere=progress.elsewhere + _tally(goal, goal.slice, others)[0],
            lacks_from_elsewhere=progress.lacks_from_elsewhere or bool(lacking),
            trusted=max(progress.trusted, trusted),
        )
    tally, to_send = _tally(goal, goal.slice, items)
    if claims and not goal.resend:
        lacking, trusted = _lacking(goal, claims, items)
        progress, to_send = (
            replace(progress, trusted=max(progress.trusted, trusted)),
            ToSend(lacking),
        )
    elif deletions := _deletions(goal, items):
        to_send = ToSend([*to_send.changes, *deletions], to_send.encoded)
    return _advanced(progress, batch, tally, to_send.changes), to_send


# The outcome


def receipts_after(goal: Goal, receipts: Receipts, progress: Progress) -> Receipts:
    if progress.lacks_from_elsewhere:
        basis, tally = goal.basis, progress.delivered
    else:
        basis, tally = goal.unscoped, progress.delivered + progress.elsewhere
    count = max(tally.count, 0)
    new = Receipt(basis, count, tally.digest, tally.newest, progress.unreadable, progress.trusted)
    # A cut-down record replaces a whole one in the store, so older receipts are no longer true.
    if progress.sent_any and any(shape != WHOLE for shape in goal.slice.shapes.values()):
        return (new,)
    return _on_top(new, receipts)


def _on_top(new: Receipt, receipts: Receipts) -> Receipts:
    still_needed = [old for old in receipts if not new.basis.slice.includes(old.basis.slice)]
    return (new, *still_needed)[:MAX_RECEIPTS]


def _advanced(
    progress: Progress, batch: list[Item], tally: Tally, changes: Sequence[Change]
) -> Progress:
    return replace(
        progress,
        delivered=progress.delivered + tally,
        unreadable=progress.unreadable + sum([item.unreadable for item in batch]),
        sent_any=progress.sent_any or bool(changes),
    )


def _lacking(goal: Goal, claims: Sequence[Claim], items: list[Item]) -> tuple[list[Change], int]:
    """What the store lacks of these items, and the time up to which any are taken on trust."""
    changes: list[Change] = []
    trusted = 0
    for item in items:
        unclaimed = set(goal.slice.shapes)
        for claim in claims:
            if (streams := unclaimed & claim.streams) and _covers(claim, item):
                changes += [c for c in item.changes_since(claim.marks) if c.stream in streams]
                unclaimed -= streams
                if item.at <= claim.trusted and goal.kinds[0].stream in streams:
                    trusted = max(trusted, claim.trusted)
        if unclaimed:
            changes += [c for c in item.changes_since({}) if c.stream in unclaimed]
    return changes, trusted


def _deletions(goal: Goal, items: list[Item]) -> list[Change]:
    changes = (change for item in items if item.copies for change in item.changes_since({}))
    return [c for c in changes if not isinstance(c, Data) and c.stream in goal.slice.shapes]


def _served_streams(goal: Goal, receipt: Receipt) -> frozenset[str]:
    shapes = goal.slice.shapes.items()
    return frozenset(name for name, shape in shapes if receipt.basis.slice.serves(name, shape))


def _tally(goal: Goal, part: Slice, items: list[Item]) -> tuple[Tally, ToSend]:
    """Of the items as they are now. Their records come with it, ready to be sent."""
    newest = next((item.at for item in reversed(items) if item.records), 0)
    return _tally_records(goal, part, [r for item in items for r in item.records], newest)


def _tally_at(goal: Goal, part: Slice, items: list[Item], marks: Marks) -> Tally:
    """Of the items as a read up to `marks` delivered them."""
    return _tally_records(goal, part, [r for item in items for r in item.records_at(marks)], 0)[0]


def _tally_records(
    goal: Goal, part: Slice, records: list[Data], newest: int
) -> tuple[Tally, ToSend]:
    if len(part.shapes) < len(goal.kinds):
        records = [record for record in records if record.stream in part.shapes]
    encoded = list(map(encode, records))
    tally = Tally(countOf(map(type, records), goal.kinds[0]), digest(encoded), newest)
    return tally, ToSend(records, encoded)


def _in_window(items: list[Item], part: Slice) -> list[Item]:
    if part.since == 0 and part.until == END:
        return items
    return [item for item in items if part.since <= item.at < part.until]


def _in_slice(items: list[Item], part: Slice) -> list[Item]:
    return [i for i in _in_window(items, part) if not part.within or _is_in_scoped(i, part.within)]


def _is_in_scoped(item: Item, within: str) -> bool:
    return any(row[ARCHIVE].startswith(within) for row in item.rows)


def _covers(claim: Claim, item: Item) -> bool:
    """A claim on a scoped archive covers only what that archive held when the claim was made."""
    part = claim.slice
    if not part.since <= item.at < part.until:
        return False
    return part.within is None or any(
        row[ARCHIVE].startswith(part.within)
        and (row[ARCHIVE] not in claim.marks or was_read(row, claim.marks))
        for row in item.rows
    )
