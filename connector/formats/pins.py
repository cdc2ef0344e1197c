"""An export lists pins with the channel. The API, and so a record, has them with the message."""

from collections.abc import Iterator
from typing import Any

from connector.archive import payloads
from connector.formats.json_text import encoded

# It waits among the edits for a pinned message that no export has had yet.
EVENT = b'"pinned"'


def ids(channel: dict[str, Any]) -> Iterator[str]:
    """Each is a message's timestamp, or in old exports a file's id."""
    listed = channel.get("pins")
    for pin in listed if isinstance(listed, list) else ():
        if isinstance(pin, dict) and isinstance(pin.get("id"), str):
            yield pin["id"]


def applied(waiting: set[str], channel: str, ts: str, file: Any, message: bytes) -> bytes:
    """The message, pinned if it or its file is among those `waiting`. It then waits no more."""
    own = waiting & {ts, str(file.get("id")) if isinstance(file, dict) else ts}
    waiting -= own
    return (pinned(channel, message) if own else None) or message


def pinned(channel: str, message: bytes | None) -> bytes | None:
    fields: Any = message and payloads.anything(message)
    return encoded(fields | {"pinned_to": [channel]}) if fields else None
