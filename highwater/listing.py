"""A page of one stream's records, for the records route."""

import base64
import binascii
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from connector import manifest
from connector.cursor import Cursor
from connector.records import MESSAGE_STREAMS, WEB_STREAMS
from highwater.connection import Connection, only_connection
from highwater.coverage import Coverage, Summary
from highwater.dates import Period
from highwater.errors import InvalidRequest, Refused
from protocol.errors import quoted
from runner.store import Store

DEFAULT_LIMIT, MAX_LIMIT = 100, 1_000


class Listed(Struct, tag_field="object", tag="record"):
    id: str
    stream: str
    data: dict[str, Any]
    emitted_at: str
    connection_id: str


class Page(Struct, tag_field="object", tag="list"):
    data: list[Listed]
    has_more: bool
    next_cursor: str | None
    coverage: Summary


def page(location: str, stream: str, query: Mapping[str, str]) -> Page:
    """Keyset paging in key order, so that a run between two pages neither repeats nor skips."""
    equal = _filters(stream, query)
    limit, after = _limit(query.get("limit")), _after(query.get("cursor"))
    with Store(location, "read") as store:
        connection = Connection(location, only_connection(store, query.get("connection_id")))
        coverage = Coverage(store, connection)
        channels = coverage.channels([equal["channel_id"]] if "channel_id" in equal else None)
        prefix = ""
        if "channel_id" in equal:
            equal["channel_id"] = channels[0]
            if stream in MESSAGE_STREAMS:  # their keys begin with the channel
                prefix = f"{channels[0]}:"
        rows = store.records.page(connection.id, stream, limit + 1, after, prefix, equal)
        data = [
            Listed(row.key, stream, msgspec.json.decode(row.json), row.emitted_at, connection.id)
            for row in rows[:limit]
        ]
        more = len(rows) > limit
        cursor = (
            base64.urlsafe_b64encode(data[-1].id.encode()).decode().rstrip("=") if more else None
        )
        summary = coverage.summary(channels, Period())
        state = store.state(connection.id).get("messages" if stream in MESSAGE_STREAMS else stream)
        if state is None:
            summary.verdict, summary.message = "unknown", f"{stream} has never been collected"
        elif stream in WEB_STREAMS and (code := Cursor(stream, state.encode()).ledger.not_offered):
            summary.verdict = "unknown"
            summary.message = f"Slack does not offer {stream} to this plan or token ({code})"
        return Page(data, more, cursor, summary)


def _filters(stream: str, query: Mapping[str, str]) -> dict[str, str]:
    """A parameter that is not understood is refused: ignoring it would widen the answer."""
    declared = next((s for s in manifest.build().streams if s.name == stream), None)
    if not declared:
        raise Refused(404, "not_found", f"There is no stream {quoted(stream)}.")
    properties = declared.schema["properties"].items()
    allowed = {f"filter[{name}]": name for name, schema in properties if "string" in schema["type"]}
    for name, value in query.items():
        if name not in allowed and name not in ("connection_id", "limit", "cursor"):
            raise InvalidRequest(
                f"Unknown parameter {quoted(name)}. Use connection_id, limit, cursor, or "
                f"filter[FIELD] with a text field of {stream}."
            )
        if "\0" in value:
            raise InvalidRequest(f"{name} holds a NUL character.")
    return {allowed[name]: value for name, value in query.items() if name in allowed}


def _limit(text: str | None) -> int:
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise InvalidRequest(f"limit must be a number from 1 to {MAX_LIMIT:,}.")
    return min(int(text or DEFAULT_LIMIT), MAX_LIMIT)


def _after(cursor: str | None) -> str:
    try:
        padded = (cursor or "") + "=" * (-len(cursor or "") % 4)
        key = base64.b64decode(padded, b"-_", validate=True).decode()
    except (binascii.Error, ValueError):
        key = "\0"
    if "\0" in key:
        raise InvalidRequest("cursor must be the next_cursor of an earlier page.")
    return key
