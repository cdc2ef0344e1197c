"""A stretch of a channel as Slack shows it: its messages outside threads, in order."""

from itertools import islice
from typing import NamedTuple

from highwater.tables.messages import Entry, MessageTable, Which
from slackmodel.spans import Span
from slackmodel.timestamps import END

# How many messages are shown on each side of one that is in no thread.
AROUND = 5


class Stretch(NamedTuple):
    # Oldest first.
    entries: list[Entry]
    # The time in which these are all that there are. It is open where the channel ends.
    span: Span


class Stretches:
    def __init__(self, table: MessageTable, channel: str, which: Which) -> None:
        self._table, self._channel, self._which = table, channel, which

    def around(self, time: int) -> Stretch:
        before, rest = self._before(time, AROUND), self._from(time, AROUND + 1)
        since = before[-1].sent if len(before) == AROUND else 0
        until = rest[-1].sent + 1 if len(rest) > AROUND else END
        return Stretch([*reversed(before), *rest], Span(since, until))

    def beginning_at(self, time: int, limit: int, earlier: int = 0) -> Stretch:
        """With some `earlier` ones, for context. After the channel's last message, its end."""
        if not (later := self._from(time, limit + 1)):
            return self.ending_at(END, limit)
        before = self._before(time, earlier + 1)
        shown = [*reversed(before[:earlier]), *later[:limit]]
        since = min(time, shown[0].sent) if before[earlier:] else 0
        return Stretch(shown, Span(since, later[limit].sent if later[limit:] else END))

    def ending_at(self, time: int, limit: int) -> Stretch:
        if not (before := self._before(time, limit + 1)) and time < END:
            return self.beginning_at(0, limit)
        since = before[limit].sent + 1 if before[limit:] else 0
        return Stretch(before[:limit][::-1], Span(since, time if self._from(time, 1) else END))

    def _from(self, time: int, limit: int) -> list[Entry]:
        return list(islice(self._table.in_channel(self._channel, Span(time), self._which), limit))

    def _before(self, time: int, limit: int) -> list[Entry]:
        found = self._table.in_channel(self._channel, Span(0, time), self._which, newest_first=True)
        return list(islice(found, limit))
