"""The commands for people's files."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from highwater import InvalidRequest
from highwater.cli.options import Call, ChannelsOption, CursorOption, LimitOption, not_empty, option
from highwater.cli.views import files as views


def files(
    call: Call,
    context: typer.Context,
    channels: ChannelsOption = None,
    states: Annotated[
        list[str] | None, option("--state", "STATE", "Like kept or link_only. May be repeated.")
    ] = None,
    limit: LimitOption = 100,
    cursor: CursorOption = None,
) -> None:
    """List the files and canvases, newest first."""
    if name := context.invoked_subcommand:
        if any(
            source.name == "COMMANDLINE"
            for source in filter(None, map(context.get_parameter_source, context.params))
        ):
            raise InvalidRequest(f"Put the options after `files {name}`.")
        return
    answer = call.highwater.files(channels or (), state=states or (), limit=limit, cursor=cursor)
    call.show(answer, lambda *_: views.listing(answer, call.highwater))


def get(
    call: Call,
    id: Annotated[str, typer.Argument(metavar="ID", help="As `files` lists it.")],
    output: Annotated[
        str,
        option("--output", "PATH", "A file, a folder, or - for stdout.", "-o", callback=not_empty),
    ] = ".",
) -> None:
    """Write a file's bytes."""
    if output == "-":
        call.highwater.save_file(id, sys.stdout.buffer)
        raise typer.Exit
    call.show(call.highwater.save_file(id, output), lambda file, _: views.saved(file, output))


def move(
    call: Call, to: Annotated[str, typer.Argument(help="A folder, or s3://BUCKET/PREFIX.")]
) -> None:
    """Move the bytes of all the store's files, and keep new ones there."""
    moved = call.highwater.move_files(to)
    call.show(moved, lambda *_: views.moved(moved), sound=not moved.lost)


SUBCOMMANDS: list[Callable[..., None]] = [get, move]
