"""Everything that the connector reads from the runtime goes through here."""

import os
from io import BufferedIOBase, UnsupportedOperation

from connector.errors import ConnectorError
from protocol import lines
from protocol.errors import ProtocolError
from protocol.messages import Start, WireMessage


class Input:
    def __init__(self, pipe: BufferedIOBase) -> None:
        self._pipe, self._unread = pipe, lines.LineBuffer()

    def message(self) -> WireMessage | None:
        """Waits for the next one. None if the input ends first."""
        return lines.read_message(self._pipe)

    def refuse_second_start(self) -> None:
        """Call it only when no answer is awaited. It never waits, as the pipe may stay open."""
        try:
            arrived = [*self._unread.feed(self._arrived()), bytes(self._unread.pending)]
        except ProtocolError as error:
            raise ConnectorError("invalid_start", f"Invalid input: {error.detail}.") from None
        if any(map(_is_start, arrived)):
            message = "A second START came during the run. Start a new process for each run."
            raise ConnectorError("second_start", message, "not_retriable")

    def _arrived(self) -> bytes:
        try:
            descriptor = self._pipe.fileno()
        except UnsupportedOperation:
            return self._pipe.read()
        os.set_blocking(descriptor, False)
        try:
            return self._pipe.read(lines.MAX_LINE_BYTES) or b""
        finally:
            os.set_blocking(descriptor, True)


def _is_start(line: bytes) -> bool:
    try:
        return isinstance(lines.decode(line), Start)
    except ProtocolError:
        return b'"START"' in line
