"""Gathering copies into batches, because a day's file often has only a few messages.

A thread stores one batch while the next is read.
"""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import Any

from connector.archive.exports.distinct_copies import MOST_ROWS, CopyTable, DistinctCopies, Row

_MOST_BYTES = 4 * 1024**2
# A table and a channel.
_Place = tuple[CopyTable, str | None]


class CopyQueue:
    def __init__(self, copies: DistinctCopies, thread: Executor) -> None:
        self._copies, self._thread = copies, thread
        # Each place's rows, by their keys.
        self._batches: dict[_Place, dict[Any, Row]] = {}
        self._bytes = 0
        self._storing: Future[None] | None = None

    def add(self, table: CopyTable, rows: Iterable[Row], channel: str | None = None) -> None:
        """Two copies of one thing never share a batch, so that its chunk tells which came last."""
        place = table, channel
        batch = self._batches.setdefault(place, {})
        for row in rows:
            if len(batch) == MOST_ROWS or batch.get(row[0], row) != row:
                self._hand_over(place)
                batch = self._batches[place] = {}
            if batch.setdefault(row[0], row) is row:
                self._bytes += len(row[-1])
        if self._bytes > _MOST_BYTES:
            self._hand_over(*self._batches)

    def flush(self) -> None:
        """Afterwards all copies are in the archive, and the thread is not using it."""
        self._hand_over(*self._batches)
        self._wait()

    def _hand_over(self, *places: _Place) -> None:
        for table, channel in places:
            if batch := self._batches.pop((table, channel)):
                self._bytes -= sum([len(row[-1]) for row in batch.values()])
                self._wait()
                store = self._copies.prepare(table, batch.values(), channel)
                self._storing = self._thread.submit(store)

    def _wait(self) -> None:
        if self._storing:
            self._storing.result()
