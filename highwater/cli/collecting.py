"""The commands that bring data in, and that tell of their runs."""

from typing import Annotated

import msgspec
import typer

from highwater import Highwater, ImportRun, Run, RunPlan
from highwater.cli import progress, terminal, views
from highwater.cli.options import (
    CLEAN,
    FAILED,
    GAPS,
    ArchiveOption,
    ConnectionOption,
    JsonOption,
    MaxAgeOption,
    StoreOption,
    limit_option,
    not_empty,
    opened,
    option,
)
from highwater.collect import resources
from highwater.connection import DEFAULT


def collect(
    context: typer.Context,
    archive: ArchiveOption = None,
    narrowed: Annotated[
        str | None, option("--resources", "MAP", "Only these, as 'messages:C1|C2'.")
    ] = None,
    full: Annotated[bool, option("--full", None, "Send everything again.")] = False,
    live: Annotated[bool, option("--live", None, "Fetch with slackdump from now on.")] = False,
    max_age: MaxAgeOption = None,
    quiet: Annotated[bool, option("--quiet", None, "Print only what needs you.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Bring the store up to date, from an archive or from Slack."""
    source = context.get_parameter_source("archive")
    if live and source and source.name == "ENVIRONMENT":
        archive = None
    with opened(store, connection, json) as highwater:
        wanted = None if narrowed is None else resources.from_option(narrowed)
        plan = highwater.plan_collect(
            archive, live=live, resources=wanted, full=full, max_age=max_age, trigger="cli"
        )
        run = _run(highwater, plan, shows_progress=not quiet)
        needs_the_owner = highwater.needs_the_owner(run)
        if needs_the_owner or not quiet:
            _show(highwater, run, plan, json)
        raise typer.Exit(FAILED if run.failure else GAPS if needs_the_owner else CLEAN)


def import_(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="ZIPs, folders or databases.")
    ],
    since: Annotated[str | None, option("--since", "DATE", "When the exports begin.")] = None,
    until: Annotated[str | None, option("--until", "DATE", "When they end, exclusive.")] = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Add Slack exports, or anything that slackdump wrote."""
    with opened(store, connection, json) as highwater:
        with progress.shown() as owner:
            plan = highwater.plan_import(paths, since=since, until=until, operator=owner)
        if not json:
            views.sources(plan.sources)
        _execute(highwater, plan, json)


def backfill(
    channels: Annotated[list[str], typer.Argument(metavar="CHANNEL...", help="Ids or names.")],
    old_archive: Annotated[
        str | None,
        option("--from", "ARCHIVE", "Copy from this backup or export.", callback=not_empty),
    ] = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Fetch channels again, or recover them from a backup."""
    with opened(store, connection, json) as highwater:
        _execute(highwater, highwater.plan_backfill(channels, old_archive), json)


def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]")] = None,
    limit: Annotated[int, limit_option(50)] = 50,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """List the latest runs, or show one with its timeline."""
    with opened(store, connection, json) as highwater:
        if run_id is None:
            latest = highwater.runs(limit)
            return terminal.say_json({"data": latest}) if json else views.runs(latest)
        run, events = highwater.run(run_id), highwater.timeline(run_id)
        if json:
            return terminal.say_json(msgspec.to_builtins(run) | {"timeline": events})
        return views.timeline(run, events)


def _execute(highwater: Highwater, plan: RunPlan, json: bool) -> None:
    _show(highwater, run := _run(highwater, plan), plan, json)
    raise typer.Exit(FAILED if run.failure else GAPS if run.known_gaps else CLEAN)


def _run(highwater: Highwater, plan: RunPlan, *, shows_progress: bool = True) -> Run:
    from highwater.cli import foreground

    return foreground.execute(highwater, plan, shows_progress=shows_progress)


def _show(highwater: Highwater, run: Run, plan: RunPlan, json: bool) -> None:
    if json:
        terminal.say_json(ImportRun.of(run, plan.sources) if plan.sources else run)
    if run.failure:
        views.failed_run(run, run.failure)
    elif not json:
        accepted = sum(gap.acknowledged for gap in highwater.gaps()) if run.known_gaps else 0
        views.run(run, highwater.open_gaps(), accepted, highwater.command)
        views.notes(highwater.timeline(run.run_id))
