"""Runs a program in a process of its own, forked from one that has already imported it.

The tests start `highwater` and the connector some thousand times, and most of a short run is
Python's imports. `highwater` still starts its connector in the usual way.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "highwater.cli",
        "connector.main",
        "runner.collector",
        "psycopg",
        "concurrent.futures.thread",
        "connector.live.fetcher",
        "connector.live.web_streams",
    ]
)


def run(module, arguments=(), *, input=b"", variables=None, timeout=120):
    """Like `subprocess.run` of `python -m module` on three pipes, with more `variables` set."""
    (stdin, feed), (out, stdout), (err, stderr) = (_PROCESSES.Pipe(duplex=False) for _ in range(3))
    environment = os.environ | (variables or {})
    its_ends = [stdin, stdout, stderr]
    process = _PROCESSES.Process(target=_main, args=(module, arguments, environment, its_ends))
    process.start()
    for end in its_ends:
        end.close()
    with ThreadPoolExecutor(3) as threads:
        threads.submit(_write, feed, input)
        printed = threads.map(_read, [out, err])
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired([module, *arguments], timeout)
        return subprocess.CompletedProcess([module, *arguments], process.exitcode, *printed)


def _write(end, data):
    with end, suppress(BrokenPipeError), open(end.fileno(), "wb", closefd=False) as pipe:
        pipe.write(data)


def _read(end):
    with end, open(end.fileno(), "rb", closefd=False) as pipe:
        return pipe.read()


def _main(module, arguments, environment, ends):
    gc.freeze()  # or a collection would copy every page that the fork shares
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for descriptor, end in enumerate(ends):
        os.dup2(end.fileno(), descriptor)
        end.close()
    sys.argv = [module, *arguments]
    # The inherited streams remember what their descriptors were before.
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(descriptor, mode, closefd=False) for descriptor, mode in enumerate("rww")
    )
    runpy.run_module(module, run_name="__main__")
