"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from highwater.cli import terminal
from highwater.wording import count
from protocol.messages import Progress
from runner.operator import Operator

if TYPE_CHECKING:
    import rich.progress

PLAIN_LINE_SECONDS = 5


class Lines(Operator):
    """A few seconds apart."""

    def __init__(self) -> None:
        self._shown = time.monotonic()

    def progress(self, message: Progress, records: int) -> None:
        if time.monotonic() - self._shown > PLAIN_LINE_SECONDS:
            self._shown = time.monotonic()
            share = (
                f", {100 * message.count // message.total}%"
                if message.count and message.total
                else ""
            )
            terminal.say(_told(message, records) + share, error=True)

    def pause(self) -> None:
        """Give the screen back."""


class _Bar(Lines):
    """It is made when there is something to show, which for most answers is never."""

    _bar: "rich.progress.Progress | None" = None

    def progress(self, message: Progress, records: int) -> None:
        from rich import progress

        if not self._bar:
            self._bar = progress.Progress(
                progress.SpinnerColumn(),
                progress.BarColumn(20),
                progress.TextColumn("{task.description}", markup=False),
                progress.TimeElapsedColumn(),
                console=terminal.console(error=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("", total=None)
        task, text = self._bar.task_ids[0], terminal.safe(_told(message, records))
        self._bar.update(task, description=text, completed=message.count, total=message.total)
        self._bar.start()
        terminal.before_next_line(self.pause)

    def pause(self) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()


@contextmanager
def shown() -> Iterator[Lines]:
    operator = _Bar() if sys.stderr.isatty() else Lines()
    try:
        yield operator
    finally:
        operator.pause()


def _told(message: Progress, records: int) -> str:
    return f"{message.message} ({count(records, 'record')})" if records else message.message
