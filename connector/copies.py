"""Every fetch adds a copy of a thing. Which copy wins, and what changed since an earlier read?"""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct

from connector import timestamps
from connector.payloads import Unreadable
from connector.records import Change, Data, Deletion, Message

# One archive row: its key, the archive's name, the chunk id, then the table's own columns.
Copy = tuple[Any, ...]
KEY, ARCHIVE, CHUNK, CONTENT = range(4)
# The highest chunk id that a read took in, by archive name.
Limits = Mapping[str, int]
Records = dict[str, Data]
# When a copy was fetched, and whether that is known or, for a merged, converted or orphaned
# one, only estimated.
Age = tuple[int, bool]


class Rendition(Struct, gc=False):
    """One copy's records. `cut_off` holds the key prefixes of lists that Slack shortened."""

    records: list[Data]
    cut_off: tuple[str, ...] = ()


STUB = Rendition([])
UNREADABLE = Rendition([])


class Version(Struct, gc=False):
    copy: Copy
    fetched: int
    rendition: Rendition


class Item(Struct, gc=False):
    """A message or an entity: all its copies, and the records that they amount to."""

    copies: list[Copy]
    records: list[Data]
    unreadable: bool
    # Oldest first. None when all copies are alike, which needs no ranking.
    versions: list[Version] | None = None

    @property
    def at(self) -> int:
        """A message's timestamp; zero for an entity."""
        key = self.copies[0][KEY]
        return key if isinstance(key, int) else 0

    def held(self, limits: Limits) -> list[Data]:
        """The records that a read up to `limits` delivered."""
        if self.versions is None:
            return self.records if any(_within(copy, limits) for copy in self.copies) else []
        return _latest(v for v in self.versions if _within(v.copy, limits))

    def owed(self, limits: Limits) -> list[Change]:
        """What brings a store up to date from a read up to `limits`.

        Any copy that has won since then counts as possibly stored: a run that failed before
        its commit may have written it. That is what catches an edit that was taken back.
        """
        held = {record.id: record for record in self.held(limits)}
        if self.versions is None:
            return [] if held else list(self.records)
        seen = [i for i, version in enumerate(self.versions) if _within(version.copy, limits)]
        possible = [held, *_states(self.versions)[seen[-1] + 1 if seen else 0 :]]
        changed = [r for r in self.records if any(state.get(r.id) != r for state in possible)]
        now = {record.id for record in self.records}
        gone = {k: r for state in possible for k, r in state.items() if k not in now}
        return [*changed, *(Deletion(record) for record in gone.values() if record.removable)]

    def wavered(self, since: int) -> bool:
        """Whether a copy fetched after `since` differs from the winner."""
        if self.versions is None:
            return False
        states = _states(self.versions)
        pairs = zip(self.versions, states, strict=True)
        return any(version.fetched > since and state != states[-1] for version, state in pairs)


def resolve(
    copies: list[Copy], render: Callable[[Copy], Rendition], fetched: Callable[[Copy], Age]
) -> Item:
    """The most recently fetched real copy wins. If it is unreadable, the one before stands in.

    Each archive's `copies` are in the order that they were written.
    """
    if len(copies) == 1 or _alike(copies):
        try:
            return Item(copies, render(copies[0]).records, False)
        except Unreadable:
            return Item(copies, [], True)
    return _contested(copies, render, fetched)


def _alike(copies: list[Copy]) -> bool:
    content = copies[0][CONTENT:]
    return all(copy[CONTENT:] == content for copy in copies)


def _contested(
    copies: list[Copy], render: Callable[[Copy], Rendition], fetched: Callable[[Copy], Age]
) -> Item:
    renditions: dict[Copy, Rendition] = {}
    for copy in copies:
        if copy[CONTENT:] not in renditions:
            renditions[copy[CONTENT:]] = _attempt(render, copy)
    versions: list[Version] = []
    clock: dict[str, int] = {}
    for copy in sorted(copies, key=itemgetter(ARCHIVE)):
        if (rendition := renditions[copy[CONTENT:]]) is STUB:
            continue
        time, exact = fetched(copy)
        if exact:
            # Within an archive a later fetch is newer even if the clock was set back.
            time = clock[copy[ARCHIVE]] = max(time, clock.get(copy[ARCHIVE], 0))
        else:
            shown = _last_event(rendition)
            is_behind = shown < max(map(_last_event, renditions.values()))
            time = shown if is_behind else max(time, shown)
        versions.append(Version(copy, time, rendition))
    versions.sort(key=attrgetter("fetched"))
    unreadable = bool(versions) and versions[-1].rendition is UNREADABLE
    return Item(copies, _latest(versions), unreadable, versions)


def _attempt(render: Callable[[Copy], Rendition], copy: Copy) -> Rendition:
    try:
        return render(copy)
    except Unreadable:
        return UNREADABLE


def _last_event(rendition: Rendition) -> int:
    """A copy is at least as new as the last edit or reply that it shows. A tombstone is final."""
    message = rendition.records[0] if rendition.records else None
    if not isinstance(message, Message):
        return 0
    if message.is_tombstone:
        return timestamps.END
    return max(timestamps.parse(ts) or 0 for ts in (message.edited_ts, message.latest_reply))


def _within(copy: Copy, limits: Limits) -> bool:
    chunk: int = copy[CHUNK]
    return chunk <= limits.get(copy[ARCHIVE], -1)


def _latest(versions: Iterable[Version]) -> list[Data]:
    states = _states(versions)
    return list(states[-1].values()) if states else []


def _states(versions: Iterable[Version]) -> list[Records]:
    """The records after each version. A cut-off list keeps what earlier copies showed of it."""
    states: list[Records] = []
    state: Records = {}
    previous = None
    for version in versions:
        rendition = version.rendition
        if rendition is not previous and rendition is not UNREADABLE:
            earlier = state if rendition.cut_off else {}
            state = {record.id: record for record in rendition.records}
            state |= {k: r for k, r in earlier.items() if k.rpartition(":")[0] in rendition.cut_off}
            previous = rendition
        states.append(state)
    return states
