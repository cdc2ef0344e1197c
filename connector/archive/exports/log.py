"""What the archive of imported exports records about their windows and their damage."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from connector.archive.database import Archive
from connector.policy.windows import Damage, Holding, Window, between_stated
from slackmodel.spans import Span, Spans

# With `*`, because an archive of version 1 lacks READER and FAULT until the next import.
_EXPORTS = "SELECT * FROM EXPORT"
_EXPORTED = "SELECT SESSION_ID, OLDEST, NEWEST FROM EXPORTED WHERE CHANNEL_ID = ?"
_DAMAGE = "SELECT * FROM DAMAGE WHERE CHANNEL_ID = ?"
_UNLISTED = """
    SELECT * FROM UNLISTED WHERE NOT EXISTS (
        SELECT 1 FROM MESSAGE AS first JOIN MESSAGE AS last ON +last.CHANNEL_ID = +first.CHANNEL_ID
        WHERE first.ID = OLDEST AND last.ID = NEWEST
    ) ORDER BY NAME, rowid
"""


class Export(NamedTuple):
    """A row of the table EXPORT."""

    is_part: bool
    messages: int
    window: Window
    reader: int

    @classmethod
    def of(cls, row: Sequence[int]) -> "Export":
        _, _, _, is_part, messages, _, since, until, sure_since, sure_until, *rest = row
        window = Window(Span(since, until), Span(sure_since, sure_until), *map(bool, rest[:4]))
        return cls(bool(is_part), messages, window, reader=max(rest[4:], default=1))


class ExportLog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    @cached_property
    def exports(self) -> dict[int, Export]:
        """By session."""
        return {row[0]: Export.of(row) for row in self.archive.rows(_EXPORTS)}

    def of_channel(self, channel: str) -> dict[int, Holding]:
        """By session. An older reader may have overlooked damage, so it closes none of a newer."""
        damage, faults, holdings = defaultdict(list), [], {}
        for _, session, since, until, *fault in self.archive.rows(_DAMAGE, [channel]):
            damage[session].append(found := Damage(Span(since, until), "".join(fault)))
            if found.fault:
                faults.append((self.exports[session].reader, found))
        for session, *extremes in self.archive.rows(_EXPORTED, [channel]):
            export = self.exports[session]
            overlooked = [fault for reader, fault in faults if reader > export.reader]
            times = list(filter(None, extremes))
            holdings[session] = Holding(export.window, times, damage[session] + overlooked)
        return holdings

    def between(self, channel: str) -> Spans:
        """The time between stated windows. Part of an export counts only for its own channels."""
        own = set(self.archive.column(_EXPORTED, [channel]))
        return between_stated(
            [e.window for session, e in self.exports.items() if session in own or not e.is_part]
        )

    def unlisted_folders(self) -> dict[str, str]:
        """Those that no index lists, until another export brings their first and last message.

        Each comes with what may be the cause.
        """
        return {name: "".join(fault) for name, _, _, *fault in self.archive.rows(_UNLISTED)}
