"""Telling the owner what changed: a gap opened or closed, or runs began or stopped failing."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import anyio
import msgspec
from msgspec import Struct

from highwater.collect.environment import without_credentials
from highwater.coverage.acknowledgements import OpenGap
from protocol.errors import Error
from runner.store.runs import Failure

HOOK_SECONDS = 60
_TOKENS = ("HIGHWATER_OWNER_TOKEN", "HIGHWATER_READ_TOKEN")
Event = Literal["gap_opened", "gap_closed", "runs_failing", "runs_recovered", "compacting_failed"]


class Reported(Struct, frozen=True):
    """What the owner was last told of a connection."""

    gaps: tuple[OpenGap, ...] = ()
    is_failing: bool = False


class Change(Struct):
    """What the hook reads."""

    # None if the store itself cannot be reached.
    connection_id: str | None
    events: list[Event]
    opened: list[OpenGap]
    closed: list[OpenGap]
    failure: Failure | None
    run_id: str | None = None


def since(
    told: Reported, connection: str | None, gaps: Sequence[OpenGap], failure: Failure | None
) -> tuple[Change, Reported]:
    """The news, and what the owner then knows. An acknowledged gap is news only if it grows."""
    alarming = [gap for gap in gaps if not gap.acknowledged]
    opened = [gap for gap in alarming if not any(known.includes(gap) for known in told.gaps)]
    ids = {gap.id for gap in gaps}
    closed = [
        known for known in told.gaps if not (known.id in ids or any(map(known.includes, gaps)))
    ]
    happened: dict[Event, object] = {
        "gap_opened": opened,
        "gap_closed": closed,
        "runs_failing": failure and not told.is_failing,
        "runs_recovered": told.is_failing and not failure,
    }
    events = [event for event, did in happened.items() if did]
    change = Change(connection, events, opened, closed, failure)
    return change, Reported(tuple(alarming), bool(failure))


async def tell(command: str, change: Change) -> None:
    """The command is the owner's own, for the shell. What Slack wrote reaches only its stdin."""
    try:
        process = await anyio.open_process(
            command,
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            stderr=None,
            env={k: v for k, v in without_credentials(os.environ).items() if k not in _TOKENS},
            start_new_session=True,
        )
    except OSError as error:
        raise Error(f"Cannot start the --on-change command: {error.strerror}.") from None
    try:
        with anyio.move_on_after(HOOK_SECONDS):
            with suppress(anyio.BrokenResourceError, OSError):  # it need not read
                if process.stdin:
                    await process.stdin.send(msgspec.json.encode(change) + b"\n")
                    await process.stdin.aclose()
            await process.wait()
    finally:
        if (status := process.returncode) is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()
    if status != 0:
        ending = (
            f"ran for over {HOOK_SECONDS} seconds" if status is None else f"exited with {status}"
        )
        raise Error(f"The --on-change command {ending}. It will be told again after the next run.")
