"""Runs `highwater` in a process of its own, forked from one that has already imported it.

The tests run the command some thousand times, and most of a short command is Python's imports.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from highwater.cli import main

_PROCESSES = multiprocessing.get_context("forkserver")
# Typer imports its adapters, and pydantic with them, only when a command runs.
_PROCESSES.set_forkserver_preload(["__main__", "highwater.cli", "typer._adapters", "psycopg"])


def run(arguments, timeout):
    """Like `subprocess.run`, with no input and with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        process = _PROCESSES.Process(target=_command, args=(arguments, dict(os.environ), outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        printed = (path.read_text() for path in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _command(arguments, environment, outputs):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["highwater", *arguments]
    main()
