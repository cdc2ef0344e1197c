"""The commands that bring data in, tell of their runs, and look after connections."""

import sys
from typing import Annotated

import msgspec
import typer

from highwater import Error, Highwater, ImportRun, InvalidRequest, Operator, RunPlan
from highwater.cli import terminal
from highwater.cli.options import (
    CLEAN,
    FAILED,
    GAPS,
    ArchiveOption,
    Call,
    LimitOption,
    MaxAgeOption,
    not_empty,
    option,
)
from highwater.cli.views import runs as views
from highwater.cli.views import status as status_views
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
    _execute(call, plan, quiet=quiet, honours_acks=True)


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
    limit: LimitOption = 50,
) -> None:
    """List the latest runs, or show one with its timeline."""
    if run_id is None:
        call.show(call.highwater.runs(limit), lambda latest, _: views.runs(latest))
    run, events = call.highwater.run(run_id), call.highwater.timeline(run_id)
    call.show(
        msgspec.to_builtins(run) | {"timeline": events}, lambda *_: views.timeline(run, events)
    )


def compact(call: Call) -> None:
    """Remove repeated copies from live archives."""
    call.show(call.highwater.compact(operator=call.operator), status_views.compaction)


def connections(
    call: Call,
    action: Annotated[str | None, typer.Argument(metavar="remove", help="To delete one.")] = None,
    target: Annotated[str | None, typer.Argument(metavar="ID", help="The one to delete.")] = None,
    yes: Annotated[bool, option("--yes", None, "Remove it without asking.")] = False,
) -> None:
    """List the connections, or remove one."""
    highwater, only = call.highwater, None
    if action is not None and (action != "remove" or target is None):
        raise InvalidRequest("Write `highwater connections`, or `highwater connections remove ID`.")
    if action:
        _remove(highwater.existing(target), yes=yes, json=call.json)
    elif call.names_connection:
        only = highwater.existing(highwater.connection).connection
    listed = [info for info in highwater.connections() if only in (None, info.id)]
    call.show(listed, lambda *_: status_views.connections(listed))


def _remove(highwater: Highwater, *, yes: bool, json: bool) -> None:
    [info] = (info for info in highwater.connections() if info.id == highwater.connection)
    if not yes:
        how_many = "all" if info.damage else f"the {info.messages:,}"
        terminal.say(
            f"This deletes {how_many} messages of {info.id} from the store, also those "
            "that no archive has any more, and Highwater's copies of its imports and backups. "
            "Other archives stay. Delete them? [y/N]",
            error=True,
        )
        if sys.stdin is None or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Error("Nothing was removed. To remove it without being asked, give --yes.")
    removal = highwater.remove()
    terminal.say(f"Removed {info.id}.", error=json)
    for what, paths in (("Deleted", removal.deleted), ("Kept", removal.kept)):
        for path in paths:
            terminal.say(f"  {what}: {path}", error=json, hang=None)


def _execute(call: Call, plan: RunPlan, *, quiet: bool = False, honours_acks: bool = False) -> None:
    """Run it, show it, and exit. With `honours_acks`, acknowledged gaps count as none."""
    from highwater.cli import foreground

    run = foreground.execute(call.highwater, plan, Operator() if quiet else call.operator)
    alarms = call.highwater.needs_the_owner(run) if honours_acks else run.known_gaps
    if alarms or not quiet:
        if call.json:
            terminal.say_json(ImportRun.of(run, plan.sources) if plan.sources else run)
        if run.failure:
            views.failed_run(run, run.failure)
        elif not call.json:
            views.run(run, call.highwater)
    raise typer.Exit(FAILED if run.failure else GAPS if alarms else CLEAN)
