"""`Highwater`: every operation, returning structs. docs/python.md describes it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO, TypeVar, get_args

from msgspec import Struct

from connector.interface import CONNECTOR_KEY, MESSAGE_STREAMS, is_export
from highwater import dates
from highwater.answers import (
    Answers,
    ChannelPage,
    MessagesAnswer,
    MessageStream,
    SearchAnswer,
    ThreadAnswer,
)
from highwater.collect import environment, imports, plans
from highwater.collect.imports import ImportRun
from highwater.collect.plans import RunPlan
from highwater.connection import (
    DEFAULT,
    AnyPath,
    Connection,
    ConnectionSettings,
    absolute,
    check_exists,
    existing_connection,
    store_location,
)
from highwater.coverage import audit, grid, listing, remedies
from highwater.coverage.audit import Audit
from highwater.coverage.grid import CoverageGrid
from highwater.coverage.judge import Judge
from highwater.coverage.listing import ChannelsAnswer
from highwater.coverage.months import MAX_MONTHS, CoverageMap, coverage_map
from highwater.coverage.remedies import Remedy
from highwater.coverage.reports import CoverageReport, CoverageSummary, OpenGaps
from highwater.dates import Period, When
from highwater.errors import InvalidRequest, Refused, UnknownRun
from highwater.export.formats import Exported, Format
from highwater.search import records
from highwater.search.finder import Sort
from highwater.search.index import writer
from highwater.search.names import read_names, resolve_in_any
from highwater.search.records import Record
from highwater.unattended import status
from highwater.unattended.acknowledgements import (
    Acknowledgement,
    Acknowledgements,
    OpenGap,
    needs_the_owner,
)
from highwater.unattended.reports import Compaction
from highwater.unattended.status import ConnectionInfo, Status
from highwater.visibility import Visibility
from protocol.errors import quoted
from runner.errors import DamagedRow, RunActive, StoreReadOnly
from runner.operator import Operator
from runner.store import Store
from runner.store.runs import Event, Run

if TYPE_CHECKING:
    from anyio.abc import TaskStatus

    from highwater.unattended.watch import Watch
    from repair.plan import Plan

T = TypeVar("T")
MAX_LIMIT, MAX_PAGE = 10_000_000, 20_000
# One channel or several, each an id, a `name` or a `#name`.
Channels = str | Sequence[str]


class RecordsAnswer(Struct, tag_field="object", tag="list"):
    data: list[Record]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


class Highwater:
    """One connection in one store. It keeps nothing open, so threads may share it.

    What only some operations need is imported by them, so that answers come quickly.
    """

    def __init__(
        self,
        store: AnyPath | None = None,
        connection: str = DEFAULT,
        *,
        operator: Operator | None = None,
    ) -> None:
        """`store` is a SQLite file or a postgresql:// URL, by default a file in the data folder.

        `operator` hears the progress of an export, and of building the search index.
        """
        self._connection = Connection(store_location(store), connection)
        self._operator = operator or Operator()

    @property
    def connection(self) -> str:
        return self._connection.id

    @property
    def withholds_channels(self) -> bool:
        return self._connection.visibility is not None

    # Connections

    def existing(self, connection: str | None = None) -> Self:
        """Another connection of the same store, which must exist. Without a name, the only one."""
        with Store(self._connection.store, "read") as store:
            return self._with(id=existing_connection(store, connection))

    def connections(self) -> list[ConnectionInfo]:
        """All of the store's."""
        return self._of_every_connection(status.info, status.damaged_info)

    def remove(self) -> None:
        """Delete all that the store has of the connection. Its archives stay."""
        from highwater.unattended import running

        self.existing(self.connection)
        with Store(self._connection.store) as store, store.runs.exclusive(self.connection):
            if not store.db.try_lock(running.turn_lock(self._connection)):
                raise RunActive(self.connection)
            writer.bring_up_to_date(store, self._operator)
            with store.db.transaction():
                store.db.lock_schema()
                writer.remove(store, self.connection)
                store.remove(self.connection)

    def connection_ids(self) -> list[str]:
        with Store(self._connection.store, "read") as store:
            return store.connections(CONNECTOR_KEY)

    def showing_only(self, channels: Channels = (), *, public: bool = False) -> Self:
        """One whose answers withhold all other channels. A name may be of any connection."""
        ids: set[str] = set()
        with Store(self._connection.store, "read") as store:
            connections = store.connections(CONNECTOR_KEY) or [self.connection]
            every = [read_names(store, replace(self._connection, id=id)) for id in connections]
            for given in _listed(channels):
                ids.update(resolve_in_any(every, given))
        return self._with(visibility=Visibility(public, frozenset(ids)))

    def settings(self) -> ConnectionSettings:
        """What the connection remembers. Never a credential."""
        with Store(self._connection.store, "read") as store:
            return self._connection.settings(store)

    def set_up(self) -> None:
        """Create or upgrade the store, and create the connection if variables name its source."""
        with Store(self._connection.store) as store:
            writer.bring_up_to_date(store, self._operator)
            known = store.connections(CONNECTOR_KEY)
            if self.connection in known or not environment.names_a_source(os.environ):
                return
            # Variables that are meant for a named connection must not make a second one of it.
            others = (replace(self._connection, id=id).settings(store) for id in known)
            if self.connection != DEFAULT or not any(
                environment.name_the_source_of(os.environ, s) for s in others
            ):
                self._connection.remember(store, ConnectionSettings())

    def command(self, *words: str) -> str:
        """A shell command for this store and connection. It never holds a password."""
        return self._connection.command(*words)

    # Collecting

    def collect(
        self,
        archive: AnyPath | None = None,
        *,
        live: bool = False,
        resources: Mapping[str, Sequence[str]] | None = None,
        full: bool = False,
        max_age: str | timedelta | None = None,
        operator: Operator | None = None,
    ) -> Run:
        """Bring the store up to date. A run that fails is returned too: see `Run.failure`."""
        plan = self.plan_collect(
            archive, live=live, resources=resources, full=full, max_age=max_age
        )
        return self._execute_now(plan, operator)

    def backfill(
        self,
        channels: Channels,
        archive: AnyPath | None = None,
        *,
        operator: Operator | None = None,
    ) -> Run:
        """Fetch channels again from their beginning, or recover them from another archive."""
        return self._execute_now(self.plan_backfill(channels, archive), operator)

    def import_(
        self,
        paths: AnyPath | Sequence[AnyPath],
        *,
        since: When | None = None,
        until: When | None = None,
        operator: Operator | None = None,
    ) -> ImportRun:
        """Add exports, or what slackdump wrote, to what the connection has."""
        plan = self.plan_import(paths, since=since, until=until, operator=operator)
        return ImportRun.of(self._execute_now(plan, operator), plan.sources)

    def mend(
        self, remedy: Remedy, archive: AnyPath | None = None, *, operator: Operator | None = None
    ) -> Run:
        """Carry out a gap's remedy. `archive` is for one that `needs_archive`."""
        archive = archive or remedy.archive
        if remedy.action in ("none", "archive_again"):
            advice = remedies.command(remedy, self._connection)
            raise InvalidRequest(f"Run `{advice}` first." if advice else "Nothing mends this gap.")
        if remedy.needs_archive and not archive:
            raise InvalidRequest("This remedy needs an archive that has the channel. Name one.")
        if remedy.action == "import":
            return self.import_(archive or (), operator=operator)
        if remedy.action != "backfill":
            return self.collect(archive, full=remedy.action == "resend", operator=operator)
        return self.backfill(remedy.channel_id or (), archive, operator=operator)

    def plan_collect(
        self,
        archive: AnyPath | None = None,
        *,
        live: bool = False,
        resources: Mapping[str, Sequence[str]] | None = None,
        full: bool = False,
        max_age: str | timedelta | None = None,
        trigger: str = "python",
    ) -> RunPlan:
        """What `collect` would do, for `execute`."""
        if live and archive is not None:
            raise InvalidRequest("--live fetches from Slack and --archive does not. Choose one.")
        settings = ConnectionSettings() if live else None
        if archive is not None:
            path = absolute(archive)
            folder = str(imports.folder(self._connection)) if is_export(Path(path)) else None
            settings = ConnectionSettings(archive=path, imports=folder)
        if not (settings or environment.names_a_source(os.environ)):
            self._check_exists()
        seconds = None
        if max_age is not None:
            seconds = 0 if max_age == "off" else dates.seconds_in("max-age", max_age)
        resolved = plans.resolve_resources(self._connection, resources)
        return RunPlan(
            trigger=trigger, resources=resolved, full=full, settings=settings, max_age=seconds
        )

    def plan_backfill(self, channels: Channels, archive: AnyPath | None = None) -> RunPlan:
        """What `backfill` would do, for `execute`. It copies the channels from `archive` now."""
        if archive is None and not environment.names_a_source(os.environ):
            self._check_exists()
        backup = None if archive is None else absolute(archive)
        return plans.plan_backfill(self._connection, _listed(channels), backup, "backfill")

    def plan_import(
        self,
        paths: AnyPath | Sequence[AnyPath],
        *,
        since: When | None = None,
        until: When | None = None,
        operator: Operator | None = None,
    ) -> RunPlan:
        """What `import_` would do, for `execute`. It reads the inputs now."""
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        if not (named := list(dict.fromkeys(map(absolute, given)))):
            raise InvalidRequest("Name at least one export to import.")
        window = imports.stated(since, until)
        sources = imports.take_in(self._connection, named, window, operator=operator)
        return RunPlan(trigger="import", offline=True, sources=sources)

    async def execute(
        self,
        plan: RunPlan,
        operator: Operator | None = None,
        *,
        task_status: "TaskStatus[Run] | None" = None,
    ) -> Run:
        """Carry out a plan. anyio's `TaskGroup.start` returns the run as soon as it has begun."""
        import anyio

        from highwater.unattended import running

        started = task_status or anyio.TASK_STATUS_IGNORED
        return await running.execute(self._connection, plan, operator or Operator(), started)

    # Runs

    def runs(self, limit: int = 50) -> list[Run]:
        """The latest runs, newest first."""
        with self._reading() as store:
            # A role that may only read is told to have the owner run this, for any upgrade.
            with suppress(StoreReadOnly):
                writer.bring_up_to_date(store, self._operator)
            return store.runs.latest(self.connection, _checked_limit(limit))

    def run(self, run_id: str) -> Run:
        """A run of any connection of the store."""
        with Store(self._connection.store, "read") as store:
            return self._known_run(store, run_id)

    def timeline(self, run_id: str) -> list[Event]:
        with Store(self._connection.store, "read") as store:
            return store.runs.timeline(self._known_run(store, run_id).run_id)

    # Coverage

    def coverage(
        self, channels: Channels = (), *, since: When | None = None, until: When | None = None
    ) -> CoverageReport:
        """How far each channel can be trusted."""
        with self._judging() as (_, judge):
            return judge.report(judge.channels(_listed(channels)), dates.period(since, until))

    def coverage_summary(
        self, channels: Channels = (), *, since: When | None = None, until: When | None = None
    ) -> CoverageSummary:
        """The same as an answer carries it, which is quicker."""
        with self._indexed() as (_, judge):
            return judge.summary(judge.channels(_listed(channels)), dates.period(since, until))

    def channels(
        self, containing: str | None = None, *, limit: int = 1_000, cursor: str | None = None
    ) -> ChannelsAnswer:
        """By name. `containing` keeps those whose name or id has that text."""
        with self._indexed() as (_, judge):
            return listing.channels(judge, containing or "", _page(limit), cursor)

    def coverage_map(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        complete_rows: int | None = None,
        months: int = MAX_MONTHS,
    ) -> CoverageMap:
        """The same month by month. Only the `complete_rows` busiest complete channels get a row."""
        with self._judging() as (store, judge):
            ids, period = judge.channels(_listed(channels)), dates.period(since, until)
            return coverage_map(store, self.connection, judge, ids, period, complete_rows, months)

    def coverage_grid(
        self,
        containing: str | None = None,
        *,
        since: When | None = None,
        until: When | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> CoverageGrid:
        """A verdict for each month, for a page of the channels whose name or id has some text."""
        rows, period = (
            range(max(offset, 0), max(offset, 0) + _page(limit)),
            dates.period(since, until),
        )
        with self._indexed() as (store, judge):
            return grid.grid(store, self.connection, judge, period, containing or "", rows)

    def open_gaps(self) -> OpenGaps:
        """The channels that make runs `partial`."""
        with self._judging() as (_, judge):
            return judge.open_gaps()

    def audit(self, archive: AnyPath | None = None) -> Audit:
        """Compare the archives with the store, trusting no cursor. It never writes."""
        with Store(self._connection.store, "inspect") as store:
            return audit.audit(
                store, self._connection, None if archive is None else absolute(archive)
            )

    def repair(self, *, apply: bool = False) -> "Plan":
        """Seed channel cursors in Postgres from the stored messages. A dry run unless `apply`."""
        from repair import database

        if apply:
            return database.apply(self._connection.store, self.connection)
        return database.dry_run(self._connection.store, self.connection)[0]

    # Running unattended

    def status(
        self, *, max_age: str | timedelta | None = None, only_its_connection: bool = False
    ) -> Status:
        """Of every connection. `max_age` counts in place of those that they remember."""
        seconds = None if max_age is None else dates.seconds_in("max-age", max_age)
        only = self.existing(self.connection).connection if only_its_connection else None
        return Status.of(
            self._of_every_connection(status.status, status.damaged_status, seconds, only)
        )

    def gaps(self) -> list[OpenGap]:
        """The gaps that make runs `partial`."""
        with self._judging() as (store, judge):
            return Acknowledgements(store, self._connection).open_gaps(judge)

    def acknowledge(
        self, ids: str | Sequence[str], note: str | None = None, *, undo: bool = False
    ) -> list[OpenGap]:
        """Accept gaps, by their ids. No verdict changes."""
        with self._reading() as store:
            return Acknowledgements(store, self._connection).acknowledge(
                _listed(ids), note, undo=undo
            )

    def acknowledgements(self) -> list[Acknowledgement]:
        """The whole record, oldest first."""
        with self._reading() as store:
            return Acknowledgements(store, self._connection).history()

    def needs_the_owner(self, run: Run) -> bool:
        """Whether a run of the connection failed, or names a gap that is not acknowledged."""
        return needs_the_owner(run, self.gaps() if run.known_gaps and not run.failure else [])

    def compact(self, *, operator: Operator | None = None) -> Compaction:
        """Remove repeated copies from the archives that Highwater fetched."""
        import anyio

        from highwater.unattended import compacting

        self.existing(self.connection)
        return anyio.run(compacting.compact, self._connection, operator or Operator())

    async def watch(self, watch: "Watch") -> None:
        """Collect on an interval, until it is cancelled."""
        from highwater.unattended.watch import Watcher

        await Watcher(replace(self._connection, visibility=None), watch).run()

    # Reading

    def messages(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        grep: str | Sequence[str] | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> MessagesAnswer:
        """The newest messages that have all of `grep`, oldest first, with their coverage."""
        with self.stream_messages(
            channels, since=since, until=until, grep=grep, limit=limit, cursor=cursor
        ) as s:
            return MessagesAnswer(list(s.data), s.has_more, s.coverage, s.next_cursor)

    @contextmanager
    def stream_messages(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        grep: str | Sequence[str] | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Iterator[MessageStream]:
        """The same for any number of messages, which can be read while the context lasts."""
        with self._judging() as (store, judge):
            yield Answers(store, self._connection, judge).messages(
                _listed(channels),
                dates.period(since, until),
                _listed(grep or ()),
                _checked_limit(limit),
                cursor,
            )

    def search(
        self, query: str, *, limit: int = 20, sort: Sort = "relevance", cursor: str | None = None
    ) -> SearchAnswer:
        """In Slack's syntax, plus `OR`. docs/search.md describes it."""
        if sort not in get_args(Sort):
            raise InvalidRequest("sort must be relevance or newest.")
        with self._indexed() as (store, judge):
            return Answers(store, self._connection, judge).search(query, sort, _page(limit), cursor)

    def thread(
        self, message: str, *, limit: int = 500, cursor: str | None = None, markup: bool = False
    ) -> ThreadAnswer:
        """Of a message's id or permalink. For one that is in no thread, the messages around it."""
        with self._indexed() as (store, judge):
            answers = Answers(store, self._connection, judge, with_markup=markup)
            return answers.thread(message, _page(limit), cursor)

    def read_channel(
        self,
        channel: str,
        *,
        since: When | None = None,
        until: When | None = None,
        around: str | None = None,
        limit: int = 50,
    ) -> ChannelPage:
        """As Slack shows it: from a time, up to one, around a message, or else its end."""
        if sum(place is not None for place in (since, until, around)) > 1:
            raise InvalidRequest("Give only one of since, until and around.")
        period = dates.period(since, until)
        if since is not None and not period.since:  # before 1970, and so the channel's beginning
            period = Period(since=1)
        with self._indexed() as (store, judge):
            answers = Answers(store, self._connection, judge, with_markup=True)
            return answers.channel(channel, period, around, _page(limit))

    def message(self, message: str) -> MessagesAnswer:
        """Just that one, by its id or permalink."""
        with self._indexed() as (store, judge):
            return Answers(store, self._connection, judge).message(message)

    def export(
        self,
        format: Format,
        to: AnyPath | TextIO,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
    ) -> Exported:
        """Write messages to a file, for Markdown to a folder, or to an open stream."""
        from highwater.export import exporter

        with self._indexed() as (store, judge):
            ids, period = judge.channels(_listed(channels)), dates.period(since, until)
            job = exporter.Exporter(store, self.connection, judge, ids, period, self._operator)
            return job.write(
                format, Path(absolute(to)) if isinstance(to, str | os.PathLike) else to
            )

    def records(
        self,
        stream: str,
        filters: Mapping[str, str] | None = None,
        *,
        limit: int = records.DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> RecordsAnswer:
        """A page of any stream. `filters` are exact matches, and `channel_id` takes a name too."""
        if self.withholds_channels:
            message = "Records are not shown where channels are withheld. Read `messages` instead."
            raise Refused(403, "permission_denied", message)
        filters = dict(filters or {})
        records.check_filters(stream, filters)
        is_by_channel = stream in MESSAGE_STREAMS
        with self._judging((stream,) if is_by_channel else ()) as (store, judge):
            ids = judge.channels([filters["channel_id"]] if "channel_id" in filters else None)
            if "channel_id" in filters:
                filters["channel_id"] = ids[0]
            data, next_cursor = records.page(
                store, self.connection, stream, filters, _checked_limit(limit), cursor
            )
            coverage = (
                judge.summary(ids, Period()) if is_by_channel else judge.stream_summary(stream, ids)
            )
            return RecordsAnswer(data, next_cursor is not None, next_cursor, coverage)

    def _with(self, **changes: Any) -> Self:
        other = copy(self)
        other._connection = replace(self._connection, **changes)
        return other

    def _of_every_connection(
        self,
        describe: Callable[[Store, Connection, Judge], T],
        describe_damage: Callable[[Connection, DamagedRow], T],
        max_age: int | None = None,
        only: str | None = None,
    ) -> list[T]:
        with Store(self._connection.store, "read") as store:
            writer.bring_up_to_date(store, self._operator)
            ids = [only] if only else store.connections(CONNECTOR_KEY)
            found = []
            for connection in (replace(self._connection, id=id) for id in ids):
                try:
                    judge = Judge(store, connection, by_index=True, max_age=max_age)
                    found.append(describe(store, connection, judge))
                except DamagedRow as error:
                    found.append(describe_damage(connection, error))
            return found

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with Store(self._connection.store, "read") as store:
            check_exists(store, self.connection)
            yield store

    @contextmanager
    def _judging(self, streams: tuple[str, ...] = MESSAGE_STREAMS) -> Iterator[tuple[Store, Judge]]:
        with self._reading() as store:
            yield store, Judge(store, self._connection, streams)

    @contextmanager
    def _indexed(self) -> Iterator[tuple[Store, Judge]]:
        with self._reading() as store:
            writer.bring_up_to_date(store, self._operator)
            yield store, Judge(store, self._connection, by_index=True)

    def _check_exists(self) -> None:
        with Store(self._connection.store, "read") as store:
            if store.connections(CONNECTOR_KEY):
                existing_connection(store, self.connection)

    def _known_run(self, store: Store, run_id: str) -> Run:
        if not run_id.isprintable() or not (run := store.runs.get(run_id)):
            listing = self.command("runs")
            raise UnknownRun(f"There is no run {quoted(run_id)}. `{listing}` lists them.")
        return run

    def _execute_now(self, plan: RunPlan, operator: Operator | None) -> Run:
        import anyio

        return anyio.run(self.execute, plan, operator)


def _listed(one_or_more: str | Sequence[str]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(one_or_more)


def _page(limit: int) -> int:
    return min(_checked_limit(limit), MAX_PAGE)


def _checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidRequest(f"limit must be a number from 1 to {MAX_LIMIT:,}.")
    return limit
