"""The one way a run starts, for Python, the command line and every run route."""

import os
from functools import partial

from anyio import to_thread
from anyio.abc import TaskStatus
from msgspec.structs import replace

from connector import interface
from highwater.collect import damage, environment, freshness, imports, resources
from highwater.collect.newest import keep_newest
from highwater.collect.plans import RunPlan
from highwater.connection import Connection
from highwater.search.index import writer
from protocol.manifest import Manifest
from protocol.messages import Interaction, Progress, Scope
from runner import collector, scopes
from runner.conversation import Connector
from runner.operator import Json, Operator
from runner.store import Store
from runner.store.runs import Run


async def execute(
    connection: Connection, plan: RunPlan, operator: Operator, task_status: TaskStatus[Run]
) -> Run:
    plan, manifest = (
        replace(plan, resources=resources.checked(plan.resources)),
        interface.manifest(),
    )
    with await to_thread.run_sync(Store, connection.store) as store:
        is_whole_resend, notes = plan.full and not plan.resources, list[str]()
        if is_whole_resend:
            clear = partial(damage.clear, store, connection, names_source=bool(plan.settings))
            notes = await to_thread.run_sync(clear)
        await to_thread.run_sync(writer.bring_up_to_date, store, operator)
        interface.private.close(imports.root(connection))
        stored = await to_thread.run_sync(connection.settings, store)
        own = environment.of_connection(
            os.environ,
            connection.id,
            stored,
            unattended=plan.unattended,
            keeps_source=plan.keeps_source,
        )
        settings = environment.settings_for_run(stored, plan.settings, own)
        max_age = stored.max_age if plan.max_age is None else plan.max_age or None
        settings = replace(settings, max_age=max_age)
        variables = environment.for_connector(settings, own, offline=plan.offline)
        scope = _scope(plan, manifest, is_live=interface.Settings(variables).live)
        state = await to_thread.run_sync(store.state, connection.id)
        # A first run that is cut short should not leave the connection without its settings.
        if not state or max_age != stored.max_age:
            remembered = replace(stored, max_age=max_age) if state else settings
            await to_thread.run_sync(connection.remember, store, remembered)
        is_first_load = await to_thread.run_sync(store.records.is_empty, connection.id)
        index = writer.IndexWriter(store, connection.id, is_first_load=is_first_load)
        sift = list if is_first_load else partial(keep_newest, store, connection.id)
        listener = _WorkspaceListener(operator)
        run = await collector.collect(
            store,
            connection.id,
            Connector(interface.COMMAND, manifest, variables),
            scope,
            trigger=plan.trigger,
            mode="full_refresh" if plan.full else "incremental",
            operator=listener,
            hooks=collector.Hooks(
                index.prepare, sift, index.following, partial(freshness.known_gaps, max_age)
            ),
            notes=notes,
            task_status=task_status,
        )
        if not run.failure:
            await to_thread.run_sync(index.finish)
            settings = replace(settings, workspace=listener.workspace or settings.workspace)
            await to_thread.run_sync(connection.remember, store, settings)
            if is_whole_resend:
                await to_thread.run_sync(damage.forget_removed, store, connection)
        return run


def _scope(plan: RunPlan, manifest: Manifest, *, is_live: bool) -> Scope:
    if plan.only_named_streams and plan.resources and "messages" not in plan.resources:
        return scopes.build([], plan.resources)
    left_out = () if is_live and not plan.resources else interface.WEB_STREAMS
    streams = [stream.name for stream in manifest.streams if stream.name not in left_out]
    return scopes.build(streams, plan.resources)


class _WorkspaceListener(Operator):
    """Hears a workspace that the owner types, so that it is asked for only once."""

    def __init__(self, operator: Operator) -> None:
        self.workspace: str | None = None
        self.interactive = operator.interactive
        self._operator = operator

    def progress(self, message: Progress, records: int) -> None:
        self._operator.progress(message, records)

    async def answer(self, request: Interaction) -> Json | None:
        answers = await self._operator.answer(request)
        self.workspace = (answers or {}).get(environment.WORKSPACE) or self.workspace
        return answers
