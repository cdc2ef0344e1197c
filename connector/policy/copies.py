"""Every fetch adds a copy of a thing. Which copy wins, and what changed since an earlier read?"""

from collections.abc import Callable, Iterable
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from connector.errors import Unreadable
from connector.policy.changes import Change, Deletion
from connector.policy.receipts import Marks
from slackmodel.copies import Recency
from slackmodel.records import Data

# A copy as it is read: its key, the archive's name, the chunk id, then the table's own columns.
ArchiveRow = tuple[Any, ...]
KEY, ARCHIVE, CHUNK, CONTENT = range(4)
# When a row was fetched, and whether that is exact. For a merged, converted or imported row it is
# only an estimate.
FetchTime = tuple[int, bool]
_RecordsByKey = dict[str, Data]


class Copy(Struct, gc=False):
    """What one row says, as records."""

    records: list[Data]
    # The key prefixes of lists that Slack shortened, such as the people behind a reaction.
    cut_off: tuple[str, ...] = ()
    readable: bool = True
    has_placeholder: bool = False
    # Filled in only where copies have to be ranked.
    row: ArchiveRow = ()
    recency: Recency = Recency()
    is_from_slack: bool = True


# What a row stands for if it holds nothing of the thing itself. It never wins.
PLACEHOLDER = Copy([])
Render = Callable[[ArchiveRow], Copy]


class Item(Struct, gc=False):
    """A message, user, channel or file: all its rows, and the records of the copy that wins."""

    rows: list[ArchiveRow]
    records: list[Data]
    unreadable: bool
    # Oldest first. None when all rows are alike, which needs no ranking.
    copies: list[Copy] | None = None

    @property
    def at(self) -> int:
        """A message's timestamp; zero for anything else."""
        key = self.rows[0][KEY]
        return key if isinstance(key, int) else 0

    def records_at(self, marks: Marks) -> list[Data]:
        """The records that a read up to `marks` delivered."""
        if self.copies is None:
            return self.records if any(was_read(row, marks) for row in self.rows) else []
        return _latest(copy for copy in self.copies if was_read(copy.row, marks))

    def changes_since(self, marks: Marks) -> list[Change]:
        """What brings a store up to date from a read up to `marks`.

        Any copy that has won since then may be in the store, because a run that failed before
        its commit may have written it. That is what catches an edit that was taken back.
        """
        delivered = {record.id: record for record in self.records_at(marks)}
        if self.copies is None:
            return [] if delivered else list(self.records)
        read = [i for i, copy in enumerate(self.copies) if was_read(copy.row, marks)]
        maybe_stored = [delivered, *_after_each(self.copies)[read[-1] + 1 if read else 0 :]]
        changed = [r for r in self.records if any(old.get(r.id) != r for old in maybe_stored)]
        keys = {record.id for record in self.records}
        gone = {key: r for old in maybe_stored for key, r in old.items() if key not in keys}
        return [*changed, *(Deletion(record) for record in gone.values() if record.removable)]

    def had_other_winner_after(self, time: int) -> bool:
        """Whether a copy fetched after `time` differs from the one that wins now."""
        if self.copies is None:
            return False
        states = _after_each(self.copies)
        pairs = zip(self.copies, states, strict=True)
        return any(copy.recency.fetched > time and state != states[-1] for copy, state in pairs)


def was_read(row: ArchiveRow, marks: Marks) -> bool:
    mark = marks.get(row[ARCHIVE])
    return mark is not None and bool(row[CHUNK] <= mark.chunk)


def resolve(
    rows: list[ArchiveRow], render: Render, fetch_time: Callable[[ArchiveRow], FetchTime]
) -> Item:
    """The real copy with the highest `Recency` wins. If it is unreadable, the one before stands in.

    Each archive's `rows` are in the order that they were written.
    """
    if len(rows) == 1 or _alike(rows):
        try:
            return Item(rows, render(rows[0]).records, False)
        except Unreadable:
            return Item(rows, [], True)
    copies = _ranked(rows, render, fetch_time)
    return Item(rows, _latest(copies), bool(copies) and not copies[-1].readable, copies)


def recency_of(item: Item, fetched: Callable[[ArchiveRow], int]) -> Recency:
    """No lower than that of any of its copies, so that a store which has one of them takes it."""
    if item.copies is None:
        edited = item.records[0].last_edit() if item.records else 0
    else:
        edited = max((copy.recency.edited for copy in item.copies), default=0)
    return Recency(edited, max(map(fetched, item.rows)))


def _alike(rows: list[ArchiveRow]) -> bool:
    content = rows[0][CONTENT:]
    return all(row[CONTENT:] == content for row in rows)


def _ranked(
    rows: list[ArchiveRow], render: Render, fetch_time: Callable[[ArchiveRow], FetchTime]
) -> list[Copy]:
    """The real copies, oldest first."""
    by_content: dict[ArchiveRow, Copy] = {}
    for row in rows:
        if row[CONTENT:] not in by_content:
            by_content[row[CONTENT:]] = _render_or_unreadable(render, row)
    latest_edit = max(map(_last_edit, by_content.values()))
    latest_event = max(map(_last_event, by_content.values()))
    copies: list[Copy] = []
    reached: dict[str, Recency] = {}
    for row in sorted(rows, key=itemgetter(ARCHIVE)):
        if (copy := by_content[row[CONTENT:]]) is PLACEHOLDER:
            continue
        time, is_exact = fetch_time(row)
        edited = _last_edit(copy) if copy.readable else latest_edit
        if is_exact:
            # Within an archive a later row is newer, even if the clock was set back.
            before = reached.get(row[ARCHIVE], Recency())
            recency = Recency(max(edited, before.edited), max(time, before.fetched))
            reached[row[ARCHIVE]] = recency
        else:
            # It is at least as new as what it shows, and older than a copy that shows more.
            shown = _last_event(copy)
            recency = Recency(edited, shown if shown < latest_event else max(time, shown))
        copies.append(replace(copy, row=row, recency=recency, is_from_slack=is_exact))
    return sorted(copies, key=attrgetter("recency"))


def _render_or_unreadable(render: Render, row: ArchiveRow) -> Copy:
    try:
        return render(row)
    except Unreadable:
        return Copy([], readable=False)


def _last_edit(copy: Copy) -> int:
    return copy.records[0].last_edit() if copy.records else 0


def _last_event(copy: Copy) -> int:
    return copy.records[0].last_event() if copy.records else 0


def _latest(copies: Iterable[Copy]) -> list[Data]:
    states = _after_each(copies)
    return list(states[-1].values()) if states else []


def _after_each(copies: Iterable[Copy]) -> list[_RecordsByKey]:
    """The records after each copy. A list that is cut off keeps what earlier copies showed."""
    states: list[_RecordsByKey] = []
    state: _RecordsByKey = {}
    previous = None
    for copy in copies:
        if copy.readable and copy.records is not previous:
            before, earlier = state, state if copy.cut_off else {}
            state = {record.id: record for record in copy.records}
            state |= {k: r for k, r in earlier.items() if k.rpartition(":")[0] in copy.cut_off}
            if copy.has_placeholder:
                state = {k: r.over(before[k]) if k in before else r for k, r in state.items()}
            if not copy.is_from_slack:
                state = {k: r.inheriting(before[k]) if k in before else r for k, r in state.items()}
            previous = copy.records
        states.append(state)
    return states
