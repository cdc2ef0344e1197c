"""The gaps that the cursor cannot know of, because they arose after it was written.

The archives may have grown, a run may have failed halfway, and rows may be gone from the store.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from msgspec import Struct

from connector import interface
from connector.interface import ConnectorError, Cursor, Gap, Layout, MessagesCursor
from highwater.connection import Connection
from highwater.search import stored
from runner.store import Store
from runner.store.runs import Run
from slackmodel import timestamps

# Backfills and imports leave out the Web API streams, and come at most a few in a row.
_RECENT_RUNS = 16


class _Shape(Struct, gc=False):
    """Enough of a message to tell whether it can show more than its text."""

    ts: str
    bot_id: str | None = None
    has_blocks: bool | None = None
    has_files: bool | None = None
    has_attachments: bool | None = None
    subtype: str | None = None


class Checks:
    def __init__(
        self, store: Store, connection: Connection, cursor: MessagesCursor, layout: Layout | None
    ) -> None:
        self._store, self._connection, self._cursor = store, connection, cursor
        self._layout = layout
        self._archive_error: ConnectorError | None = None

    def of_channel(self, channel: str, stored: int, streams: tuple[str, ...]) -> Iterator[Gap]:
        """`stored` is how many messages the store has of it."""
        state = self._cursor.state(channel)
        if not state.receipts and not state.reach.history.known:
            return  # it is not vouched for in any case
        if channel in self.uncollected:
            yield Gap(channel, "uncollected", self.uncollected[channel])
        if any(_may_have_written(run, "messages", channel) for run in self.failed_runs):
            yield Gap(channel, "run_failed")
        # A receipt counts what was taken on trust too, which the store need not have.
        receipt = None if state.trusted else state.receipt_for("messages")
        surplus = stored - receipt.count if receipt else 0
        if surplus < 0 or not self._removed[channel].isdisjoint(["messages", *streams]):
            yield Gap(channel, "rows_removed")
        if behind := [stream for stream in streams if state.is_behind(stream)]:
            yield Gap(channel, "riders_behind", stream=behind[0])
        elif surplus > 0 and interface.ContentRecord.stream in streams:
            yield from self._unread(channel, surplus)

    def of_stream(self, cursor: Cursor) -> Iterator[Gap]:
        """For a stream that is not kept by channel."""
        stream = cursor.stream
        if stream in self._removed[None]:
            yield Gap(None, "rows_removed", stream=stream)
        if any(_may_have_written(run, stream) for run in self.failed_runs):
            yield Gap(None, "run_failed", stream=stream)
        try:
            if self._layout and interface.uncollected(self._layout).has_rows(cursor):
                yield Gap(None, "uncollected", stream=stream)
        except ConnectorError as error:
            self._archive_error = error

    def failed_streams(self) -> Iterator[tuple[Gap, str, str | None]]:
        """What the latest whole run of each other stream skipped, its reason, and Slack's error."""
        judged = {"messages"}
        for run in islice(self._store.runs.newest_first(self._connection.id), _RECENT_RUNS):
            streams = {s.name for s in run.scope.streams if not s.resources} - judged
            if run.status != "completed":
                continue
            judged |= streams
            for skip in (skip for skip in run.known_gaps if skip["stream"] in streams):
                facts = skip.get("diagnostics") or {}
                gap = Gap(None, "stream_failed", stream=skip["stream"], size=facts.get("count", 0))
                yield gap, skip["reason"], facts.get("error")

    @cached_property
    def uncollected(self) -> dict[str, int]:
        """The channels with messages that no run has read, each with the time of the oldest."""
        try:
            return (
                interface.uncollected(self._layout).messages(self._cursor) if self._layout else {}
            )
        except ConnectorError as error:
            self._archive_error = error
            return {}

    @property
    def archive_is_unreadable(self) -> bool:
        """One that is absent may be on another machine, or was deleted once it was collected."""
        _ = self.uncollected  # which is what opens it
        return self._archive_error is not None and self._archive_error.code != "archive_not_found"

    def warnings(self) -> list[str]:
        found = []
        if self.failed_runs:
            run = self.failed_runs[0]
            is_latest = self._store.runs.latest(self._connection.id, 1)[0].run_id == run.run_id
            what = "an earlier run failed, and no whole run has succeeded since"
            see = self._connection.command("runs", run.run_id)
            found.append(f"{'the latest run failed' if is_latest else what}; see `{see}`")
        if self.archive_is_unreadable:
            # The error names paths on the server.
            why = "" if self._connection.visibility else f". {self._archive_error}"
            found.append(f"the archive could not be checked for new messages{why}")
        return found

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
            removed[key.partition(":")[0] if stream in interface.MESSAGE_STREAMS else None].add(
                stream
            )
        return removed

    def _unread(self, channel: str, surplus: int) -> Iterator[Gap]:
        """Highwater 0.1.0 stored no contents, and the archives may have lost the message since."""
        rows = self._store.records.without_recency(self._connection.id, "messages", channel)
        decode = stored.decoder(_Shape)
        messages = (decode(row.key, row.json) for row in rows)
        times = [
            timestamps.parse(m.ts) or 0
            for m in messages
            if m.bot_id or m.has_blocks or m.has_files or m.has_attachments or m.subtype
        ]
        if times:
            # Sending everything again shows which of them the archives still have.
            cause: interface.Cause = "words_unread" if len(rows) > surplus else "words_gone"
            yield Gap(channel, cause, min(times), max(times) + 1)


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
