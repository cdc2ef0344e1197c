"""The routes that read. Each answer has the JSON of its command."""

import re
from collections.abc import Mapping
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter
from msgspec import Struct

from highwater import (
    ChannelsAnswer,
    CoverageReport,
    MessagesAnswer,
    OpenGap,
    RecordsAnswer,
    SearchAnswer,
    ThreadAnswer,
)
from highwater.answers.records import DEFAULT_LIMIT, MAX_LIMIT
from highwater.api.arguments import MAX_PAGE
from highwater.errors import InvalidRequest
from highwater.http.errors import RESPONSES
from highwater.http.requests import AnyRequest, highwater_of, view
from highwater.search.finder import Sort
from protocol.errors import quoted

_Limit = Annotated[int, QueryParameter(ge=1)]


class GapList(Struct):
    data: list[OpenGap]


def _of_connection(path: str) -> get:
    prefix = "/v1/owner/connections/{connection_id:str}"
    return view(f"{prefix}/{path}", responses=RESPONSES)


@_of_connection("search")
def search(
    request: AnyRequest,
    q: str,
    limit: _Limit = 20,
    sort: Sort = "relevance",
    cursor: str | None = None,
) -> SearchAnswer:
    """Search in Slack's syntax, or ask a whole question."""
    return highwater_of(request).search(q, limit=limit, sort=sort, cursor=cursor)


@_of_connection("messages")
def messages(
    request: AnyRequest,
    channel: list[str] | None = None,
    since: str | None = None,
    until: str | None = None,
    grep: list[str] | None = None,
    limit: _Limit = 50,
    cursor: str | None = None,
) -> MessagesAnswer:
    """The newest messages, oldest first. The cursor leads to older ones."""
    return highwater_of(request).messages(
        channel or (),
        since=since,
        until=until,
        grep=grep,
        limit=min(limit, MAX_PAGE),
        cursor=cursor,
    )


@_of_connection("threads/{message_id:str}")
def thread(
    request: AnyRequest,
    message_id: str,
    limit: _Limit = 500,
    cursor: str | None = None,
) -> ThreadAnswer:
    """A message's thread, or the messages around one that is in none."""
    return highwater_of(request).thread(message_id, limit=limit, cursor=cursor)


@_of_connection("channels")
def channels(
    request: AnyRequest,
    containing: str | None = None,
    limit: _Limit = 1_000,
    cursor: str | None = None,
) -> ChannelsAnswer:
    """The channels, by name."""
    return highwater_of(request).channels(containing, limit=limit, cursor=cursor)


@_of_connection("gaps")
def gaps(request: AnyRequest) -> GapList:
    """The gaps that make runs partial."""
    return GapList(highwater_of(request).gaps())


@get("/v1/streams/{stream:str}/records", sync_to_thread=True, responses=RESPONSES)
def records(
    request: AnyRequest,
    stream: str,
    connection_id: str | None = None,
    limit: str | None = None,
    cursor: str | None = None,
    channel: Annotated[str | None, QueryParameter(name="filter[channel_id]")] = None,
) -> RecordsAnswer:
    """A page of records, with the coverage of the channels asked about."""
    query = request.query_params
    if repeated := [name for name in query if len(query.getall(name)) > 1]:
        raise InvalidRequest(f"The parameter {quoted(repeated[0])} may be given only once.")
    filters, size = _filters(dict(query)), _limit(query.get("limit"))
    highwater = highwater_of(request).existing(query.get("connection_id"))
    return highwater.records(stream, filters, limit=size, cursor=query.get("cursor"))


@_of_connection("coverage")
def coverage(
    request: AnyRequest,
    channel: list[str] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> CoverageReport:
    """How far each channel can be trusted."""
    return highwater_of(request).coverage(channel or (), since=since, until=until)


def _filters(query: Mapping[str, str]) -> dict[str, str]:
    """A parameter that is not understood is refused: ignoring it would widen the answer."""
    filters = {}
    for name, value in query.items():
        if match := re.fullmatch(r"filter\[(.*)\]", name):
            filters[match[1]] = value
        elif name not in ("connection_id", "limit", "cursor"):
            raise InvalidRequest(
                f"Unknown parameter {quoted(name)}. Use connection_id, limit, cursor "
                "or filter[FIELD]."
            )
        elif "\0" in value:
            raise InvalidRequest(f"{name} holds a NUL character.")
    return filters


def _limit(text: str | None) -> int:
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise InvalidRequest(f"limit must be a number from 1 to {MAX_LIMIT:,}.")
    return min(int(text or DEFAULT_LIMIT), MAX_LIMIT)


HANDLERS = [search, messages, thread, channels, gaps, records, coverage]
