"""What the commands share: their options, their errors and their exit statuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer

from highwater import Error, Highwater, InvalidRequest
from highwater.cli import progress, terminal
from highwater.errors import Refused

CLEAN, FAILED, USAGE, GAPS = range(4)


def option(name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, **more)


def not_empty(value: str | None) -> str | None:
    """An unset shell variable must not quietly select the default."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty.")
    return value


StoreOption = Annotated[
    str | None,
    option(
        "--store",
        "FILE|URL",
        "A SQLite file or a postgresql:// URL. Default: a file in your data folder.",
        envvar="HIGHWATER_STORE",
        callback=not_empty,
    ),
]
ConnectionOption = Annotated[str, option("--connection", "ID", "One for each workspace.")]
AnyConnectionOption = Annotated[
    str | None, option("--connection", "ID", "Only this one.", callback=not_empty)
]
MaxAgeOption = Annotated[str | None, option("--max-age", "TIME", "Older data is stale. Like 2d.")]
JsonOption = Annotated[bool, option("--json", None, "Print JSON.")]
ArchiveOption = Annotated[
    str | None,
    option(
        "--archive", "PATH", "An archive or an export.", envvar="SLACK_ARCHIVE", callback=not_empty
    ),
]
SinceOption = Annotated[
    str | None, option("--since", "DATE", "Like 2024-03-01, 2024-03 or 7d. In UTC.")
]
UntilOption = Annotated[str | None, option("--until", "DATE", "Up to but not including this.")]
ChannelsOption = Annotated[
    list[str] | None, option("--channel", "CHANNEL", "An id or a name. May be repeated.")
]
CursorOption = Annotated[str | None, option("--cursor", "CURSOR", "Go on after an earlier page.")]


def limit_option(default: int) -> Any:
    return option("--limit", "N", f"Default: {default}.", min=1)


@contextmanager
def opened(store: str | None, connection: str, json: bool) -> Iterator[Highwater]:
    """Turns every expected error into a message and an exit status."""
    try:
        with progress.shown() as operator:
            yield Highwater(store, connection, operator=operator)
    except Error as error:
        terminal.say(("Error: ", "bold red"), str(error), error=True)
        if json:
            code = getattr(error, "code", "failed")
            terminal.say_json({"error": {"code": code, "message": str(error)}})
        misused = isinstance(error, InvalidRequest) and not isinstance(error, Refused)
        raise typer.Exit(USAGE if misused else FAILED) from None


def finish(*, sound: bool) -> NoReturn:
    raise typer.Exit(CLEAN if sound else GAPS)
