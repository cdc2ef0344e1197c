"""Collecting on an interval.

A connection's **turn** is a run, the telling of what changed, and any healing and compacting. What
turns need to remember is in the store, under a lock, so that several machines can share the work.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import anyio
import msgspec
from anyio import to_thread
from msgspec import Struct

from highwater.collect import compacting, imports, runs
from highwater.collect.reports import COMPACTING_FAILURE, RunPlan
from highwater.connection import Connection
from highwater.coverage.acknowledgements import Acknowledgements, OpenGap
from highwater.errors import describe
from highwater.unattended import changes
from highwater.unattended.changes import Reported
from protocol.errors import Error
from runner.errors import DamagedRow, RunActive, StoreError
from runner.operator import Operator
from runner.store import Store
from runner.store.runs import Failure, Run
from slackmodel.records import CONNECTOR_KEY

LONGEST_BACKOFF = 6 * 3_600
# How soon it looks again for new connections, and for a store that could not be reached.
LONGEST_SLEEP, STORE_RETRY = 60, 10
HEALS_A_TURN, HEAL_TRIES = 3, 3
SMALLEST_COMPACTED, COMPACT_RETRY = 1_000_000, 86_400
_NOTE = "watch"


class Clock:
    """In seconds."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


@dataclass(frozen=True)
class Watch:
    """What the owner asked for, and who hears of it."""

    every: float = 3_600
    heal: bool = False
    compact: bool = False
    on_change: str | None = None
    only_its_connection: bool = False
    on_run: Callable[[Run], None] = lambda _: None
    on_notice: Callable[[str], None] = lambda _: None
    clock: Clock = Clock()  # noqa: RUF009 - it has no state


class _Memory(Struct):
    last_turn: float | None = None
    failures: int = 0
    told: Reported = Reported()
    # How often healing was tried, by gap.
    tries: dict[str, int] = {}
    # The archives' size after they were last compacted.
    compacted_bytes: int = 0
    compacting_failed_at: float | None = None


class Watcher:
    def __init__(self, connection: Connection, watch: Watch) -> None:
        self._own, self._watch, self._clock = connection, watch, watch.clock
        # Whoever restarts it has probably mended something, so a first turn does not back off.
        self._had_a_turn: set[str] = set()
        self._told_of_store = Reported()
        self._waiting_for: set[str] = set()

    async def run(self) -> None:
        """Until it is cancelled."""
        while True:
            failure, pause = None, min(self._watch.every, STORE_RETRY)
            try:
                ids = await to_thread.run_sync(self._connections)
                times = [await self._turn_if_due(replace(self._own, id=id)) for id in ids]
                pause = min(times, default=self._clock.now() + pause) - self._clock.now()
            except Exception as error:  # whatever it is, the owner is told and watching goes on
                failure = _failure_of(error)
            await self._tell_of_store(failure)
            await self._clock.sleep(min(max(pause, 0), LONGEST_SLEEP))

    def _connections(self) -> list[str]:
        with Store(self._own.store, "read") as store:
            ids = store.connections(CONNECTOR_KEY)
        return [id for id in ids if id == self._own.id] if self._watch.only_its_connection else ids

    async def _turn_if_due(self, connection: Connection) -> float:
        """Returns when to look at it again."""
        soon = self._clock.now() + min(self._watch.every, LONGEST_SLEEP)
        with await to_thread.run_sync(Store, connection.store) as store:
            # Closing the store frees the lock.
            if not await to_thread.run_sync(store.db.try_lock, connection.turn_lock):
                return soon
            if connection.id not in await to_thread.run_sync(store.connections, CONNECTOR_KEY):
                return soon  # it was removed during the turns before its own
            await to_thread.run_sync(store.notes.drop_damaged, connection.id, _NOTE, _Memory)
            memory = await to_thread.run_sync(store.notes.get, connection.id, _NOTE, _Memory)
            memory = memory or _Memory()
            if self._due(connection, memory) > self._clock.now():
                return self._due(connection, memory)
            try:
                await _Turn(store, connection, self._watch, memory).take()
            except RunActive:  # the owner has started one
                if connection.id not in self._waiting_for:
                    self._watch.on_notice(f"{connection.id}: waiting for another run to end.")
                self._waiting_for.add(connection.id)
                return soon
            self._waiting_for.discard(connection.id)
            self._had_a_turn.add(connection.id)
            return self._due(connection, memory)

    def _due(self, connection: Connection, memory: _Memory) -> float:
        every = self._watch.every
        # A last turn in the future shows that the clock was wrong then.
        if memory.last_turn is None or memory.last_turn > self._clock.now() + every:
            return 0
        if memory.failures < 2 or connection.id not in self._had_a_turn:
            return memory.last_turn + every
        backoff = min(every * 2.0 ** min(memory.failures - 1, 20), LONGEST_BACKOFF)
        return memory.last_turn + max(backoff, every)

    async def _tell_of_store(self, failure: Failure | None) -> None:
        change, told = changes.since(self._told_of_store, None, [], failure)
        if change.events:
            self._watch.on_notice(failure.message if failure else "The store is back.")
            if await _was_told(self._watch, change):
                self._told_of_store = told


