"""Reading items from the archives in key order and in bounded memory."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import msgspec

from connector import payloads, queries, records, render, timestamps
from connector.archive import Archive
from connector.copies import ARCHIVE, CHUNK, KEY, Age, Copy, Item, Limits, Rendition, resolve
from connector.sources import Sources
from connector.threads import MAX_LISTED, ShortThread, ThreadWatch
from connector.timestamps import END

BATCH = 256
BATCH_COPIES = 4_096
# With more new rows than this in one channel, reading all of it takes less memory.
MAX_CHANGES = 100_000
# An entity is copied on every fetch. A whole read looks this far back for members who left.
RECENT_COPIES = 32

_key = itemgetter(KEY)
# A broadcast's copy of its parent, and when that was fetched.
_Root = tuple[int, payloads.Root]


class Movement:
    """Which channels have rows above some limits, asked of each archive once."""

    def __init__(self) -> None:
        self._channels: dict[tuple[str, int], frozenset[str]] = {}

    def above(self, archive: Archive, limits: Limits) -> frozenset[str]:
        if archive.name not in limits:
            return archive.with_messages
        key = archive.name, limits[archive.name]
        if key not in self._channels:
            self._channels[key] = frozenset(archive.column(queries.CHANNELS_ABOVE, [key[1]]))
        return self._channels[key]


class MessageFeed:
    """One channel's messages. Reading them also brings `short` up to date."""

    counted: type[records.Data] = records.Message
    streams: tuple[str, ...] = records.MESSAGE_STREAMS

    def __init__(
        self,
        sources: Sources,
        channel: str,
        movement: Movement | None = None,
        short: tuple[ShortThread, ...] = (),
    ) -> None:
        self.short = short
        self._sources, self._channel, self._movement = sources, channel, movement or Movement()
        self._archives = [archive for archive in sources if channel in archive.with_messages]

    def everything(self) -> Iterator[list[Item]]:
        for archive in self._archives:
            archive.prepare_to_sort()
        return self._items(self._copies(queries.MESSAGES))

    def moved(self, limits: Limits) -> bool:
        return any(self._channel in self._movement.above(a, limits) for a in self._archives)

    def changes(self, limits: Limits) -> Iterator[list[Item]] | None:
        """Touched and short threads are read whole, so that their replies can be counted."""
        rows: list[tuple[int, int | None]] = []
        for archive in self._archives:
            parameters = self._channel, limits.get(archive.name, -1), MAX_CHANGES
            rows += archive.rows(queries.MESSAGES_ABOVE, parameters)
        if len(rows) >= MAX_CHANGES or len(self.short) > MAX_LISTED:
            return None
        threads = {parent or at for at, parent in rows} | {t.parent for t in self.short}
        return self._items(self._thread_copies(threads, [at for at, _ in rows]))

    def has_message_until(self, until: int) -> bool:
        return any(archive.has_message(self._channel, until=until) for archive in self._archives)

    def _copies(self, sql: str, **more: str) -> Iterator[Copy]:
        parameters = {"channel": self._channel, **more}
        return _merged(a.rows(sql, {"archive": a.name, **parameters}) for a in self._archives)

    def _thread_copies(self, threads: set[int], others: Iterable[int] = ()) -> Iterator[Copy]:
        keys = threads.union(others)
        for archive in self._archives:
            keys.update(archive.column(queries.THREAD_MEMBERS, [self._channel, _json(threads)]))
        return self._copies(queries.MESSAGES_BY_ID, keys=_json(keys))

    def _resolved(self, copies: Iterator[Copy]) -> Iterator[list[Item]]:
        return _resolved(copies, partial(render.message, self._channel), self._fetched)

    def _items(self, copies: Iterator[Copy]) -> Iterator[list[Item]]:
        watch, roots = ThreadWatch(), dict[str, _Root]()
        for batch in self._resolved(copies):
            for item in batch:
                message: Any = item.records and item.records[0]
                if message and (message.thread_ts or message.reply_count):
                    watch.see(message)
                    if message.subtype == "thread_broadcast" and message.thread_ts:
                        self._note_root(message.thread_ts, item, roots)
            yield batch
        self._count_by_roots(watch, roots)
        self.short = tuple(watch.short())

    def _note_root(self, thread: str, broadcast: Item, roots: dict[str, _Root]) -> None:
        for copy in broadcast.copies:
            with suppress(payloads.Unreadable):
                root, fetched = payloads.broadcast(copy[-1]).root, self._fetched(copy)[0]
                if root and (thread not in roots or fetched >= roots[thread][0]):
                    roots[thread] = fetched, root

    def _count_by_roots(self, watch: ThreadWatch, roots: dict[str, _Root]) -> None:
        """A broadcast carries a copy of its parent, and slackdump never follows it to the thread.

        Where that copy is the newest there is, the thread's replies are counted again against it.
        """
        threads = {at: ts for ts in roots if (at := timestamps.parse(ts))}
        if not threads:
            return
        for copy in self._copies(queries.MESSAGES_BY_ID, keys=_json(threads)):
            if copy[KEY] in threads and self._fetched(copy)[0] >= roots[threads[copy[KEY]]][0]:
                del threads[copy[KEY]]
        for ts in threads.values():
            _, root = roots[ts]
            watch.expect(ts, root.reply_count, root.latest_reply)
        for batch in self._resolved(self._thread_copies(set(threads))):
            for item in batch:
                message: Any = item.records and item.records[0]
                if message and message.thread_ts not in (message.ts, None):
                    watch.see(message)

    def _fetched(self, copy: Copy) -> Age:
        # `tools cleanup` leaves rows without their chunk, and its id is then used again.
        time, exact, channel = self._sources.archives[copy[ARCHIVE]].chunk(copy[CHUNK])
        return (time, exact) if channel in (self._channel, None) else (0, False)


