"""The one way a run or a fetch of files starts, for Python, the command line and every route."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyio import TASK_STATUS_IGNORED, CancelScope, from_thread, to_thread
from anyio.abc import TaskStatus
from msgspec import Raw, to_builtins
from msgspec.structs import replace

from connector import manifest
from connector.archive import private
from connector.archive.layout import DATABASE
from connector.archive.rewriting import erasing
from connector.formats import kinds
from connector.policy.cursor import MessagesCursor
from connector.settings import Settings
from highwater.collect import account, archives, damage, environment, resources
from highwater.collect.newest import keep_newest
from highwater.collect.reports import FetchedFiles, RunPlan
from highwater.collect.rewriting import wiping
from highwater.collect.rewriting.sifting import Sieve
from highwater.connection import HOMES, Connection, homes, imports_root
from highwater.coverage.acknowledgements import Acknowledgements
from highwater.coverage.judge import Judge, is_too_old
from highwater.dates import spoken_age, spoken_exactly
from highwater.errors import describe
from highwater.files import indexing
from highwater.files.blobs import Blobs, blobs_of
from highwater.files.downloading.attempts import Credentials
from highwater.files.downloading.fetch import FileFetch
from highwater.files.keeping import Keeper
from highwater.tables import Tables
from highwater.tables.drafts import Draft, Drafter
from highwater.tables.files import FileScope
from highwater.tables.writer import TableWriter
from protocol.errors import Error
from protocol.messages import Interaction, Progress, Start
from protocol.scope import Row
from runner import collector, scopes
from runner.conversation import Connector
from runner.errors import StoreError
from runner.operator import Json, Operator
from runner.process import launch
from runner.store import Store
from runner.store.runs import Run
from slackmodel import timestamps
from slackmodel.records import WEB_STREAMS

# -P keeps a folder named `connector` in the working directory from being imported.
COMMAND = (sys.executable, "-P", "-m", "connector")


async def execute(
    connection: Connection,
    plan: RunPlan,
    operator: Operator,
    task_status: TaskStatus[Run] = TASK_STATUS_IGNORED,
) -> Run:
    plan = replace(plan, resources=resources.checked(plan.resources))
    with await to_thread.run_sync(Store, connection.store) as store:
        job = await to_thread.run_sync(Job, store, connection, plan, operator)
        run = await collector.collect(
            store,
            connection.id,
            job.connector,
            job.scope,
            trigger=plan.trigger,
            mode="full_refresh" if plan.full else "incremental",
            operator=job,
            hooks=job,
            notes=job.notes,
            task_status=task_status,
        )
        await to_thread.run_sync(job.finish_erasing, run)
        if not run.failure:
            await to_thread.run_sync(job.finish)
            await job.download_files(run)
        return run


async def fetch_files(
    connection: Connection, channels: Sequence[str] | None, limit: int, operator: Operator
) -> FetchedFiles:
    """Download what is only a link, and then make it searchable."""
    with await to_thread.run_sync(Store, connection.store) as store:
        stored = await to_thread.run_sync(connection.settings, store)
        own = environment.of_connection(os.environ, connection.id, stored, RunPlan(trigger="files"))
        tables, blobs = Tables(store, connection.id), partial(blobs_of, store, connection.store)
        find_links = partial(archives.file_links, store, connection)
        fetch = await to_thread.run_sync(FileFetch, tables, blobs, find_links, operator)
        await fetch.run(channels, _credentials(Settings(own)), limit)
        await to_thread.run_sync(indexing.index_new, tables, blobs, partial(_report, operator))
        counts = await to_thread.run_sync(tables.files.counts, FileScope(channels))
    states: dict[str, int] = {its.state: its.files for its in counts}
    return FetchedFiles(**states, downloaded=fetch.outcomes["kept"], advice=fetch.advice)


def _credentials(settings: Settings) -> Credentials:
    return Credentials(settings.api_url, settings.token, settings.cookie)


def _report(operator: Operator, message: Progress) -> None:
    """On a worker thread, which this stops if the work is cancelled."""
    from_thread.check_cancelled()
    operator.progress(message, 0)


def judge(store: Store, connection: Connection) -> Judge:
    account.build_tables(store, Operator())
    tables = Tables(store, connection.id)
    return Judge(tables, connection, lambda: account.uncollected(store, connection))


class Job(collector.Hooks, Operator):
    """Highwater's part in one run: what comes before it, beside its records, and after it."""

    def __init__(
        self, store: Store, connection: Connection, plan: RunPlan, operator: Operator
    ) -> None:
        self._store, self._connection, self._operator = store, connection, operator
        self._plan, self.interactive = plan, operator.interactive
        self._report = partial(_report, operator)
        self._clears_damage = plan.full and not plan.resources
        self.notes = (
            damage.clear(store, connection, names_source=bool(plan.settings))
            if self._clears_damage
            else []
        )
        account.build_tables(store, operator)
        private.close(imports_root(connection.store))

        stored = connection.settings(store)
        own = environment.of_connection(os.environ, connection.id, stored, plan)
        max_age = stored.max_age if plan.max_age is None else plan.max_age or None
        self._settings = replace(
            environment.settings_for_run(stored, plan.settings, own), max_age=max_age
        )
        # A first run that is cut short should not leave the connection without its settings.
        if not store.state(connection.id):
            connection.remember(store, self._settings)
        elif max_age != stored.max_age:
            connection.remember(store, replace(stored, max_age=max_age))
        variables = environment.for_connector(self._settings, own, offline=plan.offline)
        self._variables = dict(variables)
        self.connector = Connector(
            COMMAND, manifest.build(), variables, launcher=connection.launcher or launch
        )

        left_out = () if Settings(variables).live and not plan.resources else WEB_STREAMS
        streams = [s.name for s in self.connector.manifest.streams if s.name not in left_out]
        is_narrowed = (
            plan.only_named_streams and plan.resources and "messages" not in plan.resources
        )
        self.scope = scopes.build([] if is_narrowed else streams, plan.resources)
        self._tables = Tables(store, connection.id)
        self._is_first_load = store.records.is_empty(connection.id)
        self._drafter = Drafter() if self._is_first_load else None
        self._writer: TableWriter | None = None

    def starting(self, start: Start) -> Start:
        if start.state and "messages" in start.state:
            follow = partial(self._connection.follow, self._store)
            cursor = archives.with_paths(bytes(start.state["messages"]), follow)
            start.state["messages"] = Raw(cursor)
        self._sieve = Sieve(self._tables)
        if (order := wiping.order_for(self._store, self._connection, self._settings)).erasures:
            start.bindings = {**(start.bindings or {}), erasing.BINDING: to_builtins(order)}
        return start

    def sift(self, rows: list[Row]) -> list[Row]:
        rows = self._sieve.sift(rows)
        return rows if self._is_first_load else keep_newest(self._store, self._connection.id, rows)

    def draft(self, rows: list[Row]) -> Draft | None:
        return self._drafter.draft(rows) if self._drafter else None

    def written(self, rows: Sequence[Row], draft: Draft | None) -> None:
        # Only now does this run have the lock, so that the names which it reads stay true.
        self._writer = self._writer or TableWriter(self._tables, self._drafter)
        self._writer.write_rows(rows, draft)

    def ended(self) -> None:
        if self._drafter:
            self._drafter.close()

    def review(self, cursors: dict[str, str]) -> list[Json]:
        """Files are kept before the run commits, so that a run which succeeds has them."""
        self._keep_files(cursors)
        return self._gaps_of_age(cursors)

    def _keep_files(self, cursors: dict[str, str]) -> None:
        keeper, plan = Keeper(self._tables, self._blobs, self._report), self._plan
        cursor = MessagesCursor(cursors.get("messages", "null").encode(), timestamps.now())
        layout = archives.layout_for(self._settings, cursor)
        for database in layout.databases().values() if layout else ():
            keeper.take_in(database, verify=self._clears_damage)
        exports = (
            [cursor.ledger.export]
            if cursor.ledger.export and Path(cursor.ledger.export).exists()
            else []
        )
        for source in (
            *(path for export in exports for path in kinds.inputs(Path(export))),
            *map(Path, plan.file_sources),
        ):
            is_archive = (source / DATABASE).exists()
            keeper.take_in(
                source, plan.file_channels, is_archive=is_archive, verify=bool(plan.file_sources)
            )

    def _blobs(self) -> Blobs:
        return blobs_of(self._store, self._connection.store)

    def _gaps_of_age(self, cursors: dict[str, str]) -> list[Json]:
        """Data that is older than the owner allows shows that fetching has died."""
        if not (max_age := self._settings.max_age) or "messages" not in cursors:
            return []
        newest = MessagesCursor(cursors["messages"].encode(), timestamps.now()).newest_fetch()
        told = spoken_exactly(newest), spoken_age(max_age)
        message = "Nothing is newer than {}, which is over {} ago.".format(*told)
        gap = {
            "kind": "freshness",
            "stream": "messages",
            "reason": "source_stale",
            "message": message,
        }
        return [gap] if is_too_old(newest, max_age) else []

    def succeeded(self) -> None:
        self._connection.remember(self._store, self._settings)
        if any(stream.name == "messages" for stream in self.scope.streams):
            self._store.notes.put(self._connection.id, HOMES, homes(self._store.location))
        account.write(self._tables, self._connection)
        if self._writer or self._plan.file_sources:
            TableWriter(self._tables).write_lone_files()

    def finish_erasing(self, run: Run) -> None:
        """One that was cut short. And a run that failed may have fetched what is erased."""
        store, own = self._store, self._connection
        try:
            if wiping.is_pending(store, own.id):
                with wiping.alone(store):
                    wiping.finish(store, own, self._operator)
            elif run.failure and wiping.erasures_of(store, own.id):
                with store.runs.exclusive(own.id):
                    wiping.from_archives(store, own)
        except Error as error:
            with suppress(StoreError):
                store.runs.note(run, f"What is erased may still be on the disk. {error}")

    def finish(self) -> None:
        """After a run that has committed."""
        if self._writer:
            self._writer.finish()
        if self._clears_damage:
            damage.forget_removed(self._store, self._connection)
        with suppress(StoreError):  # the next run then does it
            acknowledgements = Acknowledgements(judge(self._store, self._connection))
            if self._plan.full:
                acknowledgements.drop_damaged()
            acknowledgements.let_lapse()
        indexing.index_new(self._tables, self._blobs, self._report)

    async def download_files(self, run: Run) -> None:
        """After a live run has committed. Whatever happens is only a note on the run."""
        settings, notes = Settings(self._variables), []
        if not settings.live or settings.skips_files_by_choice:
            return
        channels = (self._plan.resources or {}).get("messages") or settings.allowlist or None
        find_links = partial(archives.file_links, self._store, self._connection)
        fetch = None
        try:
            fetch = await to_thread.run_sync(FileFetch, self._tables, self._blobs, find_links, self)
            await fetch.run(channels, _credentials(settings), follows_run=True)
            if fetch.outcomes["kept"]:
                await to_thread.run_sync(
                    indexing.index_new, self._tables, self._blobs, self._report
                )
        except Exception as error:
            notes.append(f"Not all files were downloaded. {describe(error)}")
        except BaseException:
            notes.append("Downloading files was interrupted. The next run goes on with the rest.")
            raise
        finally:
            with CancelScope(shield=True), suppress(StoreError):
                for note in [*(fetch.summary if fetch else ()), *notes]:
                    await to_thread.run_sync(self._store.runs.note, run, note)

    def progress(self, message: Progress, records: int) -> None:
        self._operator.progress(message, records)

    async def answer(self, request: Interaction) -> Json | None:
        """A workspace that the owner types is remembered, so that it is asked for only once.

        Typed credentials stay in memory, for the downloads after this run.
        """
        answers = await self._operator.answer(request)
        self._variables |= environment.credentials_in(answers or {})
        if workspace := (answers or {}).get(environment.WORKSPACE):
            self._settings = replace(self._settings, workspace=workspace)
        return answers
