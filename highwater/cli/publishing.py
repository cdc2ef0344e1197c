"""The commands that write messages out for others to read."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from highwater.cli import terminal
from highwater.cli.options import Call, ChannelsOption, SinceOption, UntilOption, not_empty, option
from highwater.cli.views import publishing as views
from highwater.custody.formats import Format


def export(
    call: Call,
    format: Annotated[
        Format | None, option("--format", None, "Default: jsonl, or csv for a .csv.")
    ] = None,
    output: Annotated[
        str | None,
        option("--output", "PATH", "File or folder. Default: stdout.", "-o", callback=not_empty),
    ] = None,
    channels: ChannelsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    query: Annotated[
        str | None,
        option("--query", "QUERY", "Only what matches all of this search.", callback=not_empty),
    ] = None,
    public_only: Annotated[bool, option("--public-only", None, "Only public channels.")] = False,
    threads: Annotated[bool, option("--threads", None, "Add the rest of each thread.")] = False,
    files: Annotated[bool, option("--files", None, "Bring files along, as Markdown does.")] = False,
) -> None:
    """Write messages as JSONL, CSV or Markdown."""
    to = output if output and output != "-" else terminal.data_stream()
    format = format or ("csv" if (output or "").lower().endswith(".csv") else "jsonl")
    result = call.highwater.export(
        format,
        to,
        channels or (),
        since=since,
        until=until,
        query=query,
        public_only=public_only,
        threads=threads,
        files=files,
    )
    # Where stdout has the data, it must have nothing else.
    sys.stdout.flush()
    with redirect_stdout(sys.stdout if result.coverage_file else sys.stderr):
        call.show(result, views.exported, sound=result.coverage.verdict == "complete")


def publish(
    call: Call,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", callback=not_empty)],
    channels: Annotated[
        list[str] | None,
        option("--channel", "CHANNEL", "Only this, even if it is private. May be repeated."),
    ] = None,
    public: Annotated[
        bool, option("--public", None, "With --channel: the public channels too.")
    ] = False,
    title: Annotated[
        str | None, option("--title", "TEXT", "Default: the workspace's name.", callback=not_empty)
    ] = None,
) -> None:
    """Write the public channels as a static site."""
    result = call.highwater.publish(folder, channels or (), public=public, title=title)
    call.show(result, views.published, sound=result.coverage.verdict == "complete")
