"""The `messages` stream with all that rides on it, channel by channel."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from connector.archive.observer import Observer
from connector.archive.rows import MessageRows
from connector.archive.sources import Sources
from connector.policy import channels, gaps
from connector.policy.channels import ChannelState, Delivery, RunCause
from connector.policy.copies import ArchiveRow, Copy
from connector.policy.delivery import Goal
from connector.policy.receipts import WHOLE, Slice
from connector.streams import render, skips
from connector.streams.feeds import MessageFeed
from connector.streams.follow import Follower
from connector.streams.output import Output
from connector.streams.records import MESSAGE_KINDS, MESSAGE_STREAMS, Content
from connector.streams.request import Request
from protocol.messages import State

# A cursor grows with the channels, so the records between two STATEs do too.
STATE_RECORDS = 2_000
STATE_RECORDS_PER_CHANNEL = 100


class LiveReport(Struct):
    """What a live run learnt from Slack, and no archive may show."""

    listed: set[str]
    # The channels that it could not fetch, and when that was.
    failed: Mapping[str, int]
    # If it looked back only briefly, when the full lookback was last made.
    looked_back_at: int = 0


class MessagesRun:
    def __init__(
        self, request: Request, sources: Sources, output: Output, live: LiveReport | None
    ) -> None:
        self._request, self._sources, self._output = request, sources, output
        self._is_live, self._failed = live is not None, live.failed if live else {}
        self._cursor, self._observer = request.messages, Observer(sources)
        self._cursor.observed.update(live.listed if live else ())
        if live and not request.channels:
            self._cursor.ledger.looked_back_at = live.looked_back_at
        basis = sources.basis(MessageRows.table, request.message_slice(sources.within))
        self._goal = Goal(basis, MESSAGE_KINDS, resend=request.resend)
        # All that another connector can have delivered.
        theirs = [stream for stream in MESSAGE_STREAMS if stream != Content.stream]
        self._everything = basis.with_slice(Slice(dict.fromkeys(theirs, WHOLE)))
        self._sends_all = self._goal.unscoped.slice.has_all("messages")
        self._follower = Follower(
            self._goal, partial(sources.marks_hold, MessageRows.table), output, self._after_batch
        )
        # The stream that speaks for the run: `messages`, unless only its riders are in scope.
        self._stream = next(iter(basis.slice.shapes))
        self._channels: list[str] = []
        self._done = 0
        self._records_at_last_state = output.records

    def collect(self) -> None:
        cursor, observer, scoped = self._cursor, self._observer, self._request.channels
        if scoped:
            self._channels = sorted(scoped & observer.in_own_archives)
        else:
            self._channels = sorted(cursor.observed | observer.present | observer.asked_for)
            # An id that was asked for in vain, and no longer is, was a mistake.
            for channel in cursor.ledger.channels.keys() - self._channels:
                del cursor.ledger.channels[channel]
        self._report_progress()
        for channel in self._channels:
            self._collect_channel(channel)
            self._done += 1
        self._report_progress()
        self._finish()

    def _collect_channel(self, channel: str) -> None:
        """The cursor changes only at the end, so that a STATE sent on the way is safe."""
        state = self._cursor.state(channel)
        public = self._cursor.public_state(channel, scoped=bool(self._request.channels))
        seen = self._observer.observe(channel, state, self._failed.get(channel, 0))
        delivery = None
        if seen.has_messages:
            feed = MessageFeed(
                self._sources, channel, state.incomplete_threads, self._render(state)
            )
            if state.recheck and self._sends_all and not self._goal.resend:
                self._follower.correct(feed)  # which also counts every thread's replies again
            older = public.inherited and feed.rows.has_message_until(public.start_after)
            state = channels.before_delivery(
                state, public, self._everything, has_older_messages=older
            )
            receipts = self._follower.deliver(feed, state.receipts)
            delivery = Delivery(receipts, feed.incomplete_threads)
        state = channels.next_state(
            state, public, seen, delivery, self._goal.basis, sends_all=self._sends_all
        )
        self._cursor.remember(channel, state, present=seen.present)

    def _render(self, state: ChannelState) -> Callable[[str, ArchiveRow], Copy]:
        """Contents cost time, so they are made only to be sent or to check a receipt's digest."""
        bases = [self._goal.basis, *[receipt.basis for receipt in state.receipts]]
        if any(Content.stream in basis.slice.shapes for basis in bases):
            return partial(render.message_with_content, self._cursor.ledger.team)
        return render.message

    def _finish(self) -> None:
        cursor, observer, scoped = self._cursor, self._observer, self._request.channels
        # A scoped run names the other channels' gaps too: they are no less open.
        causes: dict[str, tuple[RunCause, ...]] = {
            channel: state.causes
            for channel, state in cursor.ledger.channels.items()
            if state.causes
        }
        causes |= dict.fromkeys((scoped or frozenset()) - observer.in_own_archives, ("missing",))
        read = [cursor.state(c).receipts[0] for c in self._channels if c in observer.with_messages]
        if not scoped:
            cursor.ledger.inherited = None
            if observer.partly_listed is not None or self._is_live:
                cursor.ledger.partly_listed = bool(observer.partly_listed) and not self._is_live
            cursor.ledger.unlisted = observer.unlisted_folders[: skips.MAX_IDS]
            cursor.archive_dir = str(self._sources.layout.home)
            if self._sends_all:
                cursor.advance_last_ts(max((receipt.newest for receipt in read), default=0))
        for skip in skips.for_channels(self._stream, causes, cursor.ledger):
            self._output.message(skip)
        cursor.fetched_at = self._output.now
        self._send_state()
        if self._stream == "messages":
            covered = sum(receipt.count for receipt in read)
            lacking = sum(gaps.messages_lacking(cursor.state(channel)) or 1 for channel in causes)
            lacking += cursor.ledger.partly_listed + len(cursor.ledger.unlisted)
            self._output.coverage("messages", covered + lacking, covered)

    def _after_batch(self) -> None:
        if self._output.progress_due():
            self._report_progress()
        interval = max(STATE_RECORDS, STATE_RECORDS_PER_CHANNEL * len(self._channels))
        if self._output.records - self._records_at_last_state >= interval:
            self._send_state()

    def _report_progress(self) -> None:
        done, total = self._done, len(self._channels)
        self._output.progress(f"Read {done:,} of {total:,} channels", self._stream, done, total)

    def _send_state(self) -> None:
        """Without `messages` in scope the protocol gives its riders no cursor to write."""
        self._records_at_last_state = self._output.records
        if self._stream == "messages":
            self._output.message(State("messages", self._cursor.dump()))
