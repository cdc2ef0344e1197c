"""`python -m protocol`: check a transcript, and name the line and the rule that it breaks."""

import argparse
import sys
from pathlib import Path
from typing import IO

from protocol import lines, manifest
from protocol.errors import ProtocolError
from protocol.messages import RuntimeMessage
from protocol.run import Phase, RunChecker


def check(run: RunChecker, transcript: IO[bytes], exit_status: int | None) -> tuple[bool, str]:
    """Whether the transcript is valid, and a line that says so."""
    number, note = 1, ""
    try:
        for number, line in enumerate(lines.read_lines(transcript), 1):  # noqa: B007
            if not line:
                continue
            message = lines.decode(line)
            if isinstance(message, RuntimeMessage):
                run.runtime_sent(message)
                continue
            if run.phase is Phase.INITIALIZING:
                run.assume_start()
                note = " (no START given, so the scope was not checked)"
            run.connector_sent(message)
        ending = run.exited(exit_status)
    except ProtocolError as error:
        return False, f"line {number}: {error}"
    cursors = ", ".join(ascii(name)[1:-1] for name in sorted(ending.cursors)) or "none"
    return True, f"valid: {ending.done.status}, {run.records} records, cursors: {cursors}{note}"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m protocol",
        description="Check a PDPP run on stdin: its START, then every line that followed.",
    )
    parser.add_argument("--manifest", type=Path, help="also check time ranges, fields and parents")
    parser.add_argument("--start", type=Path, help="take START from this file, not from stdin")
    parser.add_argument("--exit-status", type=int, help="the connector's exit status")
    options = parser.parse_args()
    try:
        run = RunChecker(manifest.load(options.manifest.read_bytes()) if options.manifest else None)
        if options.start:
            with options.start.open("rb") as file:
                start = lines.read_message(file)
            if start is None:
                parser.error(f"{options.start} holds no START")
            run.runtime_sent(start)
    except (OSError, ProtocolError) as error:
        parser.error(str(error))
    valid, verdict = check(run, sys.stdin.buffer, options.exit_status)
    print(verdict, file=sys.stdout if valid else sys.stderr)
    return 0 if valid else 1


if __name__ == "__main__":
    sys.exit(main())
