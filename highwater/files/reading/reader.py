"""Reads files one after another, in one child process."""

import os
import signal
from pathlib import Path
from typing import Self

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.messages import Fault, Finished, Piece, ReadRequest
from highwater.files.reading.process import Ended, Process
from protocol.errors import Error


class FileReader:
    """For one thread at a time. The child starts at the first `read`."""

    def __init__(self) -> None:
        self._process: Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def read(self, path: Path, name: str, mimetype: str) -> Reading:
        """Raises `Error` for a fault of the machine, and never for anything in the file."""
        request = ReadRequest(
            os.fsencode(path.absolute()), _hint(name), _hint(mimetype), limits.SECONDS
        )
        try:
            reading = self._attempt(request)
            # An earlier file or a signal may be the cause, so a new child has to fail too.
            if self._process is None and reading.reason != reasons.TOO_SLOW:
                reading = self._attempt(request)
        except BaseException:
            # Its next reply could be about this file.
            self._stop()
            raise
        return reading

    def _attempt(self, request: ReadRequest) -> Reading:
        """Stops the child if it did not get through the file."""
        if self._process is None:
            self._process = Process()
            self._process.wait_until_ready()
        pieces: list[Reading] = []
        try:
            self._process.send(request)
            while isinstance(reply := self._process.receive(), Piece):
                pieces.append(reply.reading)
        except TimeoutError:
            self._stop()
            return _whole(pieces, reasons.TOO_SLOW)
        except Ended:
            is_out_of_time = self._stop() == -signal.SIGPROF
            return _whole(pieces, reasons.TOO_SLOW if is_out_of_time else reasons.CRASHED)
        if isinstance(reply, Fault):
            raise Error(reply.text)
        if reply != Finished():
            self._stop()
            return _whole(pieces, reasons.TOO_LARGE)
        return _whole(pieces)

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        return process.stop() if process else None


def _hint(text: str) -> str:
    """Short and valid, whatever Slack says. The end of a name tells its kind."""
    return text[-255:].encode(errors="replace").decode()


def _whole(pieces: list[Reading], failure: str | None = None) -> Reading:
    whole = Reading("\n".join(piece.text for piece in pieces if piece.text), failure)
    for piece in pieces:
        whole.reason = whole.reason or piece.reason
        whole.image_type = whole.image_type or piece.image_type
        whole.thumbnail = whole.thumbnail or piece.thumbnail
        if piece.document is not None:
            whole.document = piece.document
    return whole
