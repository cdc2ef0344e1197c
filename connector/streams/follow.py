"""Delivering a feed: read what the policy needs to see, and send what it decides."""

from collections.abc import Callable, Iterator

from connector.archive.sources import Sources
from connector.policy import delivery
from connector.policy.delivery import Batches, ChannelPass, Claim, Goal
from connector.policy.items import Change, Item
from connector.policy.receipts import Receipt, Receipts
from connector.streams.feeds import Feed
from connector.streams.output import Output


def deliver(
    feed: Feed,
    goal: Goal,
    receipts: Receipts,
    sources: Sources,
    output: Output,
    after_batch: Callable[[], None],
) -> Receipts:
    """Send what the store lacks of a feed. Returns the receipts that then hold."""

    def each(batches: Batches) -> Iterator[list[Item]]:
        for batch in batches:
            yield batch
            after_batch()

    def holds(receipt: Receipt) -> bool:
        return sources.marks_hold(feed.rows.table, receipt.basis)

    if receipts and delivery.can_continue(goal, receipts[0]) and holds(receipts[0]):
        marks = receipts[0].basis.marks or {}
        if not feed.rows.has_any_after(marks):
            return delivery.receipts_unchanged(goal, receipts)
        # A scoped run has to tell its own archive's items from the rest, so it reads them all.
        if not goal.slice.within and (changes := feed.changes(marks)) is not None:
            reading = ChannelPass(goal, after=receipts[0])
            for batch in each(changes):
                _send(reading.step_changes(marks, batch), batch, feed, output)
            return reading.receipts_after(receipts)
    claims: list[Claim] = []
    for receipt in delivery.worth_checking(goal, receipts):
        if holds(receipt) and not (
            receipt.unreadable
            and delivery.reads_differently(goal, receipt, each(feed.everything()))
        ):
            claims.append(delivery.claim_by_marks(goal, receipt))
        else:
            claims += delivery.claims_by_digest(goal, receipt, each(feed.everything()))
    reading = ChannelPass(goal)
    for batch in each(feed.everything()):
        _send(reading.step_whole(claims, batch), batch, feed, output)
    return reading.receipts_after(receipts)


def _send(changes: list[Change], batch: list[Item], feed: Feed, output: Output) -> None:
    ranked = batch if output.sends_recency and changes else []
    recencies = {i.records[0].item_key: str(feed.recency(i)) for i in ranked if i.records}
    output.send(changes, recencies)
