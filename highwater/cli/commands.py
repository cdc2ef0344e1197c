"""The list of the commands. Each imports what only it needs, so that answers come quickly."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from keyword import iskeyword
from typing import Annotated

import typer

from highwater import __version__
from highwater.cli import terminal
from highwater.cli.options import FAILED, option, with_call
from repair.cli import refuse_misplaced_url, repair

# In the order of the help: each command, and the module that has it.
_COMMANDS = {
    **dict.fromkeys(["import", "collect"], "collecting"),
    **dict.fromkeys(["search", "thread", "history", "messages", "channels", "people"], "reading"),
    **dict.fromkeys(["export", "publish"], "publishing"),
    **dict.fromkeys(["backup", "restore", "erase"], "custody"),
    **dict.fromkeys(["coverage", "audit", "status", "gaps", "ack"], "checking"),
    "watch": "serving",
    **dict.fromkeys(["compact", "backfill", "runs", "connections"], "collecting"),
    **dict.fromkeys(["mcp", "serve"], "serving"),
}
# `-word` excludes a word, so it must not be taken for options.
_SEARCH = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def application(first_word: str = "") -> typer.Typer:
    """If the word names a command, it has only that one. The others are slow to load."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Exit status: 0 clean, 1 failed, 2 usage, 3 done but with gaps.",
    )
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module = import_module(f"highwater.cli.{_COMMANDS[name]}")
        command = getattr(module, f"{name}_" if iskeyword(name) else name)
        app.command(context_settings=_SEARCH if name == "search" else {})(with_call(command))
    if first_word not in _COMMANDS:
        app.command()(repair)
        app.add_typer(_files_group(), name="files")
    return app


def _files_group() -> typer.Typer:
    from highwater.cli import files

    group = typer.Typer()
    group.callback(invoke_without_command=True)(with_call(files.files))
    for command in files.SUBCOMMANDS:
        group.command()(with_call(command))
    return group


def _print_version(asked: bool) -> None:
    if asked:
        print(f"highwater {__version__}")
        raise typer.Exit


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
    # What has been imported lasts, so no collection need look at it, not even the one at the exit.
    gc.freeze()
    gc.set_threshold(50_000)
    refuse_misplaced_url()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            application(*sys.argv[1:2])(prog_name="highwater")
        finally:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            terminal.say(f"Error: {error}. Check the disk and its permissions.", error=True)
        sys.exit(FAILED)
