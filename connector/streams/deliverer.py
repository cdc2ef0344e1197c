"""Sending one channel's messages, with all that rides on them."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from connector.archive.rows import MessageRows
from connector.archive.sources import Sources
from connector.policy import channels
from connector.policy.channels import ChannelState, Delivery, PublicState
from connector.policy.copies import ArchiveRow, Copy
from connector.policy.delivery import Goal
from connector.policy.receipts import WHOLE, Slice
from connector.streams import render
from connector.streams.feeds import MessageFeed
from connector.streams.follow import Follower
from connector.streams.output import Output
from connector.streams.request import Request
from slackmodel.records import MESSAGE_KINDS, MESSAGE_STREAMS, ContentRecord


class Deliverer:
    """It changes no cursor, so two of them can work on different channels at once."""

    def __init__(
        self, request: Request, sources: Sources, output: Output, after_batch: Callable[[], None]
    ) -> None:
        self._sources, self._team = sources, request.messages.ledger.team
        basis = sources.basis(MessageRows.table, request.message_slice(sources.within))
        self.goal = Goal(basis, MESSAGE_KINDS, resend=request.resend)
        self.sends_all = self.goal.unscoped.slice.has_all("messages")
        # All that another connector can have delivered.
        theirs = [stream for stream in MESSAGE_STREAMS if stream != ContentRecord.stream]
        self._everything = basis.with_slice(Slice(dict.fromkeys(theirs, WHOLE)))
        marks_hold = partial(sources.marks_hold, MessageRows.table)
        self._follower = Follower(self.goal, marks_hold, output, after_batch)

    def deliver(
        self, channel: str, state: ChannelState, public: PublicState
    ) -> tuple[ChannelState, Delivery]:
        """The state comes back with what other tools did to the public cursor taken in."""
        feed = MessageFeed(self._sources, channel, state.incomplete_threads, self._render(state))
        read_from = feed.rows.delivered_from(public.start_after) if public.inherited else []
        state = channels.before_delivery(state, public, self._everything, read_from)
        if state.resend and self.sends_all and not self.goal.slice.within:
            state = replace(state, resend=False, receipts=())
        receipts = self._follower.deliver(feed, state.receipts)
        return state, Delivery(receipts, feed.incomplete_threads)

    def _render(self, state: ChannelState) -> Callable[[str, ArchiveRow], Copy]:
        """Contents cost time, so they are made only to be sent or to check a receipt's digest."""
        bases = [self.goal.basis, *[receipt.basis for receipt in state.receipts]]
        if any(ContentRecord.stream in basis.slice.shapes for basis in bases):
            return partial(render.message_with_content, self._team)
        return render.message
