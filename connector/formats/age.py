"""How new an export's copies are.

Only an export with a canvas records when it was made, and copying it changes its files' dates. But
it was made after every time that it shows, and Slack names it for no day that had not begun.
"""

from connector.policy.windows import Window
from slackmodel.timestamps import SECOND


class Age:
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
