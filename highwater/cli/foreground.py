"""A run in the foreground: prompts and Ctrl-C."""

import os
import signal
import sys
import termios
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

import anyio

from highwater import Highwater, RunPlan
from highwater.cli import terminal
from protocol.errors import Error
from protocol.messages import Interaction, Progress
from runner.errors import RunnerError
from runner.operator import Json, Operator
from runner.store.runs import Run

T = TypeVar("T")


def execute(highwater: Highwater, plan: RunPlan, shown: Operator | None) -> Run:
    """`shown` hears the progress. An interrupted run is returned too."""
    result = anyio.run(_supervise, highwater, plan, _Owner(shown or Operator()))
    if isinstance(result, Error):
        raise result
    return result


def until_stopped(work: Callable[[T], Coroutine[Any, Any, None]], argument: T) -> None:
    """A signal cancels it."""
    try:
        anyio.run(_until_done_or_stopped, partial(work, argument))
    except* (Error, OSError) as group:
        raise group.exceptions[0] from None


async def _until_done_or_stopped(work: Callable[[], Awaitable[None]]) -> None:
    async def work_then_end() -> None:
        await work()
        tasks.cancel_scope.cancel()

    with anyio.open_signal_receiver(*_stop_signals()) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work_then_end)
            await anext(signals)
            tasks.cancel_scope.cancel()


def _stop_signals() -> list[signal.Signals]:
    """Under `nohup`, a hang-up stays ignored."""
    hangs_up = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]


async def _supervise(highwater: Highwater, plan: RunPlan, owner: Operator) -> Run | Error:
    result: Run | Error = RunnerError("cancelled", "Interrupted before the run began.")

    class Beginning:
        def started(self, value: Run | None = None) -> None:
            nonlocal result
            result = value or result

    async def collect() -> None:
        nonlocal result
        try:
            await highwater.execute(plan, owner, task_status=Beginning())
        except Error as error:
            result = error

    await _until_done_or_stopped(collect)
    return result


class _Owner(Operator):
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
