"""An item is all the copies of one thing. What changed in it since an earlier read?

`slackmodel.copies` decides which copy wins.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from connector.policy.receipts import Marks
from slackmodel import copies
from slackmodel.copies import UNREADABLE, Copy, CopyOrigin, RankedCopy
from slackmodel.payloads import Unreadable
from slackmodel.records import Data

# A copy as it is read: its key, the archive's name, the chunk id, then the table's own columns.
ArchiveRow = tuple[Any, ...]
KEY, ARCHIVE, CHUNK, CONTENT = range(4)
# It is given a row's key and then the table's own columns.
Decode = Callable[..., Copy]


class Deletion(Struct, gc=False):
    record: Data

    @property
    def stream(self) -> str:
        return self.record.stream

    @property
    def item_key(self) -> str:
        return self.record.item_key


Change = Data | Deletion


class Item(Struct, gc=False):
    """A message, user, channel or file: all its rows, and the records of the copy that wins."""

    rows: list[ArchiveRow]
    records: list[Data]
    # Whether the newest copy is unreadable. The one before then stands in.
    unreadable: bool
    # Oldest first. None when all rows are alike, which needs no ranking.
    copies: list[RankedCopy] | None = None

    @property
    def at(self) -> int:
        """A message's timestamp; zero for anything else."""
        key = self.rows[0][KEY]
        return key if isinstance(key, int) else 0

    def records_at(self, marks: Marks) -> list[Data]:
        """The records that a read up to `marks` delivered."""
        if self.copies is None:
            is_read = any(was_read(row[ARCHIVE], row[CHUNK], marks) for row in self.rows)
            return self.records if is_read else []
        return _latest([self.copies[index] for index in self._read_up_to(marks)])

    def changes_since(self, marks: Marks) -> list[Change]:
        """What brings a store up to date from a read up to `marks`.

        Any copy that has won since then may be in the store, because a run that failed before
        its commit may have written it. That is what catches an edit that was taken back.
        """
        delivered = {record.id: record for record in self.records_at(marks)}
        if self.copies is None:
            return [] if delivered else list(self.records)
        first_unread = max(self._read_up_to(marks), default=-1) + 1
        maybe_stored = [delivered, *copies.records_after_each(self.copies)[first_unread:]]
        changed = [r for r in self.records if any(old.get(r.id) != r for old in maybe_stored)]
        keys = {record.id for record in self.records}
        gone = {key: r for old in maybe_stored for key, r in old.items() if key not in keys}
        return [*changed, *(Deletion(record) for record in gone.values() if record.removable)]

    def had_other_winner_after(self, time: int) -> bool:
        """Whether a copy that may have won since `time` differs from the one that wins now.

        That includes the best of the earlier ones, which won while a rebuild lacked the others.
        """
        states = copies.records_after_each(self.copies or ())
        pairs = list(zip(self.copies or (), states, strict=True))
        earlier = [state for copy, state in pairs if copy.recency.fetched <= time]
        later = [state for copy, state in pairs if copy.recency.fetched > time]
        return any(state != states[-1] for state in [*earlier[-1:], *later])

    def _read_up_to(self, marks: Marks) -> list[int]:
        """Indexes into `copies`."""
        origins = enumerate(copy.origin for copy in self.copies or ())
        return [index for index, at in origins if was_read(at.archive, at.chunk, marks)]


def was_read(archive: str, chunk: int, marks: Marks) -> bool:
    return archive in marks and chunk <= marks[archive].chunk


def resolve(
    rows: list[ArchiveRow], decode: Decode, origin: Callable[[ArchiveRow], CopyOrigin]
) -> Item:
    """Each archive's `rows` are in the order that they were written."""
    first = rows[0]
    if len(rows) == 1 or all(row[CONTENT:] == first[CONTENT:] for row in rows):
        copy = _decoded(decode, first)
        return Item(rows, copy.records, copy is UNREADABLE)
    by_content = {row[CONTENT:]: row for row in rows}
    distinct = {content: _decoded(decode, row) for content, row in by_content.items()}
    ranked = copies.ranked([(distinct[row[CONTENT:]], origin(row)) for row in rows])
    return Item(rows, _latest(ranked), bool(ranked) and ranked[-1].copy is UNREADABLE, ranked)


def _decoded(decode: Decode, row: ArchiveRow) -> Copy:
    try:
        return decode(row[KEY], *row[CONTENT:])
    except Unreadable:
        return UNREADABLE


def _latest(ranked: list[RankedCopy]) -> list[Data]:
    return list(copies.records_after_each(ranked)[-1].values()) if ranked else []
