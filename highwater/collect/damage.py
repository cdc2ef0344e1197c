"""What `collect --full` does first: clear away damaged rows, so that it can write them anew."""

import msgspec

from connector.errors import ConnectorError
from connector.policy.cursor import Cursor, MessagesCursor
from highwater.connection import Connection, ConnectionSettings
from highwater.wording import count
from protocol.messages import NOTE
from runner.errors import DamagedRow
from runner.store import Store
from slackmodel.copies import is_intact
from slackmodel.records import PublicFields

_SET_ASIDE = "set aside"


def clear(store: Store, connection: Connection, *, names_source: bool) -> list[str]:
    """Returns notes for the run. Damaged settings are replaced only if a source is named."""
    told = []
    try:
        connection.settings(store)
    except DamagedRow:
        if not names_source:
            raise
        connection.remember(store, ConnectionSettings())
        told.append("The connection's settings were damaged. Give any --max-age again.")
    rows = store.records.unchecked(connection.id)
    if damaged := [(s, key) for s, key, json in rows if not is_intact(s, json)]:
        store.notes.append(connection.id, _SET_ASIDE, damaged)
        for stream, key in damaged:
            store.records.set_aside(connection.id, stream, key)
        told.append(
            f"Moved {count(len(damaged), 'damaged record')} to the table `record_changes`. "
            "Any that no archive has stays a gap in every answer."
        )
    for stream, json in store.unchecked_state(connection.id).items():
        if not _is_cursor(stream, json):
            store.replace_cursor(connection.id, stream, _new_cursor(store, connection, stream))
            told.append(
                f"The {stream} cursor was damaged, and is replaced. Holes that the archives no "
                "longer show are forgotten."
            )
    return [f"{NOTE}{text}" for text in told]


def forget_removed(store: Store, connection: Connection) -> None:
    """After a full run, rows that someone removed stop being a gap. Damaged ones stay one."""
    store.notes.drop_damaged(connection.id, _SET_ASIDE, tuple[str, str])
    set_aside = set(store.notes.log(connection.id, _SET_ASIDE, tuple[str, str]))
    lost = set_aside.intersection(store.records.removed(connection.id))
    store.records.forget_removed(connection.id, but=lost)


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
    last_ts = dict(row.key.split(":", 1) for row in store.records.all(connection.id, stream))
    return msgspec.json.encode(PublicFields(None, last_ts, list(last_ts))).decode()
