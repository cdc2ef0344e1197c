"""The `messages` stream with its reactions and attachments, channel by channel."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from connector import gaps
from connector.cursor import Cause, Entry
from connector.feeds import MessageFeed, Movement
from connector.follow import Follower
from connector.history import History, joined
from connector.output import Output
from connector.receipts import WHOLE, Basis, Receipt, Slice, register
from connector.records import MESSAGE_STREAMS, Change
from connector.request import Request
from connector.sources import Sources
from connector.survey import Survey
from protocol.messages import State

# A cursor grows with the channels, so the records between two STATEs do too.
STATE_RECORDS = 2_000
STATE_RECORDS_PER_CHANNEL = 100

_EVERYTHING = Slice(dict.fromkeys(MESSAGE_STREAMS, WHOLE))


class MessagesRun:
    """`unrefreshed` has the channels that a live run failed to fetch, and when. None if offline."""

    def __init__(
        self,
        request: Request,
        sources: Sources,
        output: Output,
        unrefreshed: Mapping[str, int] | None,
    ) -> None:
        self._request, self._sources, self._output = request, sources, output
        self._live, self._unrefreshed = unrefreshed is not None, unrefreshed or {}
        self._cursor, self._ledger = request.messages, request.messages.ledger
        self._scoped = request.channels is not None
        self._now = sources.basis("MESSAGE", request.message_slice(sources.within))
        holds = partial(sources.holds, "MESSAGE")
        self._follower = Follower(
            self._now, self._ledger.bases, holds, self._send, resend=request.resend
        )
        self._survey = Survey(sources, self._ledger.bases)
        self._movement = Movement()
        self._all_messages = replace(self._now.slice, within=None).has_all("messages")
        self._stream = next(iter(self._now.slice.shapes))
        known = self._cursor.observed | self._survey.present | self._survey.named
        self._channels = sorted(request.channels or known.union(self._ledger.channels))
        self._done = self._covered = self._newest = 0
        self._checkpointed = output.records

    def collect(self) -> None:
        self._progress()
        for channel in self._channels:
            self._visit(channel)
            self._done += 1
        self._progress()
        entries = self._ledger.channels
        found: dict[str, tuple[Cause, ...]] = {c: e.gaps for c, e in entries.items() if e.gaps}
        lacking = sorted((self._request.channels or frozenset()) - self._survey.sent)
        found.update(dict.fromkeys(lacking, ("missing",)))
        for skip in gaps.report(self._stream, found):
            self._output.message(skip)
        if not self._scoped:
            self._ledger.inherited = None
            self._ledger.partly_listed = self._survey.partly_listed and not self._live
            self._cursor.advance_last(self._newest)
            self._cursor.archive_dir = str(self._sources.layout.home)
        self._cursor.fetched_at = self._output.now
        self._checkpoint()
        if self._stream == "messages":
            short = sum(gaps.shortfall(entries[c]) or 1 if c in entries else 1 for c in found)
            self._output.coverage("messages", self._covered + short, self._covered)

    def _visit(self, channel: str) -> None:
        survey, cursor = self._survey, self._cursor
        if self._scoped and channel not in survey.sent:
            return
        present, has_messages = channel in survey.present, channel in survey.with_messages
        if not (present or channel in cursor.observed or channel in survey.named):
            del self._ledger.channels[channel]
            return
        # A copy, so that a STATE sent halfway through the channel shows it untouched.
        entry = replace(self._ledger.channels.get(channel) or Entry())
        whole = self._deliver(channel, entry) if has_messages else self._all_messages
        history = survey.history(channel, entry) if present else entry.history
        self._remember(entry, history, whole=whole and present)
        entry.missed = max(entry.missed, survey.missed(channel, history))
        entry.missed = max(entry.missed, self._unrefreshed.get(channel, 0))
        if entry.missed <= entry.history.fetched or not present:
            entry.missed = 0
        doubtful = entry.missed or not has_messages
        expected, entry.excluded = survey.intent(channel, entry) if doubtful else (True, False)
        entry.wrote = cursor.position(channel)
        trusted = entry.withheld and self._ledger.trusted(entry) > 0
        observed = present or channel in cursor.observed
        seen = gaps.Sighting(present, observed, has_messages, expected, history, trusted)
        entry.gaps, entry.withheld = gaps.causes(entry, seen), trusted
        self._ledger.channels[channel] = entry
        if present:
            cursor.observed.add(channel)

    def _deliver(self, channel: str, entry: Entry) -> bool:
        """Send what the channel owes. Returns whether the store then has all its messages."""
        feed = MessageFeed(self._sources, channel, self._movement, entry.short)
        self._heed_public_cursor(channel, entry, feed)
        entry.receipts = self._follower.follow(feed, entry.receipts)
        entry.short = feed.short
        receipt = entry.receipts[0]
        self._covered += receipt.count
        if self._all_messages:
            self._cursor.advance(channel, receipt.newest)
            self._newest = max(self._newest, receipt.newest)
        return self._all_messages and not self._ledger.bases[receipt.basis].slice.within

    def _heed_public_cursor(self, channel: str, entry: Entry, feed: MessageFeed) -> None:
        """Turn a timestamp that someone else wrote into a receipt."""
        inherited = None if entry.receipts else self._ledger.inherited
        lowered = self._cursor.position(channel) < entry.wrote
        if not inherited and not lowered:
            return
        threshold = self._cursor.threshold(channel, scoped=self._scoped)
        if lowered:
            doubt = Basis(replace(_EVERYTHING, since=threshold + 1), marks=None)
            entry.receipts = (Receipt(register(self._ledger.bases, doubt)), *entry.receipts)
        elif inherited and feed.has_message_until(threshold):
            trust = replace(self._now, slice=replace(_EVERYTHING, until=threshold + 1))
            entry.receipts = (Receipt(register(self._ledger.bases, trust), trusted=threshold),)
            entry.withheld = inherited.had_inventory and channel not in self._cursor.observed

    def _remember(self, entry: Entry, history: History, *, whole: bool) -> None:
        """History counts as fetched only once it is delivered. A hole counts at once."""
        if whole:
            entry.history, entry.read = history, self._follower.basis
        elif history.holes:
            holes = joined([*entry.history.holes, *history.holes])
            entry.history = replace(entry.history, holes=holes)

    def _send(self, changes: Sequence[Change], encoded: list[bytes] | None = None) -> None:
        self._output.send(changes, encoded)
        if self._output.progress_due():
            self._progress()
        interval = max(STATE_RECORDS, STATE_RECORDS_PER_CHANNEL * len(self._channels))
        if self._output.records - self._checkpointed >= interval:
            self._checkpoint()

    def _progress(self) -> None:
        done, total = self._done, len(self._channels)
        self._output.progress(f"Read {done:,} of {total:,} channels", self._stream, done, total)

    def _checkpoint(self) -> None:
        """Without `messages` in scope the protocol gives its riders no cursor to write."""
        self._checkpointed = self._output.records
        if self._stream == "messages":
            self._output.message(State("messages", self._cursor.dump()))
