"""The commands that bring data in, and that tell of their runs."""

from typing import Annotated

import msgspec
import typer

from highwater import ImportRun, Run, RunPlan
from highwater.cli import terminal
from highwater.cli.options import (
    CLEAN,
    FAILED,
    GAPS,
    ArchiveOption,
    Call,
    MaxAgeOption,
    limit_option,
    not_empty,
    option,
)
from highwater.cli.views import runs as views
from highwater.collect import resources


def collect(
    call: Call,
    context: typer.Context,
    archive: ArchiveOption = None,
    narrowed: Annotated[
        str | None, option("--resources", "MAP", "Only these, as 'messages:C1|C2'.")
    ] = None,
    full: Annotated[bool, option("--full", None, "Send everything again.")] = False,
    live: Annotated[bool, option("--live", None, "Fetch with slackdump from now on.")] = False,
    max_age: MaxAgeOption = None,
    quiet: Annotated[bool, option("--quiet", None, "Print only what needs you.")] = False,
) -> None:
    """Bring the store up to date, from an archive or from Slack."""
    source = context.get_parameter_source("archive")
    if live and source and source.name == "ENVIRONMENT":
        archive = None
    wanted = None if narrowed is None else resources.from_option(narrowed)
    plan = call.highwater.plan_collect(
        archive, live=live, resources=wanted, full=full, max_age=max_age, trigger="cli"
    )
    run = _run(call, plan, shows_progress=not quiet)
    needs_the_owner = call.highwater.needs_the_owner(run)
    if needs_the_owner or not quiet:
        _show(call, run, plan)
    raise typer.Exit(FAILED if run.failure else GAPS if needs_the_owner else CLEAN)


def import_(
    call: Call,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="ZIPs, folders or databases.")
    ],
    since: Annotated[str | None, option("--since", "DATE", "When the exports begin.")] = None,
    until: Annotated[str | None, option("--until", "DATE", "When they end, exclusive.")] = None,
) -> None:
    """Add Slack exports, or anything that slackdump wrote."""
    plan = call.highwater.plan_import(paths, since=since, until=until, operator=call.operator)
    if not call.json:
        views.sources(plan.sources)
    _execute(call, plan)


def backfill(
    call: Call,
    channels: Annotated[list[str], typer.Argument(metavar="CHANNEL...", help="Ids or names.")],
    old_archive: Annotated[
        str | None,
        option("--from", "ARCHIVE", "Copy from this backup or export.", callback=not_empty),
    ] = None,
) -> None:
    """Fetch channels again, or recover them from a backup."""
    _execute(call, call.highwater.plan_backfill(channels, old_archive))


def runs(
    call: Call,
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]")] = None,
    limit: Annotated[int, limit_option(50)] = 50,
) -> None:
    """List the latest runs, or show one with its timeline."""
    if run_id is None:
        call.show(call.highwater.runs(limit), lambda latest, _: views.runs(latest))
    run, events = call.highwater.run(run_id), call.highwater.timeline(run_id)
    call.show(
        msgspec.to_builtins(run) | {"timeline": events}, lambda *_: views.timeline(run, events)
    )


def _execute(call: Call, plan: RunPlan) -> None:
    _show(call, run := _run(call, plan), plan)
    raise typer.Exit(FAILED if run.failure else GAPS if run.known_gaps else CLEAN)


def _run(call: Call, plan: RunPlan, *, shows_progress: bool = True) -> Run:
    from highwater.cli import foreground

    return foreground.execute(call.highwater, plan, call.operator if shows_progress else None)


def _show(call: Call, run: Run, plan: RunPlan) -> None:
    highwater = call.highwater
    if call.json:
        terminal.say_json(ImportRun.of(run, plan.sources) if plan.sources else run)
    if run.failure:
        views.failed_run(run, run.failure)
    elif not call.json:
        accepted = sum(gap.acknowledged for gap in highwater.gaps()) if run.known_gaps else 0
        views.run(run, highwater.open_gaps(), accepted, highwater.command)
        views.notes(highwater.timeline(run.run_id))
