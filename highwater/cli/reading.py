"""The commands that read messages. Every answer ends with its coverage."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from highwater import InvalidRequest
from highwater.cli import message_views, terminal
from highwater.cli.options import (
    ChannelsOption,
    ConnectionOption,
    CursorOption,
    JsonOption,
    SinceOption,
    StoreOption,
    UntilOption,
    finish,
    limit_option,
    not_empty,
    opened,
    option,
)
from highwater.connection import DEFAULT
from protocol.errors import quoted


class Sort(StrEnum):
    relevance = "relevance"
    newest = "newest"


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    markdown = "markdown"


def search(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help="In Slack's syntax.")],
    limit: Annotated[int, limit_option(20)] = 20,
    sort: Annotated[Sort, option("--sort", None, "Default: relevance.")] = Sort.relevance,
    cursor: CursorOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Search for words, or ask a whole question.

    \b
    word  "a phrase"  prefix*  -word  this OR that
    in:#channel  -in:#channel  from:@person  from:me
    before:DATE  after:DATE  on:DATE  during:2024-03
    is:thread  has:link  has:file  has:pin  has::emoji:
    """
    if words == ["-h"]:
        print(context.get_help())
        raise typer.Exit
    with opened(store, connection, json) as highwater:
        if stray := [word for word in words if word.startswith("--") and " " not in word]:
            raise InvalidRequest(
                f"There is no option {quoted(stray[0])}. To search for it, leave out the dashes."
            )
        answer = highwater.search(
            query := _joined(words), limit=limit, sort=sort.value, cursor=cursor
        )
        if json:
            terminal.say_json(answer)
        else:
            again = ["search", query, "--sort", sort, "--limit", str(limit)]
            message_views.search(answer, highwater.command, again)
        finish(sound=answer.coverage.verdict == "complete")


def _joined(words: list[str]) -> str:
    """The shell takes the quotes of `from:"Ada Lovelace"`, if that is one word of several."""
    if len(words) == 1:
        return words[0]
    return " ".join(
        re.sub(r'^(-?(?:from|in|during):)([^":]+ [^":]+)$', r'\1"\2"', w) for w in words
    )


def thread(
    message: Annotated[str, typer.Argument(metavar="ID|PERMALINK", help="Any of its messages.")],
    limit: Annotated[int, limit_option(500)] = 500,
    cursor: CursorOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Read a thread, or the messages around one that is in none."""
    with opened(store, connection, json) as highwater:
        answer = highwater.thread(message, limit=limit, cursor=cursor)
        if json:
            terminal.say_json(answer)
        else:
            message_views.thread(answer, highwater.command)
        finish(sound=answer.coverage.verdict == "complete")


def messages(
    channels: ChannelsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    grep: Annotated[
        list[str] | None,
        option("--grep", "TEXT", "Literal, in any letter case. Repeat it to require several."),
    ] = None,
    limit: Annotated[int, limit_option(50)] = 50,
    cursor: CursorOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Read the newest messages, or those with some literal text."""
    with (
        opened(store, connection, json) as highwater,
        highwater.stream_messages(
            channels or (), since=since, until=until, grep=grep, limit=limit, cursor=cursor
        ) as answer,
    ):
        if json:
            terminal.stream_json(
                answer.data,
                has_more=answer.has_more,
                coverage=answer.coverage,
                next_cursor=answer.next_cursor,
            )
        else:
            message_views.messages(answer, highwater.command, searched=any(grep or ()))
        finish(sound=answer.coverage.verdict == "complete")


def channels(
    containing: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="In the name.")] = None,
    limit: Annotated[int, limit_option(1_000)] = 1_000,
    cursor: CursorOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """List the channels."""
    with opened(store, connection, json) as highwater:
        answer = highwater.channels(containing, limit=limit, cursor=cursor)
        if json:
            terminal.say_json(answer)
        else:
            message_views.channels(answer, highwater.command)
        finish(sound=answer.coverage.verdict == "complete")


def export(
    format: Annotated[
        Format | None, option("--format", None, "Default: jsonl, or csv for a .csv.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            callback=not_empty,
            show_default=False,
            help="A file, or for Markdown a folder. Default: stdout.",
        ),
    ] = None,
    channels: ChannelsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Write messages as JSONL, CSV or Markdown."""
    to = output if output and output != "-" else terminal.data_stream()
    with opened(store, connection, json) as highwater:
        format = format or (Format.csv if (output or "").lower().endswith(".csv") else Format.jsonl)
        result = highwater.export(format.value, to, channels or (), since=since, until=until)
        # Where stdout has the data, it must have nothing else.
        with terminal.on_stderr(result.coverage_file is None):
            if json:
                terminal.say_json(result)
            else:
                message_views.exported(result, highwater.command)
        finish(sound=result.coverage.verdict == "complete")
