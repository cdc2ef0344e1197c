"""A page of one stream's records, as they were received."""

from collections.abc import Mapping
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import fields

from highwater import paging
from highwater.coverage.judge import Judge
from highwater.coverage.reports import CoverageSummary
from highwater.errors import InvalidRequest, Refused
from protocol.errors import quoted
from runner.store.database import decoded
from slackmodel.records import MESSAGE_STREAMS, STREAMS

DEFAULT_LIMIT, MAX_LIMIT = 100, 1_000


class StoredRecord(Struct, tag_field="object", tag="record"):
    id: str
    stream: str
    data: dict[str, Any]
    emitted_at: str
    connection_id: str


class RecordsAnswer(Struct, tag_field="object", tag="list"):
    data: list[StoredRecord]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


def page(
    judge: Judge, stream: str, given: Mapping[str, str], limit: int, cursor: str | None
) -> RecordsAnswer:
    """Pages are in key order, so that a run between two of them neither repeats nor skips."""
    filters, own, limit = _checked(stream, given), judge.connection.id, min(limit, MAX_LIMIT)
    channels = judge.channels([filters["channel_id"]] if "channel_id" in filters else [])
    is_by_channel, prefix = stream in MESSAGE_STREAMS, ""
    if "channel_id" in filters:
        filters["channel_id"], prefix = channels[0], f"{channels[0]}:" * is_by_channel
    after = "" if cursor is None else paging.position_in(cursor, stream, str)
    rows = judge.tables.store.records.page(own, stream, limit + 1, after, prefix, filters)
    data = [
        StoredRecord(r.key, stream, decoded(r.json, dict, "records", r.key), r.emitted_at, own)
        for r in rows[:limit]
    ]
    next_cursor = paging.cursor_of(stream, data[-1].id) if rows[limit:] else None
    coverage = judge.summary(channels) if is_by_channel else judge.stream_summary(stream, channels)
    return RecordsAnswer(data, next_cursor is not None, next_cursor, coverage)


def _checked(stream: str, filters: Mapping[str, str]) -> dict[str, str]:
    """A filter that is not understood is refused: ignoring it would widen the answer."""
    if stream not in STREAMS:
        raise Refused(404, "not_found", f"There is no stream {quoted(stream)}.")
    types = {field.name: field.type for field in fields(STREAMS[stream])}
    for name, value in filters.items():
        if not _is_text(types.get(name)):
            raise InvalidRequest(f"Cannot filter by {quoted(name)}. Use a text field of {stream}.")
        if "\0" in value:
            raise InvalidRequest(f"The filter on {name} holds a NUL character.")
    return dict(filters)


def _is_text(annotation: Any) -> bool:
    is_list = getattr(annotation, "__origin__", None) is list
    return annotation is str or (not is_list and any(map(_is_text, get_args(annotation))))
