"""One run from end to end: lock, record, converse, commit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import anyio
import msgspec
from anyio import to_thread
from anyio.abc import TaskStatus

from protocol.errors import Error, ProtocolError
from protocol.messages import RECENCY_BINDING, Scope, Start
from protocol.run import Ending
from protocol.scope import Row, allowances
from runner.conversation import Connector, Conversation, Write
from runner.errors import RunnerError, StoreError
from runner.operator import Operator
from runner.store import Store
from runner.store.runs import Failure, Json, Run

Mode = Literal["incremental", "full_refresh"]
BINDINGS = ("filesystem", "network", RECENCY_BINDING)


class Hooks:
    """How a program on top of the runner takes part in a run. Subclass it."""

    def starting(self, start: Start) -> Start:
        """What the connector is sent. Called on a thread, once the run has its lock."""
        return start

    def draft(self, rows: list[Row]) -> Any:
        """Called on a thread while the batch before is written, so it must not use the store."""

    def sift(self, rows: list[Row]) -> list[Row]:
        """Picks the rows that are written."""
        return rows

    def written(self, rows: Sequence[Row], draft: Any) -> None:
        """Called inside the transaction that writes them, with the draft of just these."""

    def ended(self) -> None:
        """No more rows will come, whatever the reason."""

    def review(self, cursors: dict[str, str]) -> list[Json]:
        """The last step before a run commits, on a thread. It gives any further gaps."""
        return []

    def succeeded(self) -> None:
        """Called inside the transaction that writes the cursors."""


async def collect(
    store: Store,
    connection: str,
    connector: Connector,
    scope: Scope,
    *,
    trigger: str,
    mode: Mode = "incremental",
    operator: Operator | None = None,
    hooks: Hooks | None = None,
    notes: Sequence[str] = (),
    task_status: TaskStatus[Run] = anyio.TASK_STATUS_IGNORED,
) -> Run:
    """Raises only before the run is recorded. After that, the run itself says how it ended.

    `task_status` gets the run as soon as it is recorded; it is updated in place, also when
    this task is cancelled.
    """
    operator, manifest = operator or Operator(), connector.manifest
    hooks = hooks or Hooks()
    bindings = [*BINDINGS, "interactive"] if operator.interactive else BINDINGS
    if unmet := manifest.unmet_bindings(bindings):
        message = f"The connector requires bindings that this runner lacks: {', '.join(unmet)}."
        raise RunnerError("binding_unavailable", message)
    allowances(scope, manifest)
    kind = manifest.connector_key or manifest.connector_id

    conversation = Conversation(
        connector, operator, partial(prepare, store, kind, connection, hooks)
    )
    conversation.notes += notes
    run = await to_thread.run_sync(store.runs.begin, kind, connection, trigger, scope, mode)
    cursors: dict[str, str] = {}
    run.failure = Failure("cancelled", "The run was interrupted. Run again; nothing is lost.")
    try:
        task_status.started(run)
        state = await to_thread.run_sync(store.state, connection)
        start = Start(
            scope,
            run.run_id,
            mode,
            {stream: msgspec.Raw(json) for stream, json in state.items()} or None,
            {name: {} for name in bindings},
        )
        ending = await conversation.run(await to_thread.run_sync(hooks.starting, start))
        cursors, run.failure = ending.cursors, _failure_in_done(ending, conversation)
        if not run.failure:
            conversation.gaps += [_held_back(stream) for stream in ending.held_back]
            conversation.gaps += await to_thread.run_sync(hooks.review, cursors)
    except* Error as group:
        run.failure = _failure_from(group, conversation)
    finally:
        hooks.ended()
        run.records, run.known_gaps = conversation.rules.records, conversation.gaps
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(_finish, store, run, cursors, conversation, hooks)
    return run


def prepare(store: Store, kind: str, connection: str, hooks: Hooks, rows: list[Row]) -> Write:
    """All that can be done for a batch without the store. What it returns does the rest."""
    draft = hooks.draft(rows)

    def written(part: Sequence[Row]) -> None:
        # Sifting, or a key that repeats, leaves other rows than the draft is of.
        hooks.written(part, draft if part == rows else None)

    return lambda: store.records.write(kind, connection, hooks.sift(rows), written)


def _finish(
    store: Store, run: Run, cursors: dict[str, str], conversation: Conversation, hooks: Hooks
) -> None:
    then = (lambda: None) if run.failure else hooks.succeeded
    try:
        store.runs.finish(run, cursors, conversation.interactions, conversation.notes, then)
    except StoreError as error:
        run.failure = run.failure or Failure(error.code, str(error))
        # If this fails too, whoever next opens the store finds the lock free and records it.
        with suppress(StoreError):
            store.runs.finish(run, {}, conversation.interactions, conversation.notes)
    finally:
        store.runs.release(run)


def _failure_in_done(ending: Ending, conversation: Conversation) -> Failure | None:
    done = ending.done
    if done.status == "succeeded":
        return None
    if not done.error:
        return Failure("cancelled", "The connector was cancelled. Run again; nothing is lost.")
    return Failure(
        done.error.code or "connector_failed",
        conversation.safe(done.error.message),
        done.error.recovery_hint,
        conversation.stderr or None,
    )


def _failure_from(error: BaseException, conversation: Conversation) -> Failure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    code, text = getattr(error, "code", "protocol_violation"), str(error)
    if isinstance(error, ProtocolError):
        text = f"The connector broke the protocol: {text}. No cursor moved; run again."
    return Failure(code, conversation.safe(text), stderr=conversation.stderr or None)


def _held_back(stream: str) -> dict[str, str]:
    message = "The connector did not account for everything, so this cursor did not move."
    return {"kind": "checkpoint", "stream": stream, "reason": "state_withheld", "message": message}
