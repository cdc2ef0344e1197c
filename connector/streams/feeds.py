"""Feeds: one channel's messages, or one other stream, as batches of items in key order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from connector.archive.rows import EntityRows, MessageRows, key_of
from connector.archive.sources import Sources
from connector.policy.items import KEY, ArchiveRow, Decode, Item, resolve
from connector.policy.receipts import Marks
from connector.policy.threads import MAX_LISTED, IncompleteThread, ReplyCounter
from slackmodel import messages, payloads, timestamps
from slackmodel.copies import Copy, Recency, recency_to_send
from slackmodel.payloads import Unreadable

BATCH_ITEMS = 256
BATCH_ROWS = 4_096
# A whole read looks this many member lists back for people who left.
RECENT_LISTS = 32

# A broadcast's copy of its parent, and when that was fetched.
_Root = tuple[int, payloads.Root]


class Feed(ABC):
    rows: MessageRows | EntityRows
    _decode: Decode

    @abstractmethod
    def everything(self) -> Iterator[list[Item]]: ...

    @abstractmethod
    def changes(self, marks: Marks) -> Iterator[list[Item]] | None:
        """At least the items with a row after `marks`; None if only a whole read will do."""

    def recency(self, item: Item) -> Recency:
        return recency_to_send(item.records, item.copies, map(self.rows.origin, item.rows))

    def _batches(self, rows: Iterator[ArchiveRow], most: int = BATCH_ITEMS) -> Iterator[list[Item]]:
        """Batches shrink where items have many rows, as frequent resumes give them."""
        groups, size = groupby(rows, key_of), min(most, 16)
        decode, origin = self._decode, self.rows.origin
        while batch := [resolve(list(group), decode, origin) for _, group in islice(groups, size)]:
            yield batch
            size = min(most, 1 + BATCH_ROWS * len(batch) // sum([len(item.rows) for item in batch]))


class MessageFeed(Feed):
    """Reading it to the end also brings `incomplete_threads` up to date."""

    rows: MessageRows

    def __init__(
        self,
        sources: Sources,
        channel: str,
        incomplete_threads: tuple[IncompleteThread, ...] = (),
        decode: Callable[[str, int, bytes], Copy] = messages.message,
    ) -> None:
        self.rows, self.incomplete_threads = MessageRows(sources, channel), incomplete_threads
        self._decode = partial(decode, channel)

    def everything(self) -> Iterator[list[Item]]:
        return self._counting_replies(self.rows.everything())

    def changes(self, marks: Marks) -> Iterator[list[Item]] | None:
        """Changed and incomplete threads are read whole, so that their replies can be counted."""
        keys = self.rows.keys_after(marks)
        if keys is None or len(self.incomplete_threads) > MAX_LISTED:
            return None
        threads = {parent or key for key, parent in keys}
        threads.update(thread.parent for thread in self.incomplete_threads)
        return self._counting_replies(self.rows.of_threads(threads, [key for key, _ in keys]))

    def _counting_replies(self, rows: Iterator[ArchiveRow]) -> Iterator[list[Item]]:
        counter, roots = ReplyCounter(), dict[str, _Root]()
        for batch in self._batches(rows):
            for item in filter(attrgetter("records"), batch):
                message: Any = item.records[0]
                if message.reply_count and message.thread_ts in (message.ts, None):
                    counter.parent(message.ts, message.reply_count, message.latest_reply)
                elif message.thread_ts:
                    counter.reply(message.thread_ts, message.ts)
                    if message.subtype == "thread_broadcast":
                        self._note_root(message.thread_ts, item, roots)
            yield batch
        self._count_against_roots(counter, roots)
        self.incomplete_threads = counter.incomplete()

    def _note_root(self, thread: str, broadcast: Item, roots: dict[str, _Root]) -> None:
        for row in broadcast.rows:
            with suppress(Unreadable):
                root = payloads.root(bytes(payloads.extras(row[-1]).root))
                fetched = self.rows.origin(row).fetched
                if thread not in roots or fetched >= roots[thread][0]:
                    roots[thread] = fetched, root

    def _count_against_roots(self, counter: ReplyCounter, roots: dict[str, _Root]) -> None:
        """A broadcast carries a copy of its parent, and slackdump never follows it to the thread.

        Where that copy is the newest there is, the thread's replies are counted again against it.
        """
        threads = {key: ts for ts in roots if (key := timestamps.parse(ts))}
        if not threads:
            return
        for row in self.rows.of_messages(threads):
            if row[KEY] in threads and self.rows.origin(row).fetched >= roots[threads[row[KEY]]][0]:
                del threads[row[KEY]]
        for ts in threads.values():
            _, root = roots[ts]
            counter.parent(ts, root.reply_count, root.latest_reply)
        for batch in self._batches(self.rows.of_threads(set(threads))):
            for item in batch:
                message: Any = item.records and item.records[0]
                if message and message.thread_ts not in (message.ts, None):
                    counter.reply(message.thread_ts, message.ts)


class EntityFeed(Feed):
    """With `is_list`, one row is a whole member list, which makes many records."""

    rows: EntityRows

    def __init__(self, rows: EntityRows, decode: Decode, *, is_list: bool) -> None:
        self.rows, self._decode = rows, decode
        self._depth, self._most = (RECENT_LISTS, 4) if is_list else (2, BATCH_ITEMS)

    def everything(self) -> Iterator[list[Item]]:
        return self._batches(self.rows.everything(self._depth), self._most)

    def changes(self, marks: Marks) -> Iterator[list[Item]]:
        return self._batches(self.rows.after(marks), self._most)
