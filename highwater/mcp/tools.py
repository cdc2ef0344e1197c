"""The tools. Each is a struct of its arguments, whose docstring is what the agent reads."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from highwater import Highwater, Hit, InvalidRequest, Message, paging
from highwater.mcp import budget, results, text
from highwater.mcp.results import (
    Channels,
    Gaps,
    ListedFiles,
    Matches,
    Messages,
    QuotedMessage,
    Result,
    Thread,
)
from highwater.search.finder import Sort
from highwater.search.order import Number

_MAX_LIMIT = 100
# The most that one message takes in a search, in a conversation, and by itself.
_HIT_TOKENS, _MESSAGE_TOKENS, _LONE_TOKENS = 200, 700, 2_500

_Limit = Annotated[int, Meta(ge=1, description="Fewer come if they are long.")]
_Cursor = Annotated[str | None, Meta(description="next_cursor of the same call's last result.")]
_Since = Annotated[str | None, Meta(description="UTC: 2024-03-01, 2024-03, yesterday or 7d.")]
_Until = Annotated[str | None, Meta(description="The same, and not included.")]


class Tool(Struct, forbid_unknown_fields=True, kw_only=True):
    name: ClassVar[str]
    title: ClassVar[str]
    result: ClassVar[type[Result]]

    connection: Annotated[
        str | None, Meta(description="Only if there are several. list_channels names them.")
    ] = None
    limit: _Limit = 50
    cursor: _Cursor = None

    def run(self, highwater: Highwater, connections: list[str]) -> Result:
        """The largest page that fits. A smaller one is asked for anew, so that its cursor fits."""
        limit = min(self.limit, _MAX_LIMIT)
        while True:
            result = self.page(highwater, limit)
            if isinstance(result, Channels):
                result.connections = connections
            size = max(map(budget.tokens, [text.of(result), msgspec.json.encode(result).decode()]))
            if size <= budget.RESULT_TOKENS or limit == 1:
                return result
            limit = max(len(result.data) * budget.RESULT_TOKENS // size, 1)

    @abstractmethod
    def page(self, highwater: Highwater, limit: int) -> Result: ...


class SearchMessages(Tool, kw_only=True):
    """Search Slack history. Give a few key words, or a whole question.

    Syntax: words (all must match, any ending), "a phrase", prefix*, -word, a OR b, in:#channel,
    -in:#channel, from:@person, before:/after:/on:/during:DATE, is:thread, is:dm, has:link,
    has:file, has:pin, has::emoji:. If no message has all the words, the result says so (some_words)
    and has only the nearest. The answer is often next to a hit: open it with read_thread.

    Read `coverage` first. complete: all was searched, for the dates it gives. Any other verdict
    (unverified, stale, incomplete, missing, unknown) means that messages may be absent, so finding
    nothing proves nothing: say that you cannot tell, and name the gap. Narrowing with in: or dates
    narrows the verdict to just those.
    """

    name, title, result = "search_messages", "Search messages", Matches
    query: str
    sort: Sort = "relevance"
    limit: _Limit = 10

    def page(self, highwater: Highwater, limit: int) -> Matches:
        answer = highwater.search(self.query, limit=limit, sort=self.sort, cursor=self.cursor)
        hits = map(_hit, answer.data)
        files = [
            results.file(its.file, budget.fitting(its.snippet, _HIT_TOKENS)) for its in answer.files
        ]
        return Matches.of(
            answer.coverage,
            hits,
            answer.next_cursor,
            total=answer.total,
            match=answer.match,
            files=files,
        )


class ReadThread(Tool, kw_only=True):
    """Read a message's whole thread, or the messages around it if it is in none. Replies that are
    missing are marked."""

    name, title, result = "read_thread", "Read a thread", Thread
    message: Annotated[str, Meta(description="A message's id, or a permalink.")]
    offset: Annotated[
        int | None,
        Meta(description="To read just this message, from a character on, after it was cut."),
    ] = None

    def page(self, highwater: Highwater, limit: int) -> Thread:
        if self.offset is not None:
            return self._part(highwater, self.offset)
        answer = highwater.thread(self.message, limit=limit, cursor=self.cursor)
        quotes = map(_in_conversation, answer.data)
        return Thread.of(
            answer.coverage, quotes, answer.next_cursor, kind=answer.kind, missing=answer.missing
        )

    def _part(self, highwater: Highwater, offset: int) -> Thread:
        if self.cursor is not None:
            raise InvalidRequest("Give either offset or cursor.")
        answer = highwater.message(self.message)
        part = results.quote(answer.data[0], _LONE_TOKENS, offset)
        if offset < 0 or (offset and not part.text):
            raise InvalidRequest("The offset is outside the message. Begin with offset=0.")
        return Thread.of(answer.coverage, [part], None, kind="part", missing=[])


class ReadChannel(Tool, kw_only=True):
    """Read a channel's newest messages within some dates, replies too. The cursor leads to older
    ones."""

    name, title, result = "read_channel", "Read a channel", Messages
    channel: Annotated[str, Meta(description="An id, #name, or @person for a direct message.")]
    since: _Since = None
    until: _Until = None
    limit: _Limit = 30

    def page(self, highwater: Highwater, limit: int) -> Messages:
        answer = highwater.messages(
            self.channel, since=self.since, until=self.until, limit=limit, cursor=self.cursor
        )
        return Messages.of(answer.coverage, map(_in_conversation, answer.data), answer.next_cursor)


class ListChannels(Tool, kw_only=True):
    """List the channels with their purpose, message count and verdict, and the connections (Slack
    workspaces) to choose from."""

    name, title, result = "list_channels", "List channels", Channels
    containing: Annotated[str | None, Meta(description="Only names with this text.")] = None
    limit: _Limit = 100

    def page(self, highwater: Highwater, limit: int) -> Channels:
        answer = highwater.channels(self.containing, limit=limit, cursor=self.cursor)
        listed = map(results.channel, answer.data)
        return Channels.of(answer.coverage, listed, answer.next_cursor, connections=[])


class ListFiles(Tool, kw_only=True):
    """List files and canvases, newest first. search_messages also finds the words inside them."""

    name, title, result = "list_files", "List files", ListedFiles
    channels: Annotated[list[str], Meta(description="Ids or names. By default, all.")] = []

    def page(self, highwater: Highwater, limit: int) -> ListedFiles:
        answer = highwater.files(self.channels, limit=limit, cursor=self.cursor)
        summary = highwater.coverage_summary(self.channels)
        return ListedFiles.of(summary, map(results.file, answer.data), answer.next_cursor)


class ReadFile(Tool, kw_only=True):
    """Read the text inside a file or a canvas. The cursor leads to the rest."""

    name, title, result = "read_file", "Read a file", ListedFiles
    file: Annotated[str, Meta(description="Its id, like F0123ABCD.")]

    def page(self, highwater: Highwater, limit: int) -> ListedFiles:
        contents = highwater.file_text(self.file)
        request = self.name, contents.file.sha256
        start = paging.position_in(self.cursor, request, Number) if self.cursor else 0
        text = budget.fitting(contents.text[start:], _LONE_TOKENS)
        end = start + len(text)
        cursor = paging.cursor_of(request, end) if end < len(contents.text) else None
        summary = highwater.coverage_summary(contents.file.channel_id or ())
        return ListedFiles.of(summary, [results.file(contents.file, text)], cursor)


class GetCoverage(Tool, kw_only=True):
    """Tell which channels and dates have gaps, and what the owner can run to mend them.

    complete: nothing is lacking. unverified: no proof either way. stale: later than the last fetch.
    incomplete: a known hole. missing: the channel has dropped out. unknown: never collected.
    """

    name, title, result = "get_coverage", "Get coverage", Gaps
    channels: Annotated[list[str], Meta(description="Ids or names. By default, all.")] = []
    since: _Since = None
    until: _Until = None

    def page(self, highwater: Highwater, limit: int) -> Gaps:
        summary = highwater.coverage_summary(self.channels, since=self.since, until=self.until)
        with_gaps = {channel.channel_id: channel for channel in summary.channels}
        ids, next_cursor = paging.page(self.name, sorted(with_gaps), limit, self.cursor)
        listed = (results.channel_gaps(with_gaps[channel], most=12) for channel in ids)
        return Gaps.of(summary, listed, next_cursor)


TOOLS = {
    t.name: t
    for t in (
        SearchMessages,
        ReadThread,
        ReadChannel,
        ListChannels,
        ListFiles,
        ReadFile,
        GetCoverage,
    )
}


def parse(name: str, arguments: dict[str, object]) -> Tool:
    """An argument that is not understood is refused: ignoring it would widen the answer."""
    tool = TOOLS[name]
    try:
        return msgspec.convert(arguments, tool, strict=False)
    except msgspec.ValidationError as error:
        fault = budget.clipped(str(error), 200)
        takes = ", ".join(reversed(tool.__struct_fields__))
        hint = " Filters such as in:#channel go into the query." if tool is SearchMessages else ""
        raise InvalidRequest(f"{fault}. {name} takes: {takes}.{hint}") from None


def _in_conversation(message: Message) -> QuotedMessage:
    return results.quote(message, _MESSAGE_TOKENS)


def _hit(hit: Hit) -> QuotedMessage:
    """Of a long one, the part that matched."""
    whole = results.quote(hit, _HIT_TOKENS)
    if hit.file_id:
        rest = f'This is from inside a file: read_file(file="{hit.file_id}") has it all'
        return replace(whole, text=budget.fitting(hit.snippet, 3 * _HIT_TOKENS), cut=rest)
    if not whole.cut:
        return whole
    rest = f'This is an excerpt: read_thread(message="{hit.id}", offset=0) has it all'
    return replace(whole, text=budget.fitting(hit.snippet, 3 * _HIT_TOKENS), cut=rest)
