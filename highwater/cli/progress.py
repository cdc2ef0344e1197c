"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from functools import cached_property
from typing import TYPE_CHECKING

from highwater.cli import terminal
from highwater.wording import count
from protocol.messages import Progress
from runner.operator import Operator

if TYPE_CHECKING:
    import rich.progress

PLAIN_LINE_SECONDS = 5


class ProgressDisplay(Operator):
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def progress(self, message: Progress, records: int) -> None:
        text = f"{message.message} ({count(records, 'record')})" if records else message.message
        done, total = message.count, message.total
        if sys.stderr.isatty():
            task = self._bar.task_ids[0]
            self._bar.update(task, description=terminal.safe(text), completed=done, total=total)
            if not self._bar.live.is_started:
                terminal.until_next_line.enter_context(self._bar)
        elif time.monotonic() - self._last_line > PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            terminal.say(f"{text}, {100 * done // total}%" if done and total else text, error=True)

    @cached_property
    def _bar(self) -> "rich.progress.Progress":
        """It is made when there is something to show, which for most answers is never."""
        from rich import progress

        bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=terminal.console(error=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("", total=None)
        return bar
