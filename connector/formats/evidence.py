"""What an export does not say of itself, and its contents show: its age and its workspace."""

from collections import Counter

from connector.policy.windows import Window
from slackmodel.timestamps import SECOND


class Age:
    """How new an export's copies are.

    Only an export with a canvas records when it was made, and copying it changes its files' dates.
    But it was made after every time that it shows, and after the last day in its name began.
    """

    def __init__(self, now: int) -> None:
        self._now, self._latest = now, 0
        # None unless the export says so.
        self.made: int | None = None

    def was_made(self, time: int | None) -> None:
        if time and time < self._now:
            self.made = min(time, self.made or time)
            self.shows(time)

    def shows(self, *times: int | None) -> None:
        """A time that has not come yet proves nothing."""
        for time in times:
            if time and self._latest < time < self._now:
                self._latest = time

    def as_new_as(self, window: Window) -> int:
        """An end that the owner gives can be mistyped, and the store would keep the wrong copies
        after it is corrected. So it only breaks ties."""
        if self.made:
            return self._latest
        latest = max(self._latest, window.sure.until if window.is_named else window.span.since)
        return latest + (window.span.until - latest) // SECOND


class Teams:
    """Which workspace an export is of. Only slackdump's formats name it."""

    def __init__(self) -> None:
        self.named: str | None = None
        self.is_grid = False
        self.of_users: Counter[str] = Counter()
        # They count only in an export whose users name no team.
        self.of_messages: Counter[str] = Counter()
        self.general_channels: set[str] = set()

    def likeliest_first(self) -> list[str]:
        """A Grid export is of several."""
        found = [team for team, _ in (self.of_users or self.of_messages).most_common()]
        return [self.named] if self.named else found if self.is_grid else found[:1]