class _Turn:
    def __init__(self, store: Store, connection: Connection, watch: Watch, memory: _Memory) -> None:
        self._store, self._connection, self._watch, self._memory = store, connection, watch, memory

    async def take(self) -> None:
        memory, began = self._memory, self._watch.clock.now()
        run_id, failure = await self._run(RunPlan(trigger="watch"))
        memory.failures = memory.failures + 1 if failure else 0
        # A run that outlasts the interval is not followed by the next at once.
        ended = self._watch.clock.now()
        memory.last_turn = began if ended - began < self._watch.every else ended
        gaps = await self._tell(failure, run_id)
        if failure:
            return
        with suppress(RunActive):
            if self._watch.compact:
                await self._compact_if_grown()
            if self._watch.heal:
                await self._heal(gaps)

    async def _run(self, plan: RunPlan) -> tuple[str | None, Failure | None]:
        """The run's id, unless it could not begin, and its failure."""
        plan = msgspec.structs.replace(plan, unattended=True)
        try:
            run = await runs.execute(self._connection, plan, Operator())
        except Exception as error:
            return None, self._failed(error)
        self._watch.on_run(run)
        return run.run_id, run.failure

    async def _tell(self, failure: Failure | None, run_id: str | None) -> list[OpenGap]:
        """It also saves the memory. Returns the open gaps."""
        gaps = await to_thread.run_sync(self._open_gaps)
        change, told = changes.since(self._memory.told, self._connection.id, gaps, failure)
        change.run_id = run_id
        await self._save()
        if self._watch.on_change and (not change.events or await _was_told(self._watch, change)):
            self._memory.told = told
            await self._save()
        return gaps

    def _open_gaps(self) -> list[OpenGap]:
        try:
            return Acknowledgements(runs.judge(self._store, self._connection)).open_gaps()
        except Error as error:  # a damaged or too new cursor, for which the run has failed
            if isinstance(error, StoreError) and not isinstance(error, DamagedRow):
                raise
            return list(self._memory.told.gaps)

    async def _heal(self, gaps: list[OpenGap]) -> None:
        mendable = {
            gap.id: gap.remedy.channel_id
            for gap in gaps
            if gap.remedy.action == "backfill" and gap.remedy.channel_id
            if not (gap.remedy.needs_archive or gap.acknowledged)
        }
        tries = self._memory.tries = {key: self._memory.tries.get(key, 0) for key in mendable}
        waiting = sorted((key for key in tries if tries[key] < HEAL_TRIES), key=tries.__getitem__)
        await self._save()
        for channel in list(dict.fromkeys(mendable[key] for key in waiting))[:HEALS_A_TURN]:
            its_keys = [key for key in waiting if mendable[key] == channel]
            tries |= {key: tries[key] + 1 for key in its_keys}
            plan = await to_thread.run_sync(
                imports.plan_backfill, self._connection, [channel], None, "heal"
            )
            run_id, _ = await self._run(plan)
            left = await self._tell(None, run_id)
            still_open = {gap.id for gap in left}.intersection(its_keys)
            if any(tries[key] == HEAL_TRIES for key in still_open):
                self._notice(f"{HEAL_TRIES} backfills did not mend {channel}. No more are tried.")

    async def _compact_if_grown(self) -> None:
        size = partial(compacting.fetched_size, self._store, self._connection)
        memory, now = self._memory, self._watch.clock.now()
        failed_at = memory.compacting_failed_at
        if failed_at is not None and 0 <= now - failed_at < COMPACT_RETRY:
            return
        if await to_thread.run_sync(size) < max(2 * memory.compacted_bytes, SMALLEST_COMPACTED):
            return
        try:
            done = await compacting.compact(self._connection, Operator())
        except Exception as error:
            own, failure = self._connection.id, self._failed(error)
            await to_thread.run_sync(self._store.notes.put, own, COMPACTING_FAILURE, failure)
            await _was_told(
                self._watch, changes.Change(own, ["compacting_failed"], [], [], failure)
            )
            memory.compacting_failed_at = now
        else:
            self._notice(f"Compacted from {done.bytes_before:,} to {done.bytes_after:,} bytes.")
            memory.compacted_bytes = await to_thread.run_sync(size)
        await self._save()

    def _failed(self, error: Exception) -> Failure:
        """A busy connection or a broken store is no failure of this turn, and is raised again."""
        if isinstance(error, RunActive | StoreError) and not isinstance(error, DamagedRow):
            raise error
        self._notice(describe(error))
        return _failure_of(error)

    async def _save(self) -> None:
        await to_thread.run_sync(self._store.notes.put, self._connection.id, _NOTE, self._memory)

    def _notice(self, text: str) -> None:
        self._watch.on_notice(f"{self._connection.id}: {text}")


def _failure_of(error: Exception) -> Failure:
    return Failure(getattr(error, "code", "failed"), describe(error))


async def _was_told(watch: Watch, change: changes.Change) -> bool:
    try:
        if watch.on_change:
            await changes.tell(watch.on_change, change)
    except Error as error:
        watch.on_notice(str(error))
        return False
    return True
