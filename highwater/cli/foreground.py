"""A run in the foreground: progress, prompts and Ctrl-C."""

import os
import signal
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from highwater import Highwater, RunPlan
from highwater.cli import terminal
from highwater.wording import count
from protocol.errors import Error
from protocol.messages import Interaction, Progress
from runner.errors import RunnerError
from runner.operator import Json, Operator
from runner.store.runs import Run

PLAIN_LINE_SECONDS = 5


def execute(highwater: Highwater, plan: RunPlan) -> Run:
    """An interrupted run is returned too."""
    with progress() as owner:
        result = anyio.run(_supervise, highwater, plan, owner)
    if isinstance(result, Error):
        raise result
    return result


@contextmanager
def progress() -> Iterator[Operator]:
    owner = _Bar() if sys.stderr.isatty() else _Owner()
    try:
        yield owner
    finally:
        owner.pause()


def _told(message: Progress, records: int) -> str:
    return f"{message.message} ({count(records, 'record')})" if records else message.message


async def _supervise(highwater: Highwater, plan: RunPlan, owner: Operator) -> Run | Error:
    result: Run | Error = RunnerError("cancelled", "Interrupted before the run began.")

    class Status:
        def started(self, value: Run | None = None) -> None:
            nonlocal result
            result = value or result

    async def collect() -> None:
        nonlocal result
        try:
            await highwater.execute(plan, owner, task_status=Status())
        except Error as error:
            result = error
        tasks.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(collect)
            await anext(signals)
            tasks.cancel_scope.cancel()
    return result


class _Owner(Operator):
    """Plain lines on stderr, a few seconds apart."""

    def __init__(self) -> None:
        self.interactive = sys.stdin is not None and sys.stdin.isatty()
        self._shown = time.monotonic()

    def progress(self, message: Progress, records: int) -> None:
        if time.monotonic() - self._shown > PLAIN_LINE_SECONDS:
            self._shown = time.monotonic()
            terminal.say(_told(message, records), error=True)

    def pause(self) -> None:
        """Give the screen back."""

    async def answer(self, request: Interaction) -> Json | None:
        if not self.interactive:
            return None
        self.pause()
        terminal.say(request.message, error=True)
        fields: dict[str, Any] = (request.schema or {}).get("properties", {})
        answers = {}
        for name, field in fields.items():
            prompt = f"{name}, {field['description']}" if "description" in field else name
            answers[name] = await _ask(prompt, hidden=field.get("format") == "password")
            if not answers[name]:
                return None
        return answers


class _Bar(_Owner):
    def __init__(self) -> None:
        from rich import progress

        super().__init__()
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=terminal.console(error=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=None)

    def progress(self, message: Progress, records: int) -> None:
        text = terminal.safe(_told(message, records))
        self._bar.update(self._task, description=text, completed=message.count, total=message.total)
        self._bar.start()

    def pause(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


async def _ask(prompt: str, *, hidden: bool) -> str:
    """Not getpass, which can neither time out nor be cancelled."""
    keyboard = sys.stdin.fileno()
    before, during = termios.tcgetattr(keyboard), termios.tcgetattr(keyboard)
    if hidden:
        during[3] = during[3] & ~termios.ECHO | termios.ECHONL
    try:
        termios.tcsetattr(keyboard, termios.TCSANOW, during)
        print(f"{terminal.safe(prompt)}: ", end="", file=sys.stderr, flush=True)
        await anyio.wait_readable(keyboard)
        return os.read(keyboard, 8192).decode(errors="replace").strip()
    finally:
        termios.tcsetattr(keyboard, termios.TCSANOW, before)
