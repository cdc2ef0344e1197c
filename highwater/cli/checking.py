"""The commands that tell how far the store can be trusted, and that accept its gaps."""

from functools import partial
from typing import Annotated

import typer

from highwater.cli.options import (
    ArchiveOption,
    Call,
    MaxAgeOption,
    SinceOption,
    UntilOption,
    option,
)
from highwater.cli.views import coverage as coverage_views
from highwater.cli.views import runs as run_views
from highwater.cli.views import status as status_views


def coverage(
    call: Call,
    channels: Annotated[
        list[str] | None, typer.Argument(metavar="[CHANNEL]...", help="Ids or names.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    everything: Annotated[bool, option("--all", None, "List every complete channel.")] = False,
) -> None:
    """Show how far each channel can be trusted, worst first."""
    rows = 0 if call.json else None if everything or channels else coverage_views.SHOWN
    table = call.highwater.coverage_map(
        channels or (), since=since, until=until, complete_rows=rows, months=coverage_views.months()
    )
    sound = table.report.verdict == "complete"
    call.show(table.report, lambda _, command: coverage_views.table(table, command), sound=sound)


def audit(call: Call, archive: ArchiveOption = None) -> None:
    """Compare the archives with a store. It only reads."""
    result = call.highwater.audit(archive)
    call.show(result, run_views.audit, sound=result.sound)


def status(call: Call, max_age: MaxAgeOption = None) -> None:
    """Show every connection, and whether it needs you."""
    result = call.highwater.status(max_age=max_age, only_its_connection=call.names_connection)
    call.show(
        result,
        lambda *_: status_views.status(result, call.highwater),
        sound=not result.needs_attention,
    )


def gaps(
    call: Call,
    history: Annotated[bool, option("--history", None, "List the acknowledgements.")] = False,
    each: Annotated[bool, option("--all", None, "List each gap of a group.")] = False,
) -> None:
    """List the gaps that make runs partial."""
    if history:
        call.show(call.highwater.acknowledgements(), status_views.history)
    found = call.highwater.gaps()
    call.show(found, partial(status_views.gaps, each=each), sound=not found)


def ack(
    call: Call,
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="Of gaps or groups, as `gaps` has them.")
    ],
    note: Annotated[str | None, option("--note", "TEXT", "Why you accept it.")] = None,
    undo: Annotated[bool, option("--undo", None, "Have it alarm again.")] = False,
) -> None:
    """Accept gaps. They stay named, and stop raising alarms."""
    call.show(
        call.highwater.acknowledge(ids, note, undo=undo), partial(status_views.gaps, hints=False)
    )
