"""Comparing the archives with a store, message by message, trusting no cursor."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from connector.feeds import MessageFeed, channel_payloads
from connector.layout import Layout
from connector.records import Data
from connector.sources import Sources
from highwater.connection import DEFAULT, Connection, Source, default_store, only_connection
from highwater.directory import Directory
from highwater.edits import has_later_edit
from highwater.errors import InvalidRequest
from protocol.lines import storable
from runner.store import Store


class ChannelAudit(Struct):
    channel_id: str
    name: str | None
    archived: int = 0
    absent: int = 0
    outdated: int = 0
    retained_only: int = 0
    unreadable: int = 0
    fix: str | None = None


class Audit(Struct):
    absent: int
    outdated: int
    retained_only: int
    unreadable: int
    channels: list[ChannelAudit]

    @property
    def sound(self) -> bool:
        return not (self.absent or self.outdated or self.unreadable)


def audit(store: Store, connection: Connection, archive: str | None) -> Audit:
    if connection.id != DEFAULT or not store.is_ours:
        named = None if connection.id == DEFAULT else connection.id
        connection = Connection(connection.store, only_connection(store, named))
    cursor = connection.cursor(store)
    usual = connection.source(store).archive or cursor.archive_dir
    if not (path := archive or usual):
        raise InvalidRequest("This connection has no archive yet. Name one with --archive.")
    layout = Layout(Path(path))
    is_other = bool(usual) and Layout(Path(usual or "")).database != layout.database
    stored = store.records.count_by(connection.id, "messages", "channel_id")
    directory = Directory(store, connection.id)
    results = []
    with Sources(layout) as sources:
        sources.team(cursor.ledger.team or _stored_team(store, connection))
        names = {channel: info.name for channel, info in channel_payloads(sources)}
        archived = {channel for source in sources for channel in source.with_messages}
        for channel in sorted(archived.union(filter(None, stored))):
            name = directory.name(channel) or names.get(channel) or None
            result = ChannelAudit(channel, name, retained_only=stored.get(channel, 0))
            _compare(result, sources, store, connection)
            if result.absent or result.outdated:
                result.fix = _fix(store, connection, channel, path, is_other=is_other)
            results.append(result)
    results.sort(key=lambda r: (-r.absent - r.outdated - r.unreadable, -r.retained_only))
    return Audit(
        absent=sum(result.absent for result in results),
        outdated=sum(result.outdated for result in results),
        retained_only=sum(result.retained_only for result in results),
        unreadable=sum(result.unreadable for result in results),
        channels=results,
    )


def _compare(result: ChannelAudit, sources: Sources, store: Store, connection: Connection) -> None:
    for batch in MessageFeed(sources, result.channel_id).everything():
        result.unreadable += sum(item.unreadable for item in batch)
        messages = {item.records[0].id: item.records[0] for item in batch if item.records}
        found = store.records.get(connection.id, "messages", list(messages))
        result.archived += len(messages)
        result.absent += len(messages) - len(found)
        result.retained_only = max(result.retained_only - len(found), 0)
        for row in found:
            result.outdated += _outdated(msgspec.json.decode(row.json), messages[row.key])


def _outdated(stored: dict[str, Any], archived: Data) -> bool:
    """Only stored fields are compared, and a later edit in the store is not behind."""
    if stored.items() <= asdict(archived).items():
        return False
    fields = msgspec.json.decode(storable(msgspec.json.encode(archived)))
    # `sent_at` follows from the key, and the reference connector rounds it through a float.
    names = (stored.keys() & fields.keys()) - {"sent_at"}
    return any(stored[n] != fields[n] for n in names) and not has_later_edit(stored, fields)


def _stored_team(store: Store, connection: Connection) -> str | None:
    return next((row.key for row in store.records.all(connection.id, "workspace")), None)


def _fix(store: Store, connection: Connection, channel: str, path: str, *, is_other: bool) -> str:
    if not store.is_ours:
        return Connection(default_store(), DEFAULT).command("collect", "--archive", path, "--full")
    if is_other:
        return connection.command("backfill", channel, "--from", path)
    has_source = connection.source(store) != Source()
    return connection.command("collect", "--full", *([] if has_source else ["--archive", path]))
