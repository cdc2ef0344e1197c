"""Gathering copies into batches, because a day's file often has only a few messages.

A thread stores one batch while the next is read.
"""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import Any

from msgspec import Struct, field

from connector.archive.exports.distinct_copies import CopyTable, DistinctCopies, Row
from protocol.batches import ROWS_PER_STATEMENT

_MOST_BYTES = 4 * 1024**2


class _Batch(Struct):
    """It becomes one chunk."""

    channel: str | None
    # By their keys.
    rows: dict[Any, Row] = field(default_factory=dict)
    size: int = 0

    def takes(self, row: Row) -> bool:
        """Not a second, different copy of one thing. Their chunks must tell which came last."""
        has_room = len(self.rows) < ROWS_PER_STATEMENT and self.size < _MOST_BYTES
        return has_room and (row[0] not in self.rows or self.rows[row[0]] == row)


class CopyQueue:
    """Each table gets its copies in the order in which they were added."""

    def __init__(self, copies: DistinctCopies, thread: Executor) -> None:
        self._copies, self._thread = copies, thread
        self._batches: dict[CopyTable, _Batch] = {}
        self._storing: Future[None] | None = None

    def add(self, table: CopyTable, rows: Iterable[Row], channel: str | None = None) -> None:
        batch = self._batches.get(table)
        for row in rows:
            if not (batch and batch.channel == channel and batch.takes(row)):
                self._hand_over(table)
                batch = self._batches[table] = _Batch(channel)
            batch.rows[row[0]] = row
            batch.size += len(row[-1])

    def flush(self) -> None:
        """Afterwards all copies are in the archive, and the thread is not using it."""
        for table in list(self._batches):
            self._hand_over(table)
        self._wait()

    def _hand_over(self, table: CopyTable) -> None:
        if batch := self._batches.pop(table, None):
            self._wait()
            store = self._copies.prepare(table, batch.rows.values(), batch.channel)
            self._storing = self._thread.submit(store)

    def _wait(self) -> None:
        if self._storing:
            self._storing.result()
