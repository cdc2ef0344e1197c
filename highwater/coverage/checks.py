"""The gaps that the last run could not know of, because they arose after it had committed.

The archives may have grown, a run may have failed halfway, and rows may be gone from the store.
"""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from xxhash import xxh3_64_hexdigest

from highwater.connection import Connection, ConnectionSettings
from highwater.gaps import Gap
from runner.store import Store
from runner.store.runs import Run
from slackmodel.records import MESSAGE_STREAMS

# Backfills and imports leave out the Web API streams, and come at most a few in a row.
_RECENT_RUNS = 16


def stamp(patterns: Iterable[str], settings: ConnectionSettings) -> str:
    """It changes whenever an archive does. Merely opening one can make an empty WAL."""
    state: list[object] = [settings.archive, settings.imports]
    for path in sorted(path for pattern in patterns for path in glob.glob(pattern)):  # noqa: PTH207
        with suppress(OSError):
            if (file := os.stat(path)).st_size:  # noqa: PTH116
                state += path, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    return xxh3_64_hexdigest(ascii(state).encode())


class Checks:
    def __init__(self, store: Store, connection: Connection) -> None:
        self._store, self._connection = store, connection

    def gaps(self, channel: str | None, streams: Iterable[str]) -> Iterator[Gap]:
        """Of a channel, or else of one stream that is not kept by channel."""
        own = "messages" if channel else min(streams)
        if any(_may_have_written(run, own, channel) for run in self.failed_runs):
            yield Gap(channel, "run_failed", stream=own)
        if self._removed[channel] & {own, *streams}:
            yield Gap(channel, "rows_removed", stream=own)

    def failed_streams(self) -> Iterator[Gap]:
        """What the latest whole run of each other stream skipped, with Slack's error."""
        judged = {"messages"}
        for run in islice(self._store.runs.newest_first(self._connection.id), _RECENT_RUNS):
            if run.status == "completed":
                streams = {s.name for s in run.scope.streams if not s.resources} - judged
                judged |= streams
                for skip in (skip for skip in run.known_gaps if skip["stream"] in streams):
                    facts = skip.get("diagnostics") or {}
                    gap = Gap(None, "stream_failed", stream=skip["stream"], reason=skip["reason"])
                    gap.size, gap.detail = facts.get("count", 0), facts.get("error") or ""
                    yield gap

    def warnings(self) -> Iterator[str]:
        for run in self.failed_runs[:1]:
            is_latest = self._store.runs.latest(self._connection.id, 1)[0].run_id == run.run_id
            what = "an earlier run failed, and no whole run has succeeded since"
            see = self._connection.command("runs", run.run_id)
            yield f"{'the latest run failed' if is_latest else what}; see `{see}`"

    @cached_property
    def failed_runs(self) -> list[Run]:
        """Newest first: those that no later run has made up for."""
        failed = []
        done: set[str] = set()
        for run in self._store.runs.newest_first(self._connection.id):
            channels = _resources(run, "messages")
            if run.status == "completed" and channels is not None:
                if not channels:
                    break
                done.update(channels)
            elif run.failure and not (channels and done.issuperset(channels)):
                failed.append(run)
                if channels == [] and _may_have_written(run, "messages"):
                    break  # no older run can add to this
        return failed

    @cached_property
    def _removed(self) -> defaultdict[str | None, set[str]]:
        """The streams that have lost rows, by channel. Under None are those not kept by channel."""
        removed = defaultdict(set)
        for stream, key in self._store.records.removed(self._connection.id):
            removed[key.partition(":")[0] if stream in MESSAGE_STREAMS else None].add(stream)
        return removed


def _resources(run: Run, stream: str) -> list[str] | None:
    """Empty if the run was for all of the stream, and None if for none of it."""
    return next(
        (scope.resources or [] for scope in run.scope.streams if scope.name == stream), None
    )


def _may_have_written(run: Run, stream: str, channel: str | None = None) -> bool:
    """A run that failed before its first record has left the store as it was."""
    resources = _resources(run, stream)
    in_scope = resources is not None and (not resources or channel is None or channel in resources)
    was_killed = run.failure is not None and run.failure.code == "run_abandoned"
    return in_scope and bool(run.records or was_killed)
