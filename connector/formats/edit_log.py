"""Changes that an export lists apart from their messages: the rows of edit logs, and pins.

An export lists pins with the channel. The API, and so a record, has them with the message.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from connector.formats.json_text import encoded
from slackmodel import payloads, timestamps
from slackmodel.payloads import Unreadable

Json = dict[str, Any]
SUBTYPES = ("message_changed", "message_deleted")
# It waits among the edits for a pinned message that no export has had yet.
PIN_EVENT = b'"pinned"'


def event(data: bytes) -> Json:
    """With the time of the event in `at`, and that of its message in `target`."""
    row: Any = payloads.anything(data)
    original = row["original"] if isinstance(row.get("original"), dict) else {}
    at, target = (
        timestamps.parse(str(ts))
        for ts in (row.get("ts"), row.get("original_ts") or original.get("ts"))
    )
    if not (at and target) and row["subtype"] == "message_changed":
        raise Unreadable
    return {**row, "original": original, "at": at or 0, "target": target}


def last_edits(events: Iterable[Json]) -> dict[int, Json]:
    """By the time of the message, for those that were not deleted afterwards."""
    last = {event["target"]: event for event in sorted(events, key=lambda event: event["at"])}
    return {key: event for key, event in last.items() if event["subtype"] == "message_changed"}


def edited(key: int, edit: bytes, stored: bytes | None) -> bytes | None:
    """The message after an edit, from the copy in the event or a `stored` one, if there is any."""
    event: Any = payloads.anything(edit)
    before: Any = event["original"] or (stored and payloads.anything(stored))
    if not before:
        return None
    editor = event.get("editor_id") or event.get("user")
    message = {"type": "message", "user": event.get("user"), **before, "ts": timestamps.text(key)}
    message.pop("blocks", None)  # they have the earlier text
    message |= {name: event[name] for name in ("text", "blocks", "attachments") if name in event}
    # Slack gives an edit's time in whole seconds.
    second = event["at"] // timestamps.SECOND * timestamps.SECOND
    return encoded(message | {"edited": {"user": editor, "ts": timestamps.text(second)}})


def pin_ids(channel: dict[str, Any]) -> Iterator[str]:
    """Each is a message's timestamp, or in old exports a file's id."""
    listed = channel.get("pins")
    for pin in listed if isinstance(listed, list) else ():
        if isinstance(pin, dict) and isinstance(pin.get("id"), str):
            yield pin["id"]


def with_pin(waiting: set[str], channel: str, ts: str, file: Any, message: bytes) -> bytes:
    """The message, pinned if it or its file is among those `waiting`. It then waits no more."""
    own = waiting & {ts, str(file.get("id")) if isinstance(file, dict) else ts}
    waiting -= own
    return (pinned(channel, message) if own else None) or message


def pinned(channel: str, message: bytes | None) -> bytes | None:
    fields: Any = message and payloads.anything(message)
    return encoded(fields | {"pinned_to": [channel]}) if fields else None
