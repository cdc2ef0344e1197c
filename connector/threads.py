"""Finding threads that have fewer replies than their parent counts."""

from msgspec import Struct

from connector import timestamps
from connector.receipts import Number
from connector.records import Message

MAX_LISTED = 50


class ShortThread(Struct, frozen=True, array_like=True, order=True, gc=False):
    parent: Number
    latest_reply: Number
    missing: Number


class _Thread(Struct, gc=False):
    awaited: int
    latest_reply: str | None
    has_latest: bool


class ThreadWatch:
    """Is shown whole threads in time order, and keeps only those still waiting for replies."""

    def __init__(self) -> None:
        self._open: dict[str | None, _Thread] = {}

    def expect(self, parent: str, replies: int | None, latest_reply: str | None) -> None:
        """Start counting a thread's replies, afresh if they were counted before."""
        self._open.pop(parent, None)
        if replies:
            self._open[parent] = _Thread(replies, latest_reply, not timestamps.parse(latest_reply))

    def see(self, message: Message) -> None:
        if message.reply_count and message.thread_ts in (message.ts, None):
            self.expect(message.ts, message.reply_count, message.latest_reply)
        elif thread := self._open.get(message.thread_ts):
            thread.awaited -= 1
            thread.has_latest |= message.ts == thread.latest_reply
            if thread.awaited <= 0 and thread.has_latest:
                del self._open[message.thread_ts]

    def short(self) -> list[ShortThread]:
        """Oldest first. Past the limit the last entry stands for all the rest."""
        found = sorted(
            ShortThread(
                timestamps.parse(parent) or 0,
                timestamps.parse(thread.latest_reply) or 0,
                min(max(thread.awaited, 1), timestamps.SECOND),
            )
            for parent, thread in self._open.items()
        )
        if len(found) > MAX_LISTED:
            rest = found[MAX_LISTED:]
            missing = sum(thread.missing for thread in rest)
            first_due = min(thread.latest_reply for thread in rest)
            found[MAX_LISTED:] = [ShortThread(rest[0].parent, first_due, missing)]
        return found
