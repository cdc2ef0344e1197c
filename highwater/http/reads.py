"""The routes that read. Each answer has the JSON of its command."""

from typing import Annotated, Any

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
from highwater.answers.records import DEFAULT_LIMIT
from highwater.api.arguments import MAX_PAGE
from highwater.http.errors import RESPONSES
from highwater.http.requests import AnyRequest, highwater_of, view
from highwater.search.finder import Sort

Limit = Annotated[int, QueryParameter(ge=1)]


class GapList(Struct):
    data: list[OpenGap]


def of_connection(path: str, **options: Any) -> get:
    prefix = "/v1/owner/connections/{connection_id:str}"
    return view(f"{prefix}/{path}", responses=RESPONSES, **options)


@of_connection("search")
def search(
    request: AnyRequest,
    q: str,
    limit: Limit = 20,
    sort: Sort = "relevance",
    cursor: str | None = None,
) -> SearchAnswer:
    """Search in Slack's syntax, or ask a whole question."""
    return highwater_of(request).search(q, limit=limit, sort=sort, cursor=cursor)


@of_connection("messages")
def messages(
    request: AnyRequest,
    channel: list[str] | None = None,
    since: str | None = None,
    until: str | None = None,
    grep: list[str] | None = None,
    limit: Limit = 50,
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


@of_connection("threads/{message_id:str}")
def thread(
    request: AnyRequest,
    message_id: str,
    limit: Limit = 500,
    cursor: str | None = None,
) -> ThreadAnswer:
    """A message's thread, or the messages around one that is in none."""
    return highwater_of(request).thread(message_id, limit=limit, cursor=cursor)


@of_connection("channels")
def channels(
    request: AnyRequest,
    containing: str | None = None,
    limit: Limit = 1_000,
    cursor: str | None = None,
) -> ChannelsAnswer:
    """The channels, by name."""
    return highwater_of(request).channels(containing, limit=limit, cursor=cursor)


@of_connection("gaps")
def gaps(request: AnyRequest) -> GapList:
    """The gaps that make runs partial."""
    return GapList(highwater_of(request).gaps())


@view("/v1/streams/{stream:str}/records", "filter[FIELD]", responses=RESPONSES)
def records(
    request: AnyRequest,
    stream: str,
    connection_id: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: str | None = None,
    channel: Annotated[str | None, QueryParameter(name="filter[channel_id]")] = None,
) -> RecordsAnswer:
    """A page of records, with the coverage of the channels asked about."""
    filters = {
        name.removeprefix("filter[").removesuffix("]"): value
        for name, value in request.query_params.items()
        if name.startswith("filter[")
    }
    highwater = highwater_of(request).existing(connection_id)
    return highwater.records(stream, filters, limit=min(limit, MAX_PAGE), cursor=cursor)


@of_connection("coverage")
def coverage(
    request: AnyRequest,
    channel: list[str] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> CoverageReport:
    """How far each channel can be trusted."""
    return highwater_of(request).coverage(channel or (), since=since, until=until)


HANDLERS = [search, messages, thread, channels, gaps, records, coverage]
