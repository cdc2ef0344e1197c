"""Runs, their timelines and the lock that allows one at a time for each connection."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from protocol import times
from protocol.messages import Action, RecoveryHint, Scope
from runner.errors import DamagedRow, RunActive, StoreError
from runner.store.database import Database, decoded, encoded

Json = dict[str, Any]
NOTED = "run.progress_reported"
_KILLED = "The runner was killed or lost its store. Run again; nothing is lost."
# A reader holds the lock for an instant while it checks on an active run.
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 3, 0.03


class Failure(Struct, omit_defaults=True):
    code: str
    message: str
    recovery_hint: Action | RecoveryHint | None = None
    stderr: str | None = None


class Run(Struct, tag_field="object", tag="run_status"):
    run_id: str
    connector_id: str
    connection_id: str
    trigger: str
    scope: Scope
    collection_mode: str
    started_at: str
    completed_at: str | None = None
    status: Literal["active", "completed", "failed"] = "active"
    outcome: Literal["clean", "partial", "failed"] | None = None
    records: int = 0
    known_gaps: list[Json] = []
    failure: Failure | None = None


class Event(Struct):
    event_type: str
    occurred_at: str
    data: Json


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._held: set[str] = set()

    def begin(self, connector: str, connection: str, trigger: str, scope: Scope, mode: str) -> Run:
        """Take the connection's lock and record an active run. `release` frees the lock."""
        self._lock(connection)
        run_id = f"run_{time.time_ns() // 1_000_000}_{os.urandom(3).hex()}"
        run = Run(run_id, connector, connection, trigger, scope, mode, times.now())
        try:
            self._fail_active(connection)
            with self._db.transaction():
                self._db.query(
                    """INSERT INTO connector_instances (connector_instance_id, connector_id)
                    VALUES (?, ?) ON CONFLICT DO NOTHING""",
                    [connection, connector],
                )
                self._db.query(
                    """INSERT INTO runs (run_id, connector_instance_id, status, run_json)
                    VALUES (?, ?, ?, ?)""",
                    [run_id, connection, run.status, encoded(run)],
                )
                self._event(run, "run.started", trigger=trigger, scope=scope, collection_mode=mode)
        except BaseException:
            self.release(run)
            raise
        return run

    def finish(
        self,
        run: Run,
        cursors: Mapping[str, str],
        interactions: Sequence[Json] = (),
        notes: Sequence[str] = (),
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """The cursors, the run's ending and what `then` writes are committed together."""
        run.completed_at = times.now()
        run.status = "failed" if run.failure else "completed"
        run.outcome = "failed" if run.failure else "partial" if run.known_gaps else "clean"
        with self._db.transaction():
            for interaction in interactions:
                self._event(run, "run.interaction_completed", **interaction)
            for note in notes:
                self._event(run, NOTED, message=note)
            for gap in run.known_gaps:
                self._event(run, "run.stream_skipped", **gap)
            for stream, json in cursors.items():
                self._db.query(
                    """INSERT INTO connector_state
                        (connector_id, connector_instance_id, stream, state_json, updated_at)
                    VALUES (?, ?, ?, ?, ?) ON CONFLICT (connector_instance_id, stream) DO UPDATE
                    SET state_json = excluded.state_json, updated_at = excluded.updated_at""",
                    [run.connector_id, run.connection_id, stream, json, run.completed_at],
                )
                self._event(run, "run.state_advanced", stream=stream)
            self._event(
                run,
                f"run.{run.status}",
                outcome=run.outcome,
                records=run.records,
                failure=run.failure,
            )
            self._db.query(
                "UPDATE runs SET status = ?, run_json = ? WHERE run_id = ?",
                [run.status, encoded(run), run.run_id],
            )
            then()

    def note(self, run: Run, message: str) -> None:
        """Add to the timeline of a run that has ended."""
        with self._db.transaction():
            self._event(run, NOTED, message=message)

    def release(self, run: Run) -> None:
        self._held.discard(run.connection_id)
        self._db.unlock(run.connection_id)

    @contextmanager
    def exclusive(self, connection: str) -> Iterator[None]:
        """No run of the connection can begin meanwhile."""
        self._lock(connection)
        try:
            self._fail_active(connection)
            yield
        finally:
            self._held.discard(connection)
            self._db.unlock(connection)

    def get(self, run_id: str) -> Run | None:
        return next(iter(self._current("run_id = ?", [run_id])), None)

    def latest(self, connection: str, limit: int) -> list[Run]:
        condition = "connector_instance_id = ? ORDER BY position DESC LIMIT ?"
        return self._current(condition, [connection, limit])

    def last_id(self, connection: str) -> str | None:
        sql = (
            "SELECT run_id FROM runs WHERE connector_instance_id = ? ORDER BY position DESC LIMIT 1"
        )
        return next((id for (id,) in self._db.query(sql, [connection])), None)

    def newest_first(self, connection: str) -> Iterator[Run]:
        """All of them, for a reader that mostly needs only the first."""
        read, limit = 0, 2
        while read < len(runs := self.latest(connection, limit)):
            yield from runs[read:]
            read, limit = len(runs), limit * 8

    def timeline(self, run_id: str) -> list[Event]:
        column = self._db.dialect["bytes"].format("data_json")
        sql = f"""
            SELECT position, event_type, occurred_at, {column}
            FROM run_events WHERE run_id = ? ORDER BY position
        """
        events = []
        for place, kind, at, json in self._db.query(sql, [run_id]):
            try:
                data = decoded(json, Json, "run_events", str(place))
            except DamagedRow:
                data = {"message": _lost("run_events", str(place))}
            events.append(Event(kind, at, data))
        return events

    def _lock(self, connection: str) -> None:
        for _ in range(_LOCK_TRIES):
            if connection not in self._held and self._db.try_lock(connection):
                self._held.add(connection)
                return
            time.sleep(_LOCK_PAUSE_SECONDS)
        raise RunActive(connection)

    def _current(self, condition: str, values: Sequence[object]) -> list[Run]:
        """A run that is marked active but holds no lock has died."""
        runs = self._select(condition, values)
        active = {run.connection_id for run in runs if run.status == "active"} - self._held
        if not (unlocked := {c for c in active if not self._db.is_locked(c)}):
            return runs
        killed = {run.run_id for run in runs if run.connection_id in unlocked}
        for connection in unlocked:
            # A reader that may not write gives the same answer, and the next run records it.
            with suppress(StoreError, RunActive), self.exclusive(connection):
                pass
        # Again, because one may have ended just before its lock was looked at.
        runs = self._select(condition, values)
        for run in runs:
            if run.status == "active" and run.run_id in killed:
                run.status, run.outcome = "failed", "failed"
                run.failure = Failure("run_abandoned", _KILLED)
        return runs

    def _fail_active(self, connection: str) -> None:
        for run in self._select("status = 'active' AND connector_instance_id = ?", [connection]):
            run.failure = Failure("run_abandoned", _KILLED)
            self.finish(run, {})

    def _select(self, condition: str, values: Sequence[object]) -> list[Run]:
        columns = f"run_id, connector_instance_id, {self._db.dialect['bytes'].format('run_json')}"
        return [
            _run(*row)
            for row in self._db.query(f"SELECT {columns} FROM runs WHERE {condition}", values)
        ]

    def _event(self, run: Run, event_type: str, /, **data: object) -> None:
        self._db.query(
            """INSERT INTO run_events (run_id, event_type, occurred_at, data_json)
            VALUES (?, ?, ?, ?)""",
            [run.run_id, event_type, times.now(), encoded(data)],
        )


def _run(run_id: str, connection: str, json: bytes) -> Run:
    """A damaged one counts as failed, since nothing shows that it succeeded."""
    with suppress(DamagedRow):
        run: Run = decoded(json, Run, "runs", run_id)
        return run
    milliseconds = run_id.removeprefix("run_").partition("_")[0]
    began = datetime.fromtimestamp(int(milliseconds) / 1000 if milliseconds.isdecimal() else 0, UTC)
    run = Run(run_id, "", connection, "unknown", Scope([]), "incremental", times.iso(began))
    run.status, run.outcome = "failed", "failed"
    run.failure = Failure("run_damaged", _lost("runs", run_id))
    return run


def _lost(table: str, key: str) -> str:
    return (
        f"The row {key} in the store's table `{table}` is damaged. It only told of a run, so "
        "nothing else is lost. Collect again."
    )
