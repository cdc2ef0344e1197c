"""The commands that read messages. Every answer ends with its coverage."""

from functools import partial
from typing import Annotated

import typer
from msgspec.structs import asdict

from highwater import InvalidRequest
from highwater.answers.searching import CountBy
from highwater.cli import terminal
from highwater.cli.options import (
    CLEAN,
    GAPS,
    Call,
    ChannelsOption,
    CursorOption,
    LimitOption,
    SinceOption,
    UntilOption,
    option,
)
from highwater.cli.views import found
from highwater.cli.views import messages as views
from highwater.connection import DEFAULT
from highwater.search.finder import Sort
from highwater.search.query import FILTERS
from protocol.errors import quoted
from protocol.patterns import lazy_pattern

_FILTER_WITH_SPACE = lazy_pattern(rf'^(-?(?:{"|".join(FILTERS)}):)([^":]+ [^":]+)$')


def search(
    call: Call,
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help="In Slack's syntax.")],
    limit: LimitOption = 20,
    sort: Annotated[Sort, option("--sort", None, "The order.")] = "relevance",
    cursor: CursorOption = None,
    count_by: Annotated[
        CountBy | None, option("--count-by", None, "Count the matches in place of listing them.")
    ] = None,
    neighbours: Annotated[
        int, option("--context", "N", "Show this many messages on each side of a match.", min=0)
    ] = 0,
    replies: Annotated[
        int, option("--thread", "N", "Show a match's thread, up to this many replies.", min=0)
    ] = 0,
) -> None:
    """Search for words, or ask a whole question. Without --connection, in all connections.

    \b
    word  "a phrase"  prefix*  -word  this OR that  @person  :emoji:
    in:#channel  -in:#channel  in:@person  from:@person  from:me
    to:@person  with:@person  mentions:@person  filetype:pdf
    before:DATE  after:DATE  on:DATE  during:March 2024
    is:thread  is:dm  is:private  is:pinned  is:edited  is:deleted
    has:link  has:file  has:reaction  has::emoji:
    """
    if words == ["-h"]:
        print(context.get_help())
        raise typer.Exit
    if stray := [word for word in words if word.startswith("--") and " " not in word]:
        raise InvalidRequest(
            f"There is no option {quoted(stray[0])}. To search for it, leave out the dashes."
        )
    query = _joined(words)
    highwater = call.highwater if call.names_connection else call.highwater.everywhere()
    if count_by:
        counted = highwater.count(query, count_by)
        call.show(counted, found.counts, sound=counted.coverage.verdict == "complete")
    answer = highwater.search(
        query, limit=limit, sort=sort, cursor=cursor, context=neighbours, thread=replies
    )
    if answer.opens and not call.json:
        its = call._replace(highwater=highwater.named(answer.connections[0]))
        thread(its, answer.opens)
    options = {"--sort": sort, "--limit": limit, "--context": neighbours, "--thread": replies}
    again = [str(word) for pair in options.items() if pair[1] for word in pair]
    again += ["--connection", DEFAULT] * (call.names_connection and highwater.connection == DEFAULT)
    view = partial(found.search, query=query, options=[*again, *call.zone_option])
    call.show(answer, view, sound=answer.coverage.verdict == "complete")


def _joined(words: list[str]) -> str:
    """The shell takes the quotes of `from:"Ada Lovelace"`, if that is one word of several."""
    if len(words) == 1:
        return words[0]
    return " ".join(_FILTER_WITH_SPACE.sub(r'\1"\2"', word) for word in words)


def thread(
    call: Call,
    message: Annotated[str, typer.Argument(metavar="ID|PERMALINK", help="Any of its messages.")],
    limit: LimitOption = 500,
    cursor: CursorOption = None,
) -> None:
    """Read a thread, or the messages around one that is in none."""
    answer = call.highwater.thread(message, limit=limit, cursor=cursor)
    view = partial(views.thread, options=call.zone_option)
    call.show(answer, view, sound=answer.coverage.verdict == "complete")


def history(
    call: Call, message: Annotated[str, typer.Argument(metavar="ID|PERMALINK", help="A message.")]
) -> None:
    """Read what a message said before it was edited or deleted."""
    answer = call.highwater.history(message)
    call.show(answer, views.history, sound=answer.coverage.verdict == "complete")


def messages(
    call: Call,
    channels: ChannelsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    grep: Annotated[
        list[str] | None,
        option("--grep", "TEXT", "Literal, in any letter case. Repeat it to require several."),
    ] = None,
    limit: LimitOption = 50,
    cursor: CursorOption = None,
    unfold: Annotated[bool, option("--unfold", None, "List each join and leave.")] = False,
) -> None:
    """Read the newest messages, or those with some literal text."""
    with call.highwater.stream_messages(
        channels or (), since=since, until=until, grep=grep, limit=limit, cursor=cursor
    ) as answer:
        if call.json:
            terminal.stream_json(**asdict(answer))
        else:
            views.messages(answer, call.highwater.command, searched=any(grep or ()), unfold=unfold)
    raise typer.Exit(CLEAN if answer.coverage.verdict == "complete" else GAPS)


def channels(
    call: Call,
    containing: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="In the name.")] = None,
    limit: LimitOption = 1_000,
    cursor: CursorOption = None,
) -> None:
    """List the channels."""
    answer = call.highwater.channels(containing, limit=limit, cursor=cursor)
    call.show(answer, views.channels, sound=answer.coverage.verdict == "complete")


def people(
    call: Call,
    containing: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="In a name or a title.")
    ] = None,
    limit: LimitOption = 1_000,
    cursor: CursorOption = None,
) -> None:
    """List the people and the bots, with how many messages each wrote."""
    answer = call.highwater.people(containing, limit=limit, cursor=cursor)
    call.show(answer, views.people, sound=answer.coverage.verdict == "complete")
