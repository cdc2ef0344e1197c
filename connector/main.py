"""The connector as a process: START on stdin, JSONL on stdout, an honest exit status."""

import fcntl
import gc
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from io import BufferedIOBase
from typing import IO, NoReturn, cast

import msgspec

from connector import manifest, run
from connector.archive.opening import raise_file_limit
from connector.errors import Cancelled, ConnectorError
from connector.settings import Settings
from connector.streams.input import Input
from connector.streams.output import STOP_SIGNALS, Output
from connector.streams.request import Request
from protocol import __version__
from protocol.errors import ProtocolError
from protocol.messages import Done, Start

EXAMPLE = '{"type":"START","scope":{"streams":[{"name":"messages"}]}}'
USAGE = f"""\
usage: highwater-connector [--manifest | --version]

Reads one START line on stdin and writes PDPP messages on stdout. Settings come from the
environment; SLACK_ARCHIVE names a slackdump archive to read.

  echo '{EXAMPLE}' |
    SLACK_ARCHIVE=my-archive highwater-connector"""


def main() -> int:
    try:
        if sys.argv[1:]:
            return _describe(sys.argv[1:])
        for number in STOP_SIGNALS:
            signal.signal(number, _cancel)
        # What slackdump writes is then the owner's alone too.
        os.umask(0o077)
        _prepare_pipes()
        raise_file_limit()
        # Rows and records die young and form no cycles, so collecting them often is wasted.
        gc.set_threshold(50_000)
        # Under PYTHONUNBUFFERED, stdout would drop the rest of a write that a signal cut short.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            return serve(cast(BufferedIOBase, sys.stdin.buffer), stdout, os.environ)
    except BrokenPipeError:
        _silence()
    except OSError as error:
        _silence()
        print(f"highwater-connector: cannot write the output: {error.strerror}", file=sys.stderr)
    return 1


def serve(stdin: BufferedIOBase, stdout: IO[bytes], environment: Mapping[str, str]) -> int:
    """Run once over a pair of pipes and return the exit status."""
    input, output = Input(stdin), Output(stdout)
    try:
        run.collect(_request(input), Settings(environment), input, output)
        input.refuse_second_start()
        output.message(Done("succeeded", output.records))
    except Cancelled:
        output.message(Done("cancelled", output.records))
        return 1
    except BrokenPipeError:
        raise
    except Exception as error:
        output.message(Done("failed", output.records, _explained(error).failure()))
        return 1
    return 0


def _request(input: Input) -> Request:
    try:
        start = input.message()
        if isinstance(start, Start):
            return Request(start, manifest.build())
        fault = "the input is empty" if start is None else "the first message is not START"
    except ProtocolError as error:
        if error.rule == "scope":
            raise ConnectorError("invalid_scope", f"Invalid START: {error.detail}.") from None
        fault = error.detail
    raise ConnectorError("invalid_start", f"Invalid START: {fault}. Send one line like {EXAMPLE}")


def _explained(error: Exception) -> ConnectorError:
    if isinstance(error, ConnectorError):
        return error
    if isinstance(error, OSError):
        return ConnectorError("file_error", f"{error}. Check the folder and its permissions.")
    # An unexpected error's text may quote a message, so only its kind and place are told.
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return ConnectorError(
        "internal_error",
        f"Unexpected {type(error).__name__} in {frame.name}, line {frame.lineno}. "
        "Nothing was lost; please report this.",
        "retry_on_connector_upgrade",
    )


def _describe(arguments: list[str]) -> int:
    if arguments == ["--manifest"]:
        text = msgspec.json.format(msgspec.json.encode(manifest.build())).decode()
    elif arguments == ["--version"]:
        text = f"highwater-connector {__version__}"
    elif arguments in (["--help"], ["-h"]):
        text = USAGE
    else:
        print(USAGE, file=sys.stderr)
        return 2
    print(text, flush=True)
    return 0


def _cancel(*_: object) -> NoReturn:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise Cancelled


def _prepare_pipes() -> None:
    # Node, which the reference runtime starts us from, can leave them non-blocking.
    for pipe in (sys.stdin, sys.stdout):
        os.set_blocking(pipe.fileno(), True)
    # Wider where the system allows it, so that we read on while the runtime stores a batch.
    with suppress(AttributeError, OSError):
        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)


def _silence() -> None:
    """Python flushes stdout once more at exit, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
