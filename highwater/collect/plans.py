"""What a run is to do, decided before it starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from connector import interface
from highwater.collect import imports
from highwater.collect import resources as resource_maps
from highwater.collect.resources import Resources
from highwater.connection import Connection, ConnectionSettings
from highwater.errors import InvalidRequest
from highwater.search.names import Names, read_names
from runner.store import Store
from slackmodel.sources import Source


class RunPlan(Struct, frozen=True, kw_only=True):
    # What started the run, as the list of runs shows it.
    trigger: str
    # Channel ids for `messages`, and record keys for the other streams. None for everything.
    resources: Resources | None = None
    # Whether to leave out the streams that `resources` does not name. If it names `messages`,
    # none is left out: a channel is not complete without its reactions, contents and names.
    only_named_streams: bool = False
    # Whether to send everything again, whatever the cursor says.
    full: bool = False
    # Whether to read what is on disk, even if the connection is live.
    offline: bool = False
    # These replace the connection's settings, once a run with them succeeds.
    settings: ConnectionSettings | None = None
    # In seconds: how old the data may be from now on. Zero for any age, and None for as before.
    max_age: int | None = None
    # Whether it is one of the frequent runs that `watch` makes of every connection.
    unattended: bool = False
    # Whether variables are kept from moving the connection, as they are in those runs too.
    keeps_source: bool = False
    # What was imported for this run.
    sources: Sequence[Source] = ()


def resolve_resources(
    connection: Connection, given: Mapping[str, Sequence[str]] | None
) -> Resources | None:
    """Checked, and with ids in place of channel names."""
    if given is None:
        return None
    resources = {stream: list(values) for stream, values in given.items()}
    if channels := list(filter(None, resources.get("messages", ()))):
        with Store(connection.store, "read") as store:
            resources["messages"] = read_names(store, connection).resolve_all(channels)
    return resource_maps.checked(resources)


def plan_backfill(
    connection: Connection, given: Sequence[str], backup: str | None, trigger: str
) -> RunPlan:
    """With a `backup`, this copies the channels from it into their scoped archive."""
    if not given:
        raise InvalidRequest("Name at least one channel to backfill.")
    with Store(connection.store, "read") as store:
        cursor, settings = connection.cursor(store), connection.settings(store)
        names = Names(store, connection.id, cursor)
        if backup:
            names.learn(interface.channel_names(Path(backup)))
        channels = names.resolve_all(given)
    # Otherwise an older cursor would go on hiding the very history that is being fetched.
    full = cursor.ledger.inherited is not None or any(cursor.state(c).trusted for c in channels)
    if backup and interface.is_export(Path(backup)):
        imports.take_in(connection, [backup], only=channels)
        return RunPlan(trigger=trigger, full=full, offline=True)
    if backup:
        if not (layout := connection.layout(settings, cursor)):
            raise InvalidRequest(
                "This connection has no archive to keep the channel beside. Run "
                f"`{connection.command('collect', '--archive', 'PATH')}` first."
            )
        interface.copy_channels(Path(backup), channels, layout, cursor.ledger.team)
    return RunPlan(
        trigger=trigger, resources={"messages": channels}, full=full, offline=bool(backup)
    )
