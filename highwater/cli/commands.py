"""The commands. What only one of them needs is imported there, so that answers come quickly."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, NoReturn

import msgspec
import typer

from highwater import Error, Highwater, ImportRun, InvalidRequest, RunPlan, __version__
from highwater.api import MAX_LIMIT
from highwater.cli import terminal, views
from highwater.collect import resources
from highwater.connection import DEFAULT
from highwater.errors import Refused
from repair.cli import refuse_misplaced_url, repair

CLEAN, FAILED, USAGE, GAPS = range(4)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 clean, 1 failed, 2 usage, 3 done but with gaps.",
)


def _option(name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, **more)


def _not_empty(value: str | None) -> str | None:
    """An unset shell variable must not quietly select the default."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty.")
    return value


StoreOption = Annotated[
    str | None,
    _option(
        "--store",
        "FILE|URL",
        "A SQLite file or a postgresql:// URL. Default: a file in your data folder.",
        envvar="HIGHWATER_STORE",
        callback=_not_empty,
    ),
]
ConnectionOption = Annotated[str, _option("--connection", "ID", "One for each workspace.")]
JsonOption = Annotated[bool, _option("--json", None, "Print JSON.")]
ArchiveOption = Annotated[
    str | None,
    _option(
        "--archive", "PATH", "An archive or an export.", envvar="SLACK_ARCHIVE", callback=_not_empty
    ),
]
SinceOption = Annotated[str | None, _option("--since", "DATE", "From this ISO time, in UTC.")]
UntilOption = Annotated[str | None, _option("--until", "DATE", "Up to but not including this.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"highwater {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        _option("--version", None, "Print the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Load Slack archives into a store: every message is delivered, or a gap names its channel."""


@app.command()
def collect(
    archive: ArchiveOption = None,
    narrowed: Annotated[
        str | None, _option("--resources", "MAP", "Only these, as 'messages:C1|C2'.")
    ] = None,
    full: Annotated[bool, _option("--full", None, "Send everything again.")] = False,
    live: Annotated[bool, _option("--live", None, "Fetch with slackdump from now on.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Bring the store up to date, from an archive or from Slack."""
    with _command(store, connection, json) as highwater:
        wanted = None if narrowed is None else resources.from_option(narrowed)
        plan = highwater.plan_collect(
            archive, live=live, resources=wanted, full=full, trigger="cli"
        )
        _execute(highwater, plan, json)


@app.command("import")
def import_(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="ZIPs, folders or databases.")
    ],
    since: Annotated[str | None, _option("--since", "DATE", "When the exports begin.")] = None,
    until: Annotated[str | None, _option("--until", "DATE", "When they end, exclusive.")] = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Add Slack exports, or anything that slackdump wrote, to what the store has."""
    from highwater.cli import foreground

    with _command(store, connection, json) as highwater:
        with foreground.progress() as owner:
            plan = highwater.plan_import(paths, since=since, until=until, operator=owner)
        if not json:
            views.sources(plan.sources)
        _execute(highwater, plan, json)


@app.command()
def backfill(
    channels: Annotated[list[str], typer.Argument(metavar="CHANNEL...", help="Ids or names.")],
    old_archive: Annotated[
        str | None,
        _option("--from", "ARCHIVE", "Copy from this backup or export.", callback=_not_empty),
    ] = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Fetch channels again from their beginning, or recover them from another archive."""
    with _command(store, connection, json) as highwater:
        _execute(highwater, highwater.plan_backfill(channels, old_archive), json)


@app.command()
def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]")] = None,
    limit: Annotated[int, _option("--limit", "N", "Default: 50.", min=1, max=MAX_LIMIT)] = 50,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """List the latest runs, or show one with its timeline."""
    with _command(store, connection, json) as highwater:
        if run_id is None:
            latest = highwater.runs(limit)
            return terminal.say_json({"data": latest}) if json else views.runs(latest)
        run, events = highwater.run(run_id), highwater.timeline(run_id)
        if json:
            return terminal.say_json(msgspec.to_builtins(run) | {"timeline": events})
        return views.timeline(run, events)


@app.command()
def coverage(
    channels: Annotated[
        list[str] | None, typer.Argument(metavar="[CHANNEL]...", help="Ids or names.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    everything: Annotated[bool, _option("--all", None, "List every complete channel.")] = False,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Show how far each channel can be trusted, worst first."""
    with _command(store, connection, json) as highwater:
        if json:
            report = highwater.coverage(channels or (), since=since, until=until)
            terminal.say_json(report)
        else:
            rows = None if everything or channels else views.SHOWN
            table = highwater.coverage_map(
                channels or (), since=since, until=until, complete_rows=rows
            )
            report = table.report
            views.coverage_table(table, highwater.command)
        _exit(sound=report.verdict == "complete")


@app.command()
def messages(
    channels: Annotated[
        list[str] | None, _option("--channel", "CHANNEL", "An id or a name. May be repeated.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    grep: Annotated[
        list[str] | None,
        _option("--grep", "TEXT", "Literal, in any letter case. Repeat it to require several."),
    ] = None,
    limit: Annotated[int, _option("--limit", "N", "Default: 50.", min=1, max=MAX_LIMIT)] = 50,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Read or search the newest messages. Every answer ends with its coverage."""
    with _command(store, connection, json) as highwater:
        answer = highwater.messages(
            channels or (), since=since, until=until, grep=grep, limit=limit
        )
        if json:
            terminal.say_json(answer)
        else:
            views.messages(answer, highwater.command, searched=any(grep or ()))
        _exit(sound=answer.coverage.verdict == "complete")


@app.command()
def audit(
    archive: ArchiveOption = None,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Compare the archives with the store, or with a PDPP server's Postgres. Reads only."""
    with _command(store, connection, json) as highwater:
        result = highwater.audit(archive)
        if json:
            terminal.say_json(result)
        else:
            views.audit(result)
        _exit(sound=result.sound)


app.command()(repair)


@app.command()
def serve(
    host: Annotated[str, _option("--host", "HOST", "Default: 127.0.0.1.")] = "127.0.0.1",
    port: Annotated[int, _option("--port", "N", "Default: 7670.", min=0, max=65535)] = 7670,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Serve the run, record and coverage routes, behind HIGHWATER_OWNER_TOKEN."""
    from highwater.http.server import Server

    with _command(store, connection, json) as highwater, Server(highwater, host, port) as server:
        if not server.is_loopback:
            terminal.say(
                "Warning: other machines can connect, and HTTP is not encrypted.", error=True
            )
        if json:
            terminal.say_json({"url": server.url, "token": server.token_origin})
        else:
            terminal.say(f"Serving on {server.url} with the bearer token in {server.token_origin}")
        sys.stdout.flush()
        server.run()


@contextmanager
def _command(store: str | None, connection: str, json: bool) -> Iterator[Highwater]:
    """Turns every expected error into a message and an exit status."""
    try:
        yield Highwater(store, connection)
    except Error as error:
        terminal.say(("Error: ", "bold red"), str(error), error=True)
        if json:
            code = getattr(error, "code", "failed")
            terminal.say_json({"error": {"code": code, "message": str(error)}})
        misused = isinstance(error, InvalidRequest) and not isinstance(error, Refused)
        raise typer.Exit(USAGE if misused else FAILED) from None


def _execute(highwater: Highwater, plan: RunPlan, json: bool) -> None:
    from highwater.cli import foreground

    run = foreground.execute(highwater, plan)
    if json:
        terminal.say_json(ImportRun.of(run, plan.sources) if plan.sources else run)
    if run.failure:
        views.failed_run(run, run.failure)
    elif not json:
        views.run(run, highwater.open_gaps(), highwater.command)
    raise typer.Exit(FAILED if run.failure else GAPS if run.known_gaps else CLEAN)


def _exit(*, sound: bool) -> NoReturn:
    raise typer.Exit(CLEAN if sound else GAPS)


def main() -> None:
    # The thread that writes to the store needs Python only in short turns, and should not wait.
    sys.setswitchinterval(0.001)
    gc.set_threshold(50_000)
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
