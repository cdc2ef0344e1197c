"""A page of one stream's records."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from connector import interface
from highwater.errors import InvalidRequest, Refused
from highwater.search import stored
from protocol.errors import quoted
from runner.store import Store

DEFAULT_LIMIT, MAX_LIMIT = 100, 1_000


class Record(Struct, tag_field="object", tag="record"):
    id: str
    stream: str
    data: dict[str, Any]
    emitted_at: str
    connection_id: str


def check_filters(stream: str, filters: Mapping[str, str]) -> None:
    """A filter that is not understood is refused: ignoring it would widen the answer."""
    declared = next((s for s in interface.manifest().streams if s.name == stream), None)
    if not declared:
        raise Refused(404, "not_found", f"There is no stream {quoted(stream)}.")
    fields = declared.schema["properties"]
    for name, value in filters.items():
        if name not in fields or "string" not in fields[name]["type"]:
            raise InvalidRequest(f"Cannot filter by {quoted(name)}. Use a text field of {stream}.")
        if "\0" in value:
            raise InvalidRequest(f"The filter on {name} holds a NUL character.")


def page(
    store: Store,
    connection: str,
    stream: str,
    filters: Mapping[str, str],
    limit: int,
    cursor: str | None,
) -> tuple[list[Record], str | None]:
    """The records, and the cursor of the next page if there is one.

    Pages are in key order, so that a run between two of them neither repeats nor skips.
    """
    limit = min(limit, MAX_LIMIT)
    is_by_channel = "channel_id" in filters and stream in interface.MESSAGE_STREAMS
    prefix = f"{filters['channel_id']}:" if is_by_channel else ""
    rows = store.records.page(connection, stream, limit + 1, _key_of(cursor), prefix, filters)
    records = [
        Record(row.key, stream, stored.decode_fields(row.key, row.json), row.emitted_at, connection)
        for row in rows[:limit]
    ]
    return records, _cursor_after(records[-1].id) if rows[limit:] else None


def _cursor_after(key: str) -> str:
    """Not in the form of `paging`: a client may still hold one that 0.1.0 gave."""
    return base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")


def _key_of(cursor: str | None) -> str:
    try:
        padded = (cursor or "") + "=" * (-len(cursor or "") % 4)
        key = base64.b64decode(padded, b"-_", validate=True).decode()
    except (binascii.Error, ValueError):
        key = "\0"
    if "\0" in key:
        raise InvalidRequest("cursor must be the next_cursor of an earlier page.")
    return key
