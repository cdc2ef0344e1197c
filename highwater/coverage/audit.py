"""Comparing the archives with a store, message by message, trusting no cursor."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from connector import interface
from connector.interface import Layout
from highwater.collect.newest import stored_recencies
from highwater.connection import (
    DEFAULT,
    Connection,
    ConnectionSettings,
    default_store,
    existing_connection,
)
from highwater.coverage import remedies
from highwater.coverage.remedies import Remedy
from highwater.errors import InvalidRequest
from highwater.search.names import Names
from highwater.search.stored import decode_fields
from protocol.lines import storable
from protocol.redaction import without_url_tokens
from runner.store import Store
from slackmodel import timestamps
from slackmodel.copies import Recency
from slackmodel.records import Data


class ChannelAudit(Struct):
    channel_id: str
    name: str | None
    archived: int = 0
    absent: int = 0
    outdated: int = 0
    retained_only: int = 0
    unreadable: int = 0
    remedy: Remedy | None = None
    fix: str | None = None
    # Those that would be absent or outdated, in a channel that SLACK_CHANNEL_ALLOWLIST leaves out.
    left_out: int = 0


class Audit(Struct):
    absent: int
    outdated: int
    retained_only: int
    unreadable: int
    channels: list[ChannelAudit]
    left_out: int = 0

    @property
    def sound(self) -> bool:
        return not (self.absent or self.outdated or self.unreadable)


def audit(store: Store, connection: Connection, archive: str | None) -> Audit:
    if connection.id != DEFAULT or not store.is_ours:
        named = None if connection.id == DEFAULT else connection.id
        connection = Connection(connection.store, existing_connection(store, named))
    cursor = connection.cursor(store)
    usual = connection.layout(connection.settings(store), cursor)
    named_layout = Layout(Path(archive)) if archive else None
    is_other = bool(usual and named_layout and usual.database != named_layout.database)
    if not (layout := named_layout if is_other else usual or named_layout):
        raise InvalidRequest("This connection has no archive yet. Name one with --archive.")
    path = archive or str(layout.home)
    stored = store.records.count_by(connection.id, "messages", "channel_id")
    names = Names(store, connection.id)
    team = cursor.ledger.team or _stored_team(store, connection)
    allowed, results = interface.Settings(os.environ).allowlist, []
    with (
        _readable(layout, team) as readable,
        interface.archived_messages(readable, team) as archived,
    ):
        archived_names = archived.names()
        for channel in sorted(archived.channels().union(filter(None, stored))):
            name = names.channel(channel) or archived_names.get(channel) or None
            result = ChannelAudit(channel, name, retained_only=stored.get(channel, 0))
            _compare(result, archived.batches(channel), store, connection)
            if allowed and channel not in allowed:
                result.left_out = result.absent + result.outdated
                result.absent = result.outdated = 0
            if result.absent or result.outdated:
                result.remedy = _remedy(store, connection, channel, path, is_other=is_other)
                target = connection if store.is_ours else Connection(default_store(), DEFAULT)
                result.fix = remedies.command(result.remedy, target)
            results.append(result)
    results.sort(key=lambda r: (-r.absent - r.outdated - r.unreadable, -r.retained_only))
    return Audit(
        absent=sum(result.absent for result in results),
        outdated=sum(result.outdated for result in results),
        retained_only=sum(result.retained_only for result in results),
        unreadable=sum(result.unreadable for result in results),
        channels=results,
        left_out=sum(result.left_out for result in results),
    )


@contextmanager
def _readable(layout: Layout, team: str | None) -> Iterator[Layout]:
    """An export is imported into a temporary folder."""
    if not interface.is_export(layout.home):
        yield layout
        return
    with TemporaryDirectory(prefix="highwater-") as folder:
        temporary = Layout(Path(folder), Path(folder))
        interface.import_into(temporary, [layout.home], team)
        yield temporary


def _compare(
    result: ChannelAudit,
    batches: Iterable[tuple[list[tuple[Data, Recency]], int]],
    store: Store,
    connection: Connection,
) -> None:
    for batch, unreadable in batches:
        result.unreadable += unreadable
        messages = {message.id: (message, recency) for message, recency in batch}
        found = store.records.get(connection.id, "messages", list(messages))
        result.archived += len(messages)
        result.absent += len(messages) - len(found)
        result.retained_only = max(result.retained_only - len(found), 0)
        differing = [row.key for row in found if _differs(row.json, messages[row.key][0])]
        for key, stored in stored_recencies(store, connection.id, "messages", differing).items():
            result.outdated += not messages[key][1].is_older_than(stored, timestamps.now())


def _differs(json: str, archived: Data) -> bool:
    """Only stored fields are compared, and tokens in URLs on neither side."""
    if decode_fields(archived.id, json).items() <= asdict(archived).items():
        return False
    stored, fields = (
        msgspec.json.decode(without_url_tokens(storable(text)))
        for text in (json.encode(), msgspec.json.encode(archived))
    )
    # `sent_at` follows from the key, and the reference connector rounds it through a float.
    return any(
        stored[name] != fields[name] for name in (stored.keys() & fields.keys()) - {"sent_at"}
    )


def _stored_team(store: Store, connection: Connection) -> str | None:
    return next((row.key for row in store.records.all(connection.id, "workspace")), None)


def _remedy(
    store: Store, connection: Connection, channel: str, path: str, *, is_other: bool
) -> Remedy:
    """Highwater writes to no other tool's database, so there the remedy is a store of its own."""
    if store.is_ours and is_other:
        return Remedy("backfill", channel, archive=path)
    has_source = (
        store.is_ours and replace(connection.settings(store), max_age=None) != ConnectionSettings()
    )
    return Remedy("resend", archive=None if has_source else path)
