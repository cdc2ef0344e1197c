"""What the archive of imported exports records about their windows and their damage."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from connector.archive.database import Archive
from connector.policy.windows import Damage, Holding, Window, between_stated
from slackmodel.spans import Span, Spans

WINDOW_COLUMNS = """
    SINCE, UNTIL, SURE_SINCE, SURE_UNTIL, SINCE_STATED, UNTIL_STATED, IS_NAMED, IS_CUT
"""
_EXPORTED = "SELECT SESSION_ID, OLDEST, NEWEST FROM EXPORTED WHERE CHANNEL_ID = ?"
# With `*`, because an archive of version 1 has no column FAULT until the next import.
_DAMAGE = "SELECT * FROM DAMAGE WHERE CHANNEL_ID = ?"
_PARTS = "SELECT SESSION_ID FROM EXPORT WHERE IS_PART"
_UNLISTED = """
    SELECT * FROM UNLISTED WHERE NOT EXISTS (
        SELECT 1 FROM MESSAGE AS first JOIN MESSAGE AS last ON +last.CHANNEL_ID = +first.CHANNEL_ID
        WHERE first.ID = OLDEST AND last.ID = NEWEST
    ) ORDER BY NAME, rowid
"""


def window_in(row: Sequence[int]) -> Window:
    return Window(Span(*row[:2]), Span(*row[2:4]), *map(bool, row[4:]))


class ExportLog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    @cached_property
    def windows(self) -> dict[int, Window]:
        """By session."""
        rows = self.archive.rows(f"SELECT SESSION_ID, {WINDOW_COLUMNS} FROM EXPORT")
        return {row[0]: window_in(row[1:]) for row in rows}

    def of_channel(self, channel: str) -> Iterator[Holding]:
        damage = defaultdict(list)
        for _, session, since, until, *fault in self.archive.rows(_DAMAGE, [channel]):
            damage[session].append(Damage(Span(since, until), "".join(fault)))
        for session, *extremes in self.archive.rows(_EXPORTED, [channel]):
            yield Holding(self.windows[session], list(filter(None, extremes)), damage[session])

    def between(self, channel: str) -> Spans:
        """The time between stated windows. Part of an export counts only for its own channels."""
        others = self._parts.difference(self.archive.column(_EXPORTED, [channel]))
        return between_stated([w for session, w in self.windows.items() if session not in others])

    def unlisted_folders(self) -> dict[str, str]:
        """Those that no index lists, until another export brings their first and last message.

        Each comes with what may be the cause.
        """
        return {name: "".join(fault) for name, _, _, *fault in self.archive.rows(_UNLISTED)}

    @cached_property
    def _parts(self) -> frozenset[int]:
        return frozenset(self.archive.column(_PARTS))
