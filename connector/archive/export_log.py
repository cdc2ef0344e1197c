"""What the archive of imported exports records about their windows and their damage."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from connector.archive.database import Archive
from connector.policy.windows import Span, Spans, Window, subtract

_WINDOWS = "SELECT SESSION_ID, SINCE, UNTIL, SINCE_STATED, UNTIL_STATED FROM EXPORT"
_EXPORTED = "SELECT SESSION_ID, OLDEST, NEWEST FROM EXPORTED WHERE CHANNEL_ID = ?"
_DAMAGE = "SELECT SESSION_ID, SINCE, UNTIL FROM DAMAGE WHERE CHANNEL_ID = ?"
_UNLISTED = "SELECT NAME, SINCE, UNTIL FROM FOLDER WHERE CHANNEL_ID IS NULL"
_LISTED_IN = "SELECT SESSION_ID FROM FOLDER WHERE NAME = ? AND CHANNEL_ID IS NOT NULL"


class ExportLog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive

    @cached_property
    def windows(self) -> dict[int, Window]:
        """By session."""
        return {
            session: Window(Span(since, until), *map(bool, stated))
            for session, since, until, *stated in self.archive.rows(_WINDOWS)
        }

    def of_channel(self, channel: str) -> Iterator[tuple[Spans, list[Span], list[int]]]:
        """For each export that has it: the time covered, the damage, and its extreme messages."""
        damage = defaultdict(list)
        for session, since, until in self.archive.rows(_DAMAGE, [channel]):
            damage[session].append(Span(since, until))
        for session, *extremes in self.archive.rows(_EXPORTED, [channel]):
            covered = subtract([self.windows[session].span], damage[session])
            yield covered, damage[session], list(filter(None, extremes))

    def unlisted_folders(self) -> list[str]:
        """Those that no index lists, unless other exports list them over the same time."""
        return sorted(
            {
                name
                for name, since, until in self.archive.rows(_UNLISTED)
                if subtract([Span(since, until)], self._listed(name))
            }
        )

    def _listed(self, folder: str) -> list[Span]:
        return [self.windows[session].span for session in self.archive.column(_LISTED_IN, [folder])]
