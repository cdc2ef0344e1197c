"""What the archive of imported exports records about their windows and their damage."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from connector.archive.database import Archive
from connector.policy.windows import Holding, Span, Spans, Window, between_stated

_WINDOWS = """
    SELECT SESSION_ID, SINCE, UNTIL, SURE_SINCE, SURE_UNTIL,
           SINCE_STATED, UNTIL_STATED, IS_NAMED, IS_CUT
    FROM EXPORT
"""
_EXPORTED = "SELECT SESSION_ID, OLDEST, NEWEST FROM EXPORTED WHERE CHANNEL_ID = ?"
_DAMAGE = "SELECT SESSION_ID, SINCE, UNTIL FROM DAMAGE WHERE CHANNEL_ID = ?"
_PARTS = "SELECT SESSION_ID FROM EXPORT WHERE IS_PART"
_UNLISTED = """
    SELECT DISTINCT NAME FROM UNLISTED WHERE NOT EXISTS (
        SELECT 1 FROM MESSAGE AS first JOIN MESSAGE AS last ON +last.CHANNEL_ID = +first.CHANNEL_ID
        WHERE first.ID = OLDEST AND last.ID = NEWEST
    ) ORDER BY NAME
"""


class ExportLog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    @cached_property
    def windows(self) -> dict[int, Window]:
        """By session."""
        return {
            row[0]: Window(Span(*row[1:3]), Span(*row[3:5]), *map(bool, row[5:]))
            for row in self.archive.rows(_WINDOWS)
        }

    def of_channel(self, channel: str) -> Iterator[Holding]:
        damage = defaultdict(list)
        for session, since, until in self.archive.rows(_DAMAGE, [channel]):
            damage[session].append(Span(since, until))
        for session, *extremes in self.archive.rows(_EXPORTED, [channel]):
            yield Holding(self.windows[session], list(filter(None, extremes)), damage[session])

    def between(self, channel: str) -> Spans:
        """The time between stated windows. Part of an export counts only for its own channels."""
        others = self._parts.difference(self.archive.column(_EXPORTED, [channel]))
        return between_stated([w for session, w in self.windows.items() if session not in others])

    def unlisted_folders(self) -> list[str]:
        """Those that no index lists, until another export brings their first and last message."""
        return self.archive.column(_UNLISTED)

    @cached_property
    def _parts(self) -> frozenset[int]:
        return frozenset(self.archive.column(_PARTS))
