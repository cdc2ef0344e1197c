"""The one way a run starts, for the command line and for every run route."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio import to_thread
from anyio.abc import TaskStatus

from connector import manifest
from connector.cursor import Public
from connector.layout import Layout
from connector.records import WEB_STREAMS
from connector.settings import Settings
from highwater.connection import Connection, Source, absolute
from highwater.edits import without_regressions
from highwater.resources import Resources, checked
from protocol.messages import Interaction, Progress
from runner import collector, scopes
from runner.conversation import Connector, Json, Operator
from runner.store import Store
from runner.store.runs import Run

# -P keeps a folder named `connector` in the working directory from being imported.
COMMAND = (sys.executable, "-P", "-m", "connector")
_NOT_FOR_THE_CONNECTOR = ("HIGHWATER_", "PDPP_DATABASE_URL", "PG")


async def run_now(
    connection: Connection,
    resources: Resources | None = None,
    *,
    trigger: str,
    source: Source | None = None,
    only_named_streams: bool = False,
    full: bool = False,
    offline: bool = False,
    operator: Operator | None = None,
    task_status: TaskStatus[Run] = anyio.TASK_STATUS_IGNORED,
) -> Run:
    """`source` replaces the one that the connection remembers, once a run with it succeeds."""
    resources = checked(resources)
    with await to_thread.run_sync(Store, connection.store) as store:
        remembered = await to_thread.run_sync(connection.source, store)
        environment = _environment(source or remembered, chosen=source is not None)
        if offline:
            environment["PDPP_SLACK_SKIP_SLACKDUMP"] = "1"
        settings, declared = Settings(environment), manifest.build()
        with_web = settings.live and not resources
        streams = [s.name for s in declared.streams if with_web or s.name not in WEB_STREAMS]
        scope = scopes.build([] if only_named_streams and resources else streams, resources)
        state = await to_thread.run_sync(store.state, connection.id)
        # A first run that is cut short should not leave the connection without a source.
        if not state:
            await to_thread.run_sync(_remember, store, connection, environment)
        home = environment.get("SLACK_ARCHIVE") or _archive_dir(state)
        has_backfills = home and Layout(Path(home)).scoped_root.exists()
        run = await collector.collect(
            store,
            connection.id,
            Connector(COMMAND, declared, environment),
            scope,
            trigger=trigger,
            mode="full_refresh" if full else "incremental",
            operator=_WorkspaceNoter(operator or Operator(), environment),
            sift=partial(without_regressions, store, connection.id) if has_backfills else list,
            task_status=task_status,
        )
        if not run.failure:
            await to_thread.run_sync(_remember, store, connection, environment)
        return run


def _archive_dir(state: Mapping[str, str]) -> str | None:
    """A damaged cursor is for the connector to report."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(state.get("messages", "{}"), type=Public).archive_dir
    return None


def _environment(source: Source, *, chosen: bool) -> dict[str, str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_FOR_THE_CONNECTOR)}
    if source.archive:
        return environment | {"SLACK_ARCHIVE": source.archive}
    if source.workspace or chosen:
        environment.pop("SLACK_ARCHIVE", None)
    defaults = {"SLACK_WORKSPACE": source.workspace, "PDPP_CONNECTOR_ARTIFACT_ROOT": source.root}
    return environment | {k: v for k, v in defaults.items() if v and not environment.get(k)}


def _remember(store: Store, connection: Connection, environment: Mapping[str, str]) -> None:
    archive, root = (
        absolute(path) if (path := environment.get(name)) else None
        for name in ("SLACK_ARCHIVE", "PDPP_CONNECTOR_ARTIFACT_ROOT")
    )
    source = Source(archive) if archive else Source(None, environment.get("SLACK_WORKSPACE"), root)
    store.remember(manifest.CONNECTOR_KEY, connection.id, msgspec.to_builtins(source))


class _WorkspaceNoter(Operator):
    """Notes a workspace that the owner typed, so that it is asked for only once."""

    def __init__(self, operator: Operator, environment: dict[str, str]) -> None:
        self._operator, self._environment = operator, environment
        self.interactive = operator.interactive

    def progress(self, message: Progress, records: int) -> None:
        self._operator.progress(message, records)

    async def answer(self, request: Interaction) -> Json | None:
        answers = await self._operator.answer(request)
        if answers and answers.get("SLACK_WORKSPACE"):
            self._environment["SLACK_WORKSPACE"] = answers["SLACK_WORKSPACE"]
        return answers
