"""The commands that tell how far the store can be trusted."""

from typing import Annotated

import typer

from highwater.cli import coverage_views, terminal, views
from highwater.cli.options import (
    ArchiveOption,
    ConnectionOption,
    JsonOption,
    SinceOption,
    StoreOption,
    UntilOption,
    finish,
    opened,
    option,
)
from highwater.connection import DEFAULT


def coverage(
    channels: Annotated[
        list[str] | None, typer.Argument(metavar="[CHANNEL]...", help="Ids or names.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    everything: Annotated[bool, option("--all", None, "List every complete channel.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Show how far each channel can be trusted, worst first."""
    with opened(store, connection, json) as highwater:
        if json:
            report = highwater.coverage(channels or (), since=since, until=until)
            terminal.say_json(report)
        else:
            rows = None if everything or channels else coverage_views.SHOWN
            table = highwater.coverage_map(
                channels or (),
                since=since,
                until=until,
                complete_rows=rows,
                months=coverage_views.months(),
            )
            report = table.report
            coverage_views.table(table, highwater.command)
        finish(sound=report.verdict == "complete")


def audit(
    archive: ArchiveOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Compare the archives with a store. It only reads."""
    with opened(store, connection, json) as highwater:
        result = highwater.audit(archive)
        if json:
            terminal.say_json(result)
        else:
            views.audit(result)
        finish(sound=result.sound)
