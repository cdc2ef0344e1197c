"""The child process, as its parent sees it."""

import os
import selectors

from msgspec import msgpack

from highwater import processes
from highwater.files.reading import limits, messages
from protocol.errors import Error

_REPLY: msgpack.Decoder[messages.Reply] = msgpack.Decoder(messages.Reply)
_NOT_STARTED = "The process that reads files could not be started"


class Ended(Exception):
    """The child has gone, or has sent something that is not a reply."""


class Process:
    def __init__(self) -> None:
        try:
            self._child = processes.start("highwater.files.reading.child", str(os.getpid()))
        except OSError as error:
            raise Error(f"{_NOT_STARTED}: {error.strerror}.") from error
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._child.replies, selectors.EVENT_READ)

    def wait_until_ready(self) -> None:
        try:
            self.receive()
        except (Ended, TimeoutError) as error:
            raise Error(f"{_NOT_STARTED}.") from error

    def send(self, request: messages.ReadRequest) -> None:
        try:
            messages.send(self._child.requests, request)
        except BrokenPipeError as error:
            raise Ended from error

    def receive(self) -> messages.Reply:
        try:
            return _REPLY.decode(messages.receive(self._read))
        except (EOFError, ValueError, RecursionError) as error:
            raise Ended from error

    def stop(self) -> int:
        """Gives its exit status, which is negative for a signal."""
        self._selector.close()
        return self._child.stop()

    def _read(self, count: int) -> bytes:
        if not self._selector.select(limits.SECONDS_OF_SILENCE):
            raise TimeoutError
        return os.read(self._child.replies.fileno(), count)
