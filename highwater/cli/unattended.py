"""The commands that look after connections."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from highwater import Error, Highwater, InvalidRequest, Run
from highwater.cli import terminal
from highwater.cli.options import Call, not_empty, option
from highwater.cli.views import runs as run_views
from highwater.cli.views import status as views
from highwater.dates import seconds_in
from runner.errors import StoreUnreachable

if TYPE_CHECKING:
    from highwater.unattended.watch import Watch

HealOption = Annotated[bool, option("--heal", None, "Backfill the channels that have gaps.")]
CompactOption = Annotated[bool, option("--compact", None, "Compact archives that have doubled.")]
OnChangeOption = Annotated[
    str | None, option("--on-change", "COMMAND", "Gets the news as JSON.", callback=not_empty)
]


def watch(
    call: Call,
    every: Annotated[str, option("--every", "TIME", "Like 15m or 1d. Default: 1h.")] = "1h",
    heal: HealOption = False,
    compact: CompactOption = False,
    on_change: OnChangeOption = None,
) -> None:
    """Collect every connection on an interval, until stopped."""
    from highwater.cli import foreground

    highwater, is_named = call.highwater, call.names_connection
    wanted = asked_for(every, heal, compact, on_change, only=is_named, json=call.json)
    # A server that is not up yet is waited for, and the hook is told.
    with suppress(StoreUnreachable):
        highwater.set_up()
        if is_named or not highwater.connection_ids():
            highwater.existing(highwater.connection)  # which says that there is none
    foreground.until_stopped(highwater.watch, wanted)


def compact(call: Call) -> None:
    """Remove repeated copies from live archives."""
    call.show(call.highwater.compact(operator=call.operator), views.compaction)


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
    call.show(listed, lambda *_: views.connections(listed))


def asked_for(
    every: str, heal: bool, compact: bool, on_change: str | None, *, only: bool, json: bool
) -> "Watch":
    from highwater.unattended.watch import Watch

    def print_run(run: Run) -> None:
        terminal.say_json(run) if json else run_views.watched_run(run)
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
