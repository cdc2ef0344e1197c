"""Runs a program in a process of its own, forked from one that has already imported it.

The tests start `highwater` and the connector some thousand times, and most of a short run is
Python's imports. A forked program has real pipes, a real exit status and its own process group.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import anyio

from highwater import Highwater

_PRELOADED = (
    *("highwater.cli", "highwater.collect.runs", "highwater.collect.imports"),
    *("connector.main", "connector.live.fetcher", "connector.live.web_streams"),
    *("anyio._backends._asyncio", "psycopg", "rich.console", "rich.table", "rich.progress"),
)


class Process:
    """`python -m module …` on three pipes. Our ends of them are file descriptors."""

    def __init__(self, command, environment):
        (stdin, self.feed), (self.out, stdout), (self.err, stderr) = (os.pipe() for _ in range(3))
        words = list(map(str, command[command.index("-m") + 1 :]))
        self.keeper, self._status = socket.socket(socket.AF_UNIX), None
        self.keeper.connect(_server())
        socket.send_fds(self.keeper, [b"."], [stdin, stdout, stderr])
        self.keeper.sendall(
            json.dumps([words, dict(environment), str(Path.cwd())]).encode() + b"\n"
        )
        for end in (stdin, stdout, stderr):
            os.close(end)
        self.pid = self._number()

    def poll(self, timeout=0):
        if self._status is None and select.select([self.keeper], [], [], timeout)[0]:
            self._status = self._number()
        return self._status

    def _number(self):
        return int(self.keeper.recv(8, socket.MSG_WAITALL))


def run(module, arguments=(), *, input=b"", variables=None, timeout=120):
    """Like `subprocess.run` of `python -m module`, with more `variables` set."""
    command = ["-m", module, *arguments]
    process = Process(command, os.environ | (variables or {}))
    with process.keeper, ThreadPoolExecutor(3) as threads:
        threads.submit(_write, process.feed, input)
        printed = threads.map(_read, [process.out, process.err])
        if process.poll(timeout) is None:
            os.killpg(process.pid, signal.SIGKILL)
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, process.poll(), *printed)


async def launch(command, environment):
    """A `launcher` for `Highwater`."""
    return _AsyncProcess(command, environment)


def launch_by_default():
    """For the commands, and for the tests that make a `Highwater` without naming a launcher."""
    Highwater.__init__.__kwdefaults__["launcher"] = launch


def _write(end, data):
    with suppress(BrokenPipeError), os.fdopen(end, "wb") as pipe:
        pipe.write(data)


def _read(end):
    with os.fdopen(end, "rb") as pipe:
        return pipe.read()


class _AsyncProcess(Process):
    """As much of anyio's `Process` as the runner uses."""

    def __init__(self, command, environment):
        super().__init__(command, environment)
        self.stdin, self.stdout, self.stderr = map(_AsyncPipe, (self.feed, self.out, self.err))

    returncode = property(Process.poll)

    async def wait(self):
        while self.poll() is None:
            await anyio.sleep(0.002)

    async def aclose(self):
        for pipe in (self.stdin, self.stdout, self.stderr):
            await pipe.aclose()
        self.keeper.close()


class _AsyncPipe:
    def __init__(self, end):
        os.set_blocking(end, False)
        self._end = end

    async def receive(self, size):
        await anyio.wait_readable(self._open_end())
        return os.read(self._end, size)

    async def send(self, data):
        while data:
            await anyio.wait_writable(self._open_end())
            data = data[os.write(self._end, data) :]

    async def aclose(self):
        if (end := self._end) is not None:
            self._end = None
            anyio.notify_closing(end)
            os.close(end)

    def _open_end(self):
        if self._end is None:
            raise anyio.ClosedResourceError
        return self._end


@cache
def _server():
    """The address of the process that forks. It ends when this one does."""
    if sys.argv[0] in ("highwater", "connector"):
        return _serve.address
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    with socket.create_server(f"{folder.name}/forks", family=socket.AF_UNIX) as listener:
        code = f"from tests import forked; forked._serve({listener.fileno()})"
        _server.process = subprocess.Popen(
            [sys.executable, "-c", code],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            cwd=Path(__file__).parents[1],
        )
        return listener.getsockname()


def _serve(descriptor):
    listener = socket.socket(fileno=descriptor)
    _serve.address = listener.getsockname()
    for module in _PRELOADED:
        importlib.import_module(module)
    launch_by_default()
    gc.freeze()  # or a collection would copy every page that the fork shares
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as caller:
            if not os.fork():
                listener.close()
                _keep(caller)


def _keep(caller):
    """Starts the program, and tells the caller its pid and then its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ends = socket.recv_fds(caller, 1, 3)[1]
    with caller.makefile("rb") as request:
        words, environment, folder = json.loads(request.readline())
    if not (pid := os.fork()):
        caller.close()
        _become(words, environment, folder, ends)
    with suppress(OSError):
        os.setpgid(pid, pid)
    for end in ends:
        os.close(end)
    with suppress(OSError):
        caller.sendall(b"%8d" % pid)
        caller.sendall(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _become(words, environment, folder, ends):
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for descriptor, end in enumerate(ends):
        os.dup2(end, descriptor)
        os.close(end)
    # The inherited streams remember what their descriptors were before.
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(descriptor, mode, closefd=False) for descriptor, mode in enumerate("rww")
    )
    sys.argv, status = words, 0
    try:
        runpy.run_module(words[0], run_name="__main__")
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)
