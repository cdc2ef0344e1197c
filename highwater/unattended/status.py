"""Every connection at a glance."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import asdict

from highwater import collect
from highwater.causes import Verdict
from highwater.collect.reports import COMPACTING_FAILURE, Origin
from highwater.connection import Connection
from highwater.coverage.acknowledgements import Acknowledgements, OpenGap
from highwater.coverage.judge import Judge
from runner.errors import DamagedRow
from runner.store import Store
from runner.store.runs import Failure, Run
from slackmodel import timestamps


class ConnectionInfo(Struct):
    id: str
    sources: list[Origin] = []
    messages: int = 0
    # In seconds; None if its data may be of any age.
    max_age: int | None = None
    # What is damaged in the store, if the rest cannot be told because of it.
    damage: str | None = None


class ConnectionStatus(ConnectionInfo):
    """The defaults are those of a damaged connection."""

    verdict: Verdict = "unknown"
    message: str = ""
    # The newest fetch, or the end of the newest export.
    as_of: str | None = None
    is_too_old: bool = False
    last_run: Run | None = None
    gaps: list[OpenGap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # A run failed and nothing has made up for it, it has no data, or a gap is not acknowledged.
    needs_attention: bool = True

    def __post_init__(self) -> None:
        self.message = self.damage or self.message


class Status(Struct):
    verdict: Verdict
    connections: list[ConnectionStatus]

    @property
    def needs_attention(self) -> bool:
        return not self.connections or any(c.needs_attention for c in self.connections)


def info(judge: Judge) -> ConnectionInfo:
    messages = sum(judge.names.tally(channel).messages for channel in judge.channels())
    sources = list(collect.archives.origins(judge.tables.store, judge.connection))
    return ConnectionInfo(judge.connection.id, sources, messages, judge.max_age)


def status(judge: Judge) -> ConnectionStatus:
    store, connection = judge.tables.store, judge.connection
    summary, gaps = judge.summary(judge.channels()), Acknowledgements(judge).open_gaps()
    is_quiet = summary.channel_count and all(gap.acknowledged for gap in gaps)
    return ConnectionStatus(
        **asdict(info(judge)),
        verdict=summary.verdict,
        message=summary.message,
        as_of=timestamps.iso(judge.account.newest_fetch),
        is_too_old=any(gap.cause == "too_old" for gap in gaps),
        last_run=next(iter(store.runs.latest(connection.id, 1)), None),
        gaps=gaps,
        warnings=[*summary.warnings, *_compacting_warnings(store, connection)],
        needs_attention=judge.has_failed_runs or not is_quiet,
    )


def _compacting_warnings(store: Store, connection: Connection) -> Iterator[str]:
    try:
        failure = store.notes.get(connection.id, COMPACTING_FAILURE, Failure)
    except DamagedRow:
        failure = Failure("damaged", f"To see why, run `{connection.command('compact')}`.")
    if failure:
        yield f"compacting failed. {failure.message}"
