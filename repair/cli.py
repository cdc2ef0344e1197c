"""`highwater repair` and `python -m repair`."""

import os
import shlex
import sys
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from protocol.errors import Error
from protocol.redaction import misplaced_password
from repair.plan import Plan


def repair(
    connector_instance_id: Annotated[
        str | None,
        typer.Option(
            "--connector-instance-id",
            "--connection",
            metavar="ID",
            help="The Slack instance. A dry run without one plans for all.",
        ),
    ] = None,
    database_url: Annotated[
        str | None,
        typer.Option(
            "--database-url",
            "--store",
            metavar="URL",
            help="Postgres URL. Default: PDPP_DATABASE_URL, then HIGHWATER_STORE.",
        ),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Write the plan.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Seed channel cursors in Postgres from retained messages. A dry run by default."""
    from repair import database  # psycopg is slow to import, and other commands do not need it

    url = database_url or os.environ.get("PDPP_DATABASE_URL") or os.environ.get("HIGHWATER_STORE")
    if not url:
        raise typer.BadParameter("give --database-url, or set PDPP_DATABASE_URL.")
    if apply and not connector_instance_id:
        raise typer.BadParameter("--apply needs --connector-instance-id. A dry run lists the ids.")
    try:
        if apply and connector_instance_id:
            plans = [database.apply(url, connector_instance_id)]
        else:
            plans = database.dry_run(url, connector_instance_id)
    except Error as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    if json:
        typer.echo(msgspec.json.encode({"dry_run": not apply, "instances": plans}).decode())
        return
    for plan in plans:
        typer.echo("\n".join(_describe(plan, dry_run=not apply)))
    if not apply:
        typer.echo("Dry run: nothing was changed." if plans else "There is no Slack instance here.")


def refuse_misplaced_url() -> None:
    if misplaced_password(sys.argv[1:], "--store", "--database-url"):
        typer.echo("Error: a database URL goes after --store or --database-url.", err=True)
        sys.exit(2)


def _describe(plan: Plan, *, dry_run: bool) -> Iterator[str]:
    name = repr(plan.connector_instance_id)[1:-1]
    yield name
    yield f"  retained messages: {plan.retained_messages:,} (channels: {plan.retained_channels:,})"
    yield f"  rows with no usable channel: {plan.rows_without_channel:,}"
    yield f"  rows with no usable timestamp: {plan.rows_without_timestamp:,}"
    if plan.blocked:
        yield f"  Cannot be repaired. {plan.blocked}"
        return
    verb = "to add" if dry_run else "added"
    yield f"  observed channels {verb}: {plan.observed_to_add:,}"
    yield f"  channel cursors {verb}: {plan.cursors_to_add:,} (kept: {plan.cursors_kept:,})"
    for channel in sorted({*plan.add_observed_channel_ids, *plan.add_channel_last_ts}):
        yield f"    {channel:<12} {plan.add_channel_last_ts.get(channel, 'observed only')}"
    if plan.undo:
        yield f"  Applied. To undo it, run this SQL while no run is active:\n    {plan.undo}"
    elif plan.changes:
        yield f"  To apply: add --connector-instance-id {shlex.quote(name)} --apply"
    else:
        yield "  Nothing to change."