class EntityFeed:
    def __init__(
        self,
        sources: Sources,
        where: queries.Entities,
        record: type[records.Data],
        render: Callable[[Copy], Rendition],
    ) -> None:
        self.counted = record
        self.streams: tuple[str, ...] = (record.stream,)
        self._sources, self._where, self._render = sources, where, render

    def everything(self) -> Iterator[list[Item]]:
        depth = RECENT_COPIES if self.counted.removable else 2
        return self._items(_all_copies(self._sources, self._where, depth))

    def moved(self, limits: Limits) -> bool:
        return next(self._keys_above(limits), None) is not None

    def changes(self, limits: Limits) -> Iterator[list[Item]]:
        return self._items(_copies(self._sources, self._where, self._keys_above(limits), limits, 1))

    def _keys_above(self, limits: Limits) -> Iterator[Copy]:
        sql = self._where.keys_above
        return _merged(a.rows(sql, [limits.get(a.name, -1)]) for a in self._sources)

    def _items(self, copies: Iterator[Copy]) -> Iterator[list[Item]]:
        # A member list is one copy but many records, so its batches are small.
        size = 4 if self.counted.removable else BATCH
        return _resolved(copies, self._render, partial(_fetched, self._sources), size)


def channel_payloads(sources: Sources) -> Iterator[tuple[str, payloads.Channel]]:
    """Each channel as it was last fetched. The `channels` stream names the unreadable ones."""
    for channel, copies in groupby(_all_copies(sources, queries.CHANNELS, depth=1), _key):
        newest = max(copies, key=lambda copy: (_fetched(sources, copy), copy[CHUNK]))
        with suppress(payloads.Unreadable):
            yield channel, payloads.channel(newest[-1])


def _all_copies(sources: Sources, where: queries.Entities, depth: int) -> Iterator[Copy]:
    keys = _merged(archive.rows(where.keys) for archive in sources)
    return _copies(sources, where, keys, dict.fromkeys(sources.archives, END), depth)


def _copies(
    sources: Sources, where: queries.Entities, rows: Iterator[Copy], limits: Limits, depth: int
) -> Iterator[Copy]:
    keys = (key for key, _ in groupby(rows, _key))
    while batch := list(islice(keys, BATCH)):
        common = {"keys": _json(batch), "depth": depth}
        yield from _merged(
            archive.rows(where.copies, {"archive": name, "limit": limits.get(name, -1), **common})
            for name, archive in sources.archives.items()
        )


def _fetched(sources: Sources, copy: Copy) -> Age:
    return sources.archives[copy[ARCHIVE]].chunk(copy[CHUNK])[:2]


def _merged(streams: Iterable[Iterator[Copy]]) -> Iterator[Copy]:
    sorted_streams = list(streams)
    if len(sorted_streams) == 1:
        return sorted_streams[0]
    return heapq.merge(*sorted_streams, key=_key)


def _resolved(
    copies: Iterator[Copy],
    render: Callable[[Copy], Rendition],
    fetched: Callable[[Copy], Age],
    most: int = BATCH,
) -> Iterator[list[Item]]:
    """Batches shrink where items have many copies, as frequent resumes give them."""
    groups, size = groupby(copies, _key), min(most, 16)
    while batch := [resolve(list(group), render, fetched) for _, group in islice(groups, size)]:
        yield batch
        weight = sum([len(item.copies) for item in batch])
        size = min(most, 1 + BATCH_COPIES * len(batch) // weight)


def _json(keys: Iterable[object]) -> str:
    return msgspec.json.encode(list(keys)).decode()
