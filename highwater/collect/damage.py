"""What `collect --full` does first: clear away damaged rows, so that it can write them anew."""

import msgspec

from connector import interface
from connector.interface import ConnectorError, Cursor, MessagesCursor, PublicFields
from highwater.connection import Connection, ConnectionSettings
from runner.errors import DamagedRow
from runner.store import Store


def clear(store: Store, connection: Connection) -> None:
    for stream, key, json in store.records.unchecked(connection.id):
        if not interface.is_intact(stream, json):
            store.records.set_aside(connection.id, stream, key)
    for stream, json in store.unchecked_state(connection.id).items():
        if not _is_cursor(stream, json):
            store.replace_cursor(connection.id, stream, _new_cursor(store, connection, stream))
    try:
        connection.settings(store)
    except DamagedRow:
        connection.remember(store, _settings_in(connection.cursor(store)))


def _is_cursor(stream: str, json: bytes) -> bool:
    try:
        json.decode()
        MessagesCursor(json or b"?") if stream == "messages" else Cursor(stream, json or b"?")
    except UnicodeDecodeError:
        return False
    except ConnectorError as error:
        return error.code != "invalid_state"
    return True


def _new_cursor(store: Store, connection: Connection, stream: str) -> str:
    """It still lists the channels with stored messages, so that one which is missing is a gap."""
    if stream != "messages":
        return "{}"
    known = store.records.resources(connection.id, stream)
    return msgspec.json.encode(PublicFields(observed_channel_ids=known)).decode()


def _settings_in(cursor: MessagesCursor) -> ConnectionSettings:
    """A connection that was live reads its archive until `collect --live` is run again."""
    imports = cursor.ledger.imports
    archive = None if cursor.archive_dir == imports else cursor.archive_dir
    return ConnectionSettings(archive=archive, imports=imports)
