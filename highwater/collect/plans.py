"""Planning a backfill, which may first copy its channels from a backup."""

from collections.abc import Sequence
from pathlib import Path

from connector.archive import extract
from connector.archive.layout import is_export
from connector.formats import importer
from highwater.collect import archives, imports, runs
from highwater.collect.reports import RunPlan
from highwater.connection import Connection
from highwater.errors import InvalidRequest
from runner.store import Store


def backfill(
    connection: Connection, given: Sequence[str], backup: str | None, trigger: str
) -> RunPlan:
    if not given:
        raise InvalidRequest("Name at least one channel to backfill.")
    is_an_export = bool(backup and is_export(Path(backup)))
    with Store(connection.store, "read") as store:
        cursor, layout = (
            archives.cursor_of(store, connection),
            archives.layout_of(store, connection),
        )
        names = runs.judge(store, connection).names
        if backup:
            names.learn((importer if is_an_export else extract).channel_names(Path(backup)))
        channels = names.resolve_all(given)
    # Otherwise an older cursor would go on hiding the very history that is being fetched.
    full = cursor.ledger.inherited is not None or any(cursor.state(c).trusted for c in channels)
    if backup and is_an_export:
        imports.take_in(connection, [backup], only=channels)
        return RunPlan(trigger=trigger, full=full, offline=True)
    if backup:
        if not layout:
            raise InvalidRequest(
                "This connection has no archive to keep the channel beside. Run "
                f"`{connection.command('collect', '--archive', 'PATH')}` first."
            )
        extract.extract(Path(backup), channels, layout, cursor.ledger.team)
    return RunPlan(
        trigger=trigger, resources={"messages": channels}, full=full, offline=bool(backup)
    )
