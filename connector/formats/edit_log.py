"""The rows that an export with edit logs adds. They are events, and not messages."""

from collections.abc import Iterable
from typing import Any

from connector.archive import payloads
from connector.errors import Unreadable
from connector.formats.json_text import encoded
from slackmodel import timestamps

Json = dict[str, Any]
SUBTYPES = ("message_changed", "message_deleted")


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
