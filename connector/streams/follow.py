"""Delivering a feed: read what the policy needs to see, and send what it decides."""

from collections.abc import Callable, Iterator
from functools import partial

from connector.policy import delivery
from connector.policy.copies import Item
from connector.policy.delivery import Batches, Claim, Goal, Progress, ToSend
from connector.policy.receipts import Basis, Receipt, Receipts
from connector.streams.feeds import Feed
from connector.streams.output import Output

Step = Callable[[Progress, list[Item]], tuple[Progress, ToSend]]


class Follower:
    def __init__(
        self,
        goal: Goal,
        marks_hold: Callable[[Basis], bool],
        output: Output,
        after_batch: Callable[[], None],
    ) -> None:
        self._goal, self._marks_hold = goal, marks_hold
        self._output, self._after_batch = output, after_batch

    def deliver(self, feed: Feed, receipts: Receipts) -> Receipts:
        """Send what the store lacks of a feed. Returns the receipts that then hold."""
        goal, newest = self._goal, receipts[0] if receipts else None
        if newest and delivery.can_continue(goal, newest) and self._marks_hold(newest.basis):
            marks = newest.basis.marks or {}
            if not feed.has_changed(marks):
                return delivery.receipts_unchanged(goal, receipts)
            # A scoped run has to tell its own archive's items from the rest, so it reads them all.
            if not goal.slice.within and (changes := feed.changes(marks)) is not None:
                step: Step = partial(delivery.step_changes, goal, marks)
                progress = self._send_all(feed, step, delivery.continue_from(newest), changes)
                return delivery.receipts_after(goal, receipts, progress)
        worth_checking = delivery.worth_checking(goal, receipts)
        claims = [claim for receipt in worth_checking for claim in self._check(receipt, feed)]
        step = partial(delivery.step_whole, goal, claims)
        progress = self._send_all(feed, step, Progress(), feed.everything())
        return delivery.receipts_after(goal, receipts, progress)

    def _send_all(self, feed: Feed, step: Step, progress: Progress, batches: Batches) -> Progress:
        for batch in batches:
            progress, to_send = step(progress, batch)
            self._send(feed, batch, to_send)
        return progress

    def _send(self, feed: Feed, batch: list[Item], to_send: ToSend) -> None:
        recencies = {}
        if self._output.sends_recency and to_send.changes:
            recencies = {
                item.records[0].item_key: str(feed.recency(item)) for item in batch if item.records
            }
        self._output.send(to_send.changes, to_send.encoded, recencies)
        self._after_batch()

    def _check(self, receipt: Receipt, feed: Feed) -> list[Claim]:
        holds = self._marks_hold(receipt.basis)
        if holds and receipt.unreadable:
            holds = not delivery.reads_differently(self._goal, receipt, self._read_only(feed))
        if holds:
            return [delivery.claim_by_marks(self._goal, receipt)]
        return delivery.claims_by_digest(self._goal, receipt, self._read_only(feed))

    def _read_only(self, feed: Feed) -> Iterator[list[Item]]:
        for batch in feed.everything():
            yield batch
            self._after_batch()
