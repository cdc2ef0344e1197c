"""A stretch of a channel as Slack shows it: its messages outside threads, in order."""

from itertools import islice

from msgspec import Struct

from highwater.dates import END, Period
from highwater.search.index.reader import Entry, Index


class Stretch(Struct):
    # Oldest first.
    keys: list[str]
    # The time in which these are all that there are. It is open where the channel ends.
    period: Period


def beginning_at(index: Index, channel: str, time: int, limit: int, earlier: int = 0) -> Stretch:
    """With some `earlier` ones, for context. After the channel's last message, its end."""
    later = _entries(index, channel, Period(since=time), limit + 1)
    if not later:
        return ending_at(index, channel, END, limit)
    before = _entries(index, channel, Period(until=time), earlier + 1, newest_first=True)
    shown = [*reversed(before[:earlier]), *later[:limit]]
    since = min(time, shown[0].sent) if before[earlier:] else 0
    return Stretch(_keys(shown), Period(since, later[limit].sent if later[limit:] else END))


def ending_at(index: Index, channel: str, time: int, limit: int) -> Stretch:
    before = _entries(index, channel, Period(until=time), limit + 1, newest_first=True)
    if not before and time < END:
        return beginning_at(index, channel, 0, limit)
    since = before[limit].sent + 1 if before[limit:] else 0
    has_later = time < END and _entries(index, channel, Period(since=time), 1)
    return Stretch(_keys(before[:limit])[::-1], Period(since, time if has_later else END))


def _entries(
    index: Index, channel: str, period: Period, limit: int, *, newest_first: bool = False
) -> list[Entry]:
    if period.since >= period.until:
        return []
    found = index.in_channel(channel, period, "readable", newest_first=newest_first)
    return list(islice(found, limit))


def _keys(entries: list[Entry]) -> list[str]:
    return [entry.key for entry in entries]
