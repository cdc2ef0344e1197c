"""The commands for running unattended."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from highwater import Error, Highwater, InvalidRequest, Run
from highwater.cli import progress, status_views, terminal, views
from highwater.cli.options import (
    AnyConnectionOption,
    ConnectionOption,
    JsonOption,
    MaxAgeOption,
    StoreOption,
    finish,
    not_empty,
    opened,
    option,
)
from highwater.connection import DEFAULT
from highwater.dates import seconds_in
from runner.errors import StoreUnreachable

if TYPE_CHECKING:
    from highwater.unattended.watch import Watch

HealOption = Annotated[bool, option("--heal", None, "Backfill the channels that have gaps.")]
CompactOption = Annotated[bool, option("--compact", None, "Compact archives that have doubled.")]
OnChangeOption = Annotated[
    str | None, option("--on-change", "COMMAND", "Gets the news as JSON.", callback=not_empty)
]


def status(
    max_age: MaxAgeOption = None,
    store: StoreOption = None,
    connection: AnyConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """Show every connection, and whether it needs you."""
    with opened(store, connection or DEFAULT, json) as highwater:
        result = highwater.status(max_age=max_age, only_its_connection=connection is not None)
        if json:
            terminal.say_json(result)
        else:
            status_views.status(result, highwater)
        finish(sound=not result.needs_attention)


def gaps(
    history: Annotated[bool, option("--history", None, "List the acknowledgements.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """List the gaps that make runs partial."""
    with opened(store, connection, json) as highwater:
        if history:
            entries = highwater.acknowledgements()
            terminal.say_json({"data": entries}) if json else status_views.history(entries)
            return
        found = highwater.gaps()
        terminal.say_json({"data": found}) if json else status_views.gaps(found, highwater.command)
        finish(sound=not found)


def ack(
    ids: Annotated[list[str], typer.Argument(metavar="GAP_ID...", help="As `gaps` lists them.")],
    note: Annotated[str | None, option("--note", "TEXT", "Why you accept it.")] = None,
    undo: Annotated[bool, option("--undo", None, "Have it alarm again.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Accept gaps. They stay named, and stop raising alarms."""
    with opened(store, connection, json) as highwater:
        changed = highwater.acknowledge(ids, note, undo=undo)
        if json:
            terminal.say_json({"data": changed})
        else:
            status_views.gaps(changed, None)


def watch(
    every: Annotated[str, option("--every", "TIME", "Like 15m or 1d. Default: 1h.")] = "1h",
    heal: HealOption = False,
    compact: CompactOption = False,
    on_change: OnChangeOption = None,
    store: StoreOption = None,
    connection: AnyConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """Collect every connection on an interval, until stopped."""
    from highwater.cli import foreground

    with opened(store, connection or DEFAULT, json) as highwater:
        wanted = asked_for(every, heal, compact, on_change, only=connection is not None, json=json)
        # A server that is not up yet is waited for, and the hook is told.
        with suppress(StoreUnreachable):
            highwater.set_up()
            if connection is not None or not highwater.connection_ids():
                highwater.existing(highwater.connection)  # which says that there is none
        foreground.until_stopped(highwater.watch, wanted)


def compact(
    store: StoreOption = None, connection: ConnectionOption = DEFAULT, json: JsonOption = False
) -> None:
    """Remove repeated copies from live archives."""
    with opened(store, connection, json) as highwater, progress.shown() as operator:
        result = highwater.compact(operator=operator)
        return terminal.say_json(result) if json else status_views.compaction(result)


def connections(
    action: Annotated[str | None, typer.Argument(metavar="remove", help="To delete one.")] = None,
    target: Annotated[str | None, typer.Argument(metavar="ID", help="The one to delete.")] = None,
    yes: Annotated[bool, option("--yes", None, "Remove it without asking.")] = False,
    store: StoreOption = None,
    connection: AnyConnectionOption = None,
    json: JsonOption = False,
) -> None:
    """List the connections, or remove one."""
    with opened(store, DEFAULT, json) as highwater:
        if action is not None and (action != "remove" or target is None):
            raise InvalidRequest(
                "Write `highwater connections`, or `highwater connections remove ID`."
            )
        if action and target is not None:
            _remove(highwater.existing(target), yes=yes, json=json)
        elif connection is not None:
            highwater.existing(connection)
        listed = [c for c in highwater.connections() if action or connection in (None, c.id)]
        return terminal.say_json({"data": listed}) if json else status_views.connections(listed)


def asked_for(
    every: str, heal: bool, compact: bool, on_change: str | None, *, only: bool, json: bool
) -> "Watch":
    from highwater.unattended.watch import Watch

    def print_run(run: Run) -> None:
        terminal.say_json(run) if json else views.watched_run(run)
        sys.stdout.flush()

    def print_notice(text: str) -> None:
        terminal.say(text, error=True)

    return Watch(
        seconds_in("every", every), heal, compact, on_change, only, print_run, print_notice
    )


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
