"""When a run next tries a file that failed, so that dead links cost frequent runs little."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from highwater.tables import Tables
from highwater.tables.rows import Kept
from runner.errors import DamagedRow
from slackmodel import timestamps

_NOTE = "failed_downloads"
_HOUR = 3600 * timestamps.SECOND
# By the number of failures so far. The last holds from then on.
_HOURS_TO_WAIT = (0, 0, 1, 4, 24, 7 * 24)


class Failures(Struct, array_like=True, frozen=True):
    count: int = 0
    last: int = 0


class Backoff:
    def __init__(self, tables: Tables) -> None:
        self._notes, self._connection = tables.store.notes, tables.connection
        try:
            self._saved = self._notes.get(self._connection, _NOTE, dict[str, Failures]) or {}
        except DamagedRow:  # then every file is due
            self._saved = {}
        self._failures = dict(self._saved)

    def is_due(self, id: str) -> bool:
        failures = self._failures.get(id, Failures())
        hours = _HOURS_TO_WAIT[min(failures.count, len(_HOURS_TO_WAIT) - 1)]
        return not 0 <= timestamps.now() - failures.last < hours * _HOUR

    def in_turn(self, ids: Iterable[str]) -> list[str]:
        """Those that failed least come first, so that dead links cannot keep others waiting."""
        return sorted(ids, key=lambda id: self._failures.get(id, Failures()).count)

    def add(self, outcomes: Sequence[Kept]) -> None:
        for outcome in outcomes:
            before = self._failures.pop(outcome.id, Failures())
            if outcome.state != "kept":
                self._failures[outcome.id] = Failures(before.count + 1, timestamps.now())

    def save(self) -> None:
        if self._failures != self._saved:
            self._notes.put(self._connection, _NOTE, self._failures)
