"""Compacting a connection's archives, and the proof that nothing was lost by it."""

import os
from collections.abc import Callable
from pathlib import Path

from anyio import from_thread, to_thread
from msgspec.structs import astuple

from connector.archive import copying
from connector.archive.layout import Layout, is_imported
from connector.archive.opening import lock_archives
from connector.archive.uncollected import Uncollected
from connector.live import compaction
from connector.settings import Settings
from highwater.collect import audit, environment, runs
from highwater.collect.archives import cursor_of, layout_of
from highwater.collect.reports import COMPACTING_FAILURE, CompactedArchive, Compaction, RunPlan
from highwater.connection import Connection
from highwater.errors import Refused
from protocol.errors import Error
from protocol.messages import Progress
from runner.operator import Operator
from runner.store import Store


async def compact(connection: Connection, operator: Operator) -> Compaction:
    def report(doing: str) -> None:
        from_thread.check_cancelled()
        operator.progress(Progress(doing), 0)

    archives, gaps = await to_thread.run_sync(_compact, connection, report)
    # The cursor's marks no longer fit. A run renews them, and checks the store by its digests.
    plan = RunPlan(trigger="compact", offline=True, keeps_source=True)
    run = await runs.execute(connection, plan, operator)
    if run.failure:
        raise Error(f"The archives are compacted, but the run after failed. {run.failure.message}")
    audited = await to_thread.run_sync(_check_nothing_lost, connection, gaps)
    before, after = sum(a.bytes_before for a in archives), sum(a.bytes_after for a in archives)
    return Compaction(before, after, archives, audited, len(gaps))


def fetched_size(store: Store, connection: Connection) -> int:
    """The bytes of the archives that Highwater fetches into."""
    layout = None if connection.settings(store).archive else layout_of(store, connection)
    return sum(map(copying.size, _fetched(layout))) if layout else 0


def _fetched(layout: Layout) -> list[Path]:
    return [path for path in layout.databases().values() if not is_imported(path)]


def _compact(
    connection: Connection, report: Callable[[str], None]
) -> tuple[list[CompactedArchive], set[str]]:
    with Store(connection.store) as store, store.runs.exclusive(connection.id):
        layout = layout_of(store, connection)
        if connection.settings(store).archive or not (layout and layout.has_main):
            raise _refusal(
                "Highwater compacts only archives that it fetched, with `collect --live`."
            )
        variables = environment.for_connector(connection.settings(store), os.environ, offline=True)
        with lock_archives(layout):
            _check_is_committed(store, connection, layout)
            gaps = _channel_gaps(store, connection)
            done = (
                compaction.compact(path, Settings(variables), report) for path in _fetched(layout)
            )
            archives = [CompactedArchive(*astuple(archive)) for archive in done]
    if all(archive.skipped for archive in archives):
        raise _refusal(f"Highwater did not fetch all of {layout.home}, and so only reads it.")
    return archives, gaps


def _check_is_committed(store: Store, connection: Connection, layout: Layout) -> None:
    """Dedupe erases the evidence of holes, so a run must have seen all of it."""
    last, cursor = store.runs.latest(connection.id, 1), cursor_of(store, connection)
    is_narrowed = any(stream.resources for run in last for stream in run.scope.streams)
    is_whole = last and last[0].status == "completed" and not is_narrowed
    unread = Uncollected(layout).channels(cursor) if is_whole else []
    if unread and all(cursor.state(channel).left_out for channel in unread):
        raise _refusal(
            "The archives have channels that SLACK_CHANNEL_ALLOWLIST leaves out, so no run has "
            "checked them for holes. To compact, collect once without it, which sends them too."
        )
    if unread or not is_whole:
        collect = connection.command("collect")
        raise _refusal(f"Compacting must come straight after a whole run. Run `{collect}` first.")


def _channel_gaps(store: Store, connection: Connection) -> set[str]:
    gaps = runs.judge(store, connection).named_by_runs()
    return {gap.id for gap in gaps if gap.channel_id}


def _check_nothing_lost(connection: Connection, gaps: set[str]) -> int:
    """Returns how many messages were compared."""
    with Store(connection.store, "read") as store:
        result = audit.audit(store, connection, None)
        forgotten = gaps - _channel_gaps(store, connection)
    if result.absent or result.outdated:
        see = connection.command("audit")
        raise Error(f"After compacting, the store differs from the archives. See `{see}`.")
    if forgotten:
        raise Error(
            f"Compacting closed the gaps {', '.join(sorted(forgotten))}. Please report this."
        )
    with Store(connection.store) as store:
        store.notes.forget(connection.id, COMPACTING_FAILURE)
    return sum(channel.archived for channel in result.channels)


def _refusal(message: str) -> Refused:
    return Refused(409, "cannot_compact", message)
