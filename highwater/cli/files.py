"""The commands for people's files."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from highwater import Error, InvalidRequest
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


def fetch(
    call: Call,
    channels: ChannelsOption = None,
    max_size: Annotated[
        str | None, option("--max-size", "SIZE", "Leave larger files. Like 100MB. Default: 2GB.")
    ] = None,
) -> None:
    """Download the files that are only links."""
    from highwater.cli import foreground

    results = []

    async def work() -> None:
        results.append(
            await call.highwater.fetch_files_async(
                channels or (), max_size=max_size, operator=call.operator
            )
        )

    foreground.until_stopped(work)
    if not results:
        raise Error("Interrupted. The files that had arrived are kept. Fetch again for the rest.")
    [fetched] = results
    views.advice(fetched)
    call.show(
        views.counts_of(fetched),
        lambda _, command: views.fetched(fetched, command),
        sound=not fetched.failed,
    )


def move(
    call: Call, to: Annotated[str, typer.Argument(help="A folder, or s3://BUCKET/PREFIX.")]
) -> None:
    """Move the bytes of all the store's files, and keep new ones there."""
    moved = call.highwater.move_files(to)
    call.show(moved, lambda *_: views.moved(moved), sound=not moved.lost)


SUBCOMMANDS: list[Callable[..., None]] = [get, fetch, move]
