"""A run in the foreground: prompts and Ctrl-C."""

import os
import signal
import sys
import termios
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from highwater import Highwater, RunPlan
from highwater.cli import terminal
from protocol.errors import Error
from protocol.messages import Interaction, Progress
from runner.errors import RunnerError
from runner.operator import Json, Operator
from runner.store.runs import Run


def execute(highwater: Highwater, plan: RunPlan, shown: Operator) -> Run:
    """`shown` hears the progress. An interrupted run is returned too."""
    start = _RunStart()
    until_stopped(lambda: highwater.execute(plan, _Prompter(shown), task_status=start))
    if not start.run:
        raise RunnerError("cancelled", "Interrupted before the run began.")
    return start.run


def until_stopped(work: Callable[[], Awaitable[object]]) -> None:
    """A signal cancels it. Under `nohup`, a hang-up stays ignored."""
    stops = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        stops.append(signal.SIGHUP)

    async def work_then_end(scope: anyio.CancelScope) -> None:
        await work()
        scope.cancel()

    async def supervise() -> None:
        with anyio.open_signal_receiver(*stops) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(work_then_end, tasks.cancel_scope)
                await anext(signals)
                tasks.cancel_scope.cancel()

    try:
        anyio.run(supervise)
    except* (Error, OSError) as group:
        raise group.exceptions[0] from None


class _RunStart:
    """It is handed the run as soon as that has begun."""

    run: Run | None = None

    def started(self, value: Run | None = None) -> None:
        self.run = value


class _Prompter(Operator):
    def __init__(self, shown: Operator) -> None:
        self.interactive = sys.stdin is not None and sys.stdin.isatty()
        self._shown = shown

    def progress(self, message: Progress, records: int) -> None:
        self._shown.progress(message, records)

    async def answer(self, request: Interaction) -> Json | None:
        if not self.interactive:
            return None
        terminal.say(request.message, error=True)
        fields: dict[str, Any] = (request.schema or {}).get("properties", {})
        answers = {}
        for name, field in fields.items():
            prompt = f"{name}, {field['description']}" if "description" in field else name
            answers[name] = await _ask(prompt, hidden=field.get("format") == "password")
            if not answers[name]:
                return None
        return answers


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
