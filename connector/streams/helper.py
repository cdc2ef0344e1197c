"""A second process that delivers some channels of a large first pass, on another core.

The connector stays the only one that writes the output and the cursor: the helper hands it whole
lines, and a channel's result after its last line. If the helper fails in any way, the connector
reads those channels itself, and so meets any real error itself.
"""

import gc
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pickle import UnpicklingError
from typing import Any, Self

from connector.archive.opening import raise_file_limit
from connector.archive.sources import Sources
from connector.policy.channels import ChannelState, Delivery, PublicState
from connector.policy.receipts import Basis
from connector.streams.deliverer import Deliverer
from connector.streams.output import Output
from connector.streams.request import Request

# So that it has the next channel at hand while the connector is busy.
_CHANNELS_AHEAD = 2
# Behind a slow reader there is always more, and the connector has a channel of its own to finish.
_MESSAGES_A_TURN = 8
_BUFFER_BYTES = 4 << 20
Known = Callable[[str], tuple[ChannelState, PublicState]]
Delivered = Callable[[str, ChannelState, Delivery], None]


class Helper:
    """It takes channels from the end of `waiting`, and puts back those that it cannot finish."""

    def __init__(
        self, waiting: deque[str], output: Output, known: Known, delivered: Delivered
    ) -> None:
        self._waiting, self._output, self._known, self._delivered = (
            waiting,
            output,
            known,
            delivered,
        )
        self._taken: deque[str] = deque()
        self._process: subprocess.Popen[bytes] | None = None
        ours, self._theirs = socket.socketpair()
        self._theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._line = Connection(ours.detach())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def is_busy(self) -> bool:
        return bool(self._taken)

    def start(self, request: Request, sources: Sources, basis: Basis) -> None:
        quiet = subprocess.DEVNULL
        try:
            with self._theirs:
                command = [sys.executable, "-P", "-m", __name__]
                self._process = subprocess.Popen(
                    command, stdin=self._theirs.fileno(), stdout=quiet, stderr=quiet
                )
            job = (
                request.without_state(),
                request.manifest,
                request.team,
                sources.layout,
                sources.within,
            )
            self._line.send((*job, basis, self._output.now))
        except OSError:
            self._stop()

    def relay(self, wait: float = 0) -> None:
        """Write what it has ready, and give it more to do."""
        for turn in range(_MESSAGES_A_TURN):
            match self._receive(0 if turn else wait):
                case None:
                    return
                case ("lines", data, records):
                    self._output.write(data, records)
                case ("delivered", state, delivery):
                    self._delivered(self._taken.popleft(), state, delivery)

    def _receive(self, wait: float) -> tuple[Any, ...] | None:
        try:
            if self._line.closed or not self._line.poll(wait):
                return None
            message: tuple[Any, ...] = self._line.recv()
            while (
                self._waiting and len(self._taken) - (message[0] == "delivered") < _CHANNELS_AHEAD
            ):
                self._taken.append(channel := self._waiting.pop())
                self._line.send((channel, *self._known(channel)))
        except (OSError, EOFError, UnpicklingError):
            self._stop()
            return None
        return message

    def _stop(self) -> None:
        self._line.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._waiting.extend(self._taken)
        self._taken.clear()


class _Relayed(Output):
    def __init__(self, line: Connection) -> None:
        super().__init__(sys.stdout.buffer)
        self._line = line

    def write(self, data: bytes, records: int = 0) -> None:
        self._line.send(("lines", data, records))


def _help(line: Connection) -> None:
    start, manifest, team, layout, within, basis, now = line.recv()
    request, output = Request(start, manifest), _Relayed(line)
    request.messages.ledger.team, output.now = team, now
    request.shape_output(output)
    with Sources(layout, within) as sources:
        deliverer = Deliverer(request, sources, output, lambda: None)
        # Otherwise an archive was written since the connector began to read it.
        if deliverer.goal.basis == basis:
            line.send(("ready",))
            while True:
                line.send(("delivered", *deliverer.deliver(*line.recv())))


if __name__ == "__main__":
    raise_file_limit()
    gc.set_threshold(50_000)
    with suppress(EOFError):
        _help(Connection(sys.stdin.fileno()))
