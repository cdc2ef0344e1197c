"""Every connection at a glance."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from connector.interface import Layout
from highwater.connection import Connection
from highwater.coverage.judge import Judge
from highwater.coverage.verdicts import Verdict, worst
from highwater.dates import Period
from highwater.unattended.acknowledgements import Acknowledgements, OpenGap
from highwater.unattended.reports import COMPACTING_FAILURE
from runner.errors import DamagedRow
from runner.store import Store
from runner.store.runs import Failure, Run
from slackmodel import timestamps


class Origin(Struct):
    """Somewhere that a connection's messages come from."""

    kind: Literal["live", "archive", "backfills", "imports"]
    # For `live`, the workspace. Otherwise a path.
    name: str


class ConnectionInfo(Struct):
    id: str
    sources: list[Origin]
    messages: int
    # In seconds; None if its data may be of any age.
    max_age: int | None
    # What is damaged in the store, if the rest cannot be told because of it.
    damage: str | None


class ConnectionStatus(ConnectionInfo):
    verdict: Verdict
    message: str
    # The newest fetch, or the end of the newest export.
    as_of: str | None
    is_too_old: bool
    last_run: Run | None
    gaps: list[OpenGap]
    warnings: list[str]
    # A run failed and nothing has made up for it, it has no data, or a gap is not acknowledged.
    needs_attention: bool


class Status(Struct):
    verdict: Verdict
    connections: list[ConnectionStatus]

    @property
    def needs_attention(self) -> bool:
        return not self.connections or any(c.needs_attention for c in self.connections)

    @classmethod
    def of(cls, connections: list[ConnectionStatus]) -> "Status":
        return cls(
            worst((connection.verdict for connection in connections), "unknown"), connections
        )


def info(store: Store, connection: Connection, judge: Judge) -> ConnectionInfo:
    messages = sum(judge.tally(channel).documents for channel in judge.channels(None))
    sources = list(_origins(store, connection))
    return ConnectionInfo(connection.id, sources, messages, judge.max_age, None)


def status(store: Store, connection: Connection, judge: Judge) -> ConnectionStatus:
    known = info(store, connection, judge)
    summary = judge.summary(judge.channels(None), Period())
    gaps = Acknowledgements(store, connection).open_gaps(judge)
    return ConnectionStatus(
        id=known.id,
        sources=known.sources,
        messages=known.messages,
        max_age=known.max_age,
        damage=None,
        verdict=summary.verdict,
        message=summary.message,
        as_of=timestamps.iso(judge.newest_fetch),
        is_too_old=any(gap.cause == "too_old" for gap in gaps),
        last_run=next(iter(store.runs.latest(connection.id, 1)), None),
        gaps=gaps,
        warnings=[*summary.warnings, *_compacting_warnings(store, connection)],
        needs_attention=judge.has_failed_runs
        or not summary.channel_count
        or not all(gap.acknowledged for gap in gaps),
    )


def damaged_info(connection: Connection, error: DamagedRow) -> ConnectionInfo:
    return ConnectionInfo(connection.id, [], 0, None, str(error))


def damaged_status(connection: Connection, error: DamagedRow) -> ConnectionStatus:
    return ConnectionStatus(
        **asdict(damaged_info(connection, error)),
        verdict="unknown",
        message=str(error),
        as_of=None,
        is_too_old=False,
        last_run=None,
        gaps=[],
        warnings=[],
        needs_attention=True,
    )


def _compacting_warnings(store: Store, connection: Connection) -> Iterator[str]:
    try:
        failure = store.notes.get(connection.id, COMPACTING_FAILURE, Failure)
    except DamagedRow:
        failure = Failure("damaged", f"To see why, run `{connection.command('compact')}`.")
    if failure:
        yield f"compacting failed. {failure.message}"


def _origins(store: Store, connection: Connection) -> Iterator[Origin]:
    settings = connection.settings(store)
    layout = connection.layout(settings, connection.cursor(store))
    if not settings.archive:
        yield Origin("live", settings.workspace or "")
    if layout and layout.has_main:
        yield Origin("archive", str(layout.home))
        if Layout(Path(layout.home)).scoped():
            yield Origin("backfills", str(layout.scoped_root))
    if layout and layout.imports:
        yield Origin("imports", str(layout.imports))
