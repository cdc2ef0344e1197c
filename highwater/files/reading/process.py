"""The child process, as its parent sees it."""

import os
import selectors
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from highwater.files.reading import limits, messages
from protocol.errors import Error

# All that the child gets of the environment. Python may need these to start.
_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
_REPLY: msgpack.Decoder[messages.Reply] = msgpack.Decoder(messages.Reply)
_NOT_STARTED = "The process that reads files could not be started"


class Ended(Exception):
    """The child has gone, or has sent something that is not a reply."""


class Process:
    def __init__(self) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(it).absolute()) for it in sys.path)
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "highwater.files.reading.child", str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # A library's warnings may quote the file.
                stderr=subprocess.DEVNULL,
                env=environment,
            )
        except OSError as error:
            raise Error(f"{_NOT_STARTED}: {error.strerror}.") from error
        assert self._child.stdin
        assert self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._replies, selectors.EVENT_READ)

    def wait_until_ready(self) -> None:
        try:
            self.receive()
        except (Ended, TimeoutError) as error:
            raise Error(f"{_NOT_STARTED}.") from error

    def send(self, request: messages.ReadRequest) -> None:
        try:
            messages.send(self._requests, request)
        except BrokenPipeError as error:
            raise Ended from error

    def receive(self) -> messages.Reply:
        try:
            return _REPLY.decode(messages.receive(self._read))
        except (EOFError, ValueError, RecursionError) as error:
            raise Ended from error

    def stop(self) -> int:
        """Gives its exit status, which is negative for a signal."""
        self._child.kill()
        self._selector.close()
        self._replies.close()
        with suppress(BrokenPipeError):
            self._requests.close()
        return self._child.wait()

    def _read(self, count: int) -> bytes:
        if not self._selector.select(limits.SECONDS_OF_SILENCE):
            raise TimeoutError
        return os.read(self._replies.fileno(), count)
