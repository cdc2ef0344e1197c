"""The `messages` stream with all that rides on it, channel by channel."""

import os
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from connector.archive.layout import MAIN
from connector.archive.observer import Observer
from connector.archive.rows import MessageRows
from connector.archive.sources import Sources
from connector.policy import channels
from connector.policy.channels import ChannelState, Delivery, PublicState, RunCause
from connector.streams import recovered, skips
from connector.streams.deliverer import Deliverer
from connector.streams.output import PROGRESS_SECONDS, Output
from connector.streams.request import Request
from protocol.messages import State
from slackmodel import timestamps

if TYPE_CHECKING:
    from connector.streams.helper import Helper

# A cursor grows with the channels, so the records between two STATEs do too.
STATE_RECORDS = 2_000
STATE_RECORDS_PER_CHANNEL = 100
# With fewer rows, the run is over before a second process has paid for its start.
HELPER_ROWS = 40_000


class LiveReport(Struct):
    """What a live run learnt from Slack, and no archive may show."""

    listed: set[str]
    # The channels that it could not fetch, and when that was.
    failed: Mapping[str, int]
    # If it looked back only briefly, when the full lookback was last made.
    looked_back_at: int = 0
    # Those of the failed ones that the next run may well reach.
    worth_retrying: frozenset[str] = frozenset()


class MessagesRun:
    def __init__(
        self, request: Request, sources: Sources, output: Output, live: LiveReport | None
    ) -> None:
        self._request, self._sources, self._output = request, sources, output
        self._is_live, self._failed = live is not None, live.failed if live else {}
        self._worth_retrying = live.worth_retrying if live else frozenset()
        self._cursor, self._observer = request.messages, Observer(sources)
        self._cursor.observed.update(live.listed if live else ())
        if live and not request.channels:
            self._cursor.ledger.looked_back_at = live.looked_back_at
        self._deliverer = Deliverer(request, sources, output, self._after_batch)
        self._basis, self._sends_all = self._deliverer.goal.basis, self._deliverer.sends_all
        self._helper: Helper | None = None
        # The stream that speaks for the run: `messages`, unless only its riders are in scope.
        self._stream = next(iter(self._basis.slice.shapes))
        self._channels: list[str] = []
        self._done = 0
        self._records_at_last_state = output.records

    def collect(self) -> None:
        cursor, observer, scoped = self._cursor, self._observer, self._request.channels
        if scoped:
            self._channels = sorted(scoped & observer.in_own_archives)
        else:
            known = cursor.observed | observer.present | observer.asked_for
            known |= self._request.allowed or set()
            # An id that was asked for in vain, and no longer is, was a mistake.
            for channel in cursor.ledger.channels.keys() - known:
                del cursor.ledger.channels[channel]
            self._channels = sorted(filter(self._request.allows, known))
            for channel in sorted(known.difference(self._channels)):
                has_messages = channel in observer.with_messages
                state = channels.left_out(cursor.state(channel), has_messages=has_messages)
                cursor.remember(channel, state, present=False)
            if unsent := len(observer.with_messages.difference(self._channels)):
                self._output.note(skips.not_allowed(unsent))
        self._report_progress()
        for channel in self._channels:
            if channel not in observer.with_messages:
                self._conclude(channel, cursor.state(channel), None)
        self._deliver(deque(filter(observer.with_messages.__contains__, self._channels)))
        self._report_progress()
        self._finish()

    def _deliver(self, waiting: deque[str]) -> None:
        if not self._is_worth_a_helper(waiting):
            return self._deliver_here(waiting)
        from connector.streams.helper import Helper

        with Helper(waiting, self._output, self._known, self._conclude) as helper:
            self._helper = helper
            helper.start(self._request, self._sources, self._basis)
            while waiting or helper.is_busy:
                self._deliver_here(waiting)
                helper.relay(wait=PROGRESS_SECONDS if helper.is_busy else 0)
                self._after_batch()
        return None

    def _is_worth_a_helper(self, waiting: deque[str]) -> bool:
        unread = sum(self._request.resend or not self._cursor.state(c).receipts for c in waiting)
        # A runtime that ranks copies is Highwater's, whose store and index keep two cores busy.
        cores = (os.cpu_count() or 1) - 2 * self._output.sends_recency
        if unread < 2 or 2 * unread < len(waiting) or cores < 2:
            return False
        return sum(archive.count(MessageRows.table) for archive in self._sources.own) >= HELPER_ROWS

    def _deliver_here(self, waiting: deque[str]) -> None:
        while waiting:
            channel = waiting.popleft()
            self._conclude(channel, *self._deliverer.deliver(channel, *self._known(channel)))

    def _known(self, channel: str) -> tuple[ChannelState, PublicState]:
        # The reference makes a scoped run of an allowlist, in which `last_ts` does not count.
        scoped = bool(self._request.channels or self._request.allowed)
        public = self._cursor.public_state(channel, scoped=scoped)
        return self._cursor.state(channel), public

    def _conclude(self, channel: str, state: ChannelState, delivery: Delivery | None) -> None:
        """The cursor changes only after a channel's last record, so any STATE is safe."""
        before, public = self._known(channel)
        seen = self._observer.observe(channel, before, self._failed.get(channel, 0))
        state = channels.next_state(
            state, public, seen, delivery, self._basis, sends_all=self._sends_all
        )
        self._cursor.remember(channel, state, present=seen.present)
        self._done += 1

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
            unlisted = list(observer.unlisted_folders.items())[: skips.MAX_IDS]
            cursor.ledger.unlisted = [folder for folder, _ in unlisted]
            cursor.ledger.unlisted_faults = sorted({fault for _, fault in unlisted if fault})
            cursor.archive_dir = str(self._sources.layout.home)
            swept_at = self._basis.fetched if self._is_live else observer.swept_at()
            cursor.ledger.swept_at = max(swept_at, min(cursor.ledger.swept_at, timestamps.now()))
            cursor.ledger.needs_main = self._sources.layout.needs_main
            if self._sends_all:
                cursor.advance_last_ts(max((receipt.newest for receipt in read), default=0))
        for skip in skips.for_channels(self._stream, causes, cursor.ledger, self._worth_retrying):
            self._output.message(skip)
        if trusted := [c for c in self._channels if cursor.state(c).trusted]:
            self._output.note(skips.taken_on_trust(trusted))
        if self._stream == "messages" and self._sends_all:
            for closed in recovered.gaps(self._request, self._sources, self._channels, causes):
                self._output.message(closed)
        cursor.fetched_at = self._output.now
        self._send_state()
        if scoped and not all(map(self._main_backs_trust, trusted)):
            # No archive shows what the older cursor's connector had, so no count would be true.
            self._output.coverage("messages", None, None)
        elif self._stream == "messages":
            covered = sum(receipt.count for receipt in read)
            lacking = sum(cursor.state(channel).messages_lacking or 1 for channel in causes)
            lacking += cursor.ledger.partly_listed + len(cursor.ledger.unlisted)
            self._output.coverage("messages", covered + lacking, covered)

    def _main_backs_trust(self, channel: str) -> bool:
        until = self._cursor.state(channel).trusted
        return MAIN in MessageRows(self._sources, channel).delivered_from(until)

    def _after_batch(self) -> None:
        if self._helper:
            self._helper.relay()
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
