"""The list of the commands. Each imports what only it needs, so that answers come quickly."""

import gc
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from connector.interface import raise_file_limit
from highwater import __version__
from highwater.cli import checking, collecting, reading, serving, terminal, unattended
from highwater.cli.options import FAILED, option
from repair.cli import refuse_misplaced_url, repair

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 clean, 1 failed, 2 usage, 3 done but with gaps.",
)
app.command("import")(collecting.import_)
app.command()(collecting.collect)
# `-word` excludes a word, so it must not be taken for options.
app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})(
    reading.search
)
for _command in (
    *(
        reading.thread,
        reading.messages,
        reading.export,
        reading.channels,
        checking.coverage,
        checking.audit,
    ),
    *(unattended.status, unattended.gaps, unattended.ack, unattended.watch, unattended.compact),
    *(
        collecting.backfill,
        collecting.runs,
        unattended.connections,
        repair,
        serving.mcp,
        serving.serve,
    ),
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"highwater {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        option("--version", None, "Print the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Load Slack archives into a store: every message is delivered, or a gap names its channel."""


def main() -> None:
    # The thread that writes to the store needs Python only in short turns, and should not wait.
    sys.setswitchinterval(0.001)
    gc.set_threshold(50_000)
    raise_file_limit()
    refuse_misplaced_url()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="highwater")
        finally:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            terminal.say(f"Error: {error}. Check the disk and its permissions.", error=True)
        sys.exit(FAILED)
