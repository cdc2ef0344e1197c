"""The child process: it answers requests until its input ends."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import msgpack

from highwater.files.reading import Reading, confinement, kinds, limits, messages, reasons
from highwater.files.reading.found import Found, clean
from highwater.files.reading.messages import Fault, Finished, Piece, ReadRequest, Ready, Reply

# Other numbers come from files too: a damaged ZIP makes its reader seek to before its start.
_FAULTS_OF_THE_DISK = (errno.EIO, errno.ESTALE)


def main(parent: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    # What a library prints must not be taken for a reply.
    os.dup2(2, 1)
    confinement.confine(parent)
    messages.send(replies, Ready())
    while True:
        try:
            request = msgpack.decode(messages.receive(sys.stdin.buffer.read), type=ReadRequest)
        except EOFError:
            return
        # The signal's default action ends the process, even inside a library's native code.
        signal.setitimer(signal.ITIMER_PROF, request.seconds)
        for reply in _replies(request):
            try:
                messages.send(replies, reply)
            except messages.OversizeReply:
                messages.send(replies, Piece(Reading(reason=reasons.TOO_LARGE)))
        signal.setitimer(signal.ITIMER_PROF, 0)


def _replies(request: ReadRequest) -> Iterator[Reply]:
    path = Path(os.fsdecode(request.path))
    try:
        file = path.open("rb")
    except OSError as error:
        yield Fault(f"Cannot open {str(path)!r}: {error.strerror}.")
        return
    try:
        with file:
            yield from map(Piece, _limited(kinds.read(file, request.name, request.mimetype)))
    except ImportError as error:
        yield Fault(f"A library that reads files cannot be loaded: {error.name}.")
        return
    except MemoryError:
        yield Finished(is_out_of_memory=True)
        return
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _FAULTS_OF_THE_DISK:
            yield Fault(f"Cannot read {str(path)!r}: {error.strerror}.")
            return
        yield Piece(Reading(reason=reasons.DAMAGED))
    yield Finished()


def _limited(found: Found) -> Iterator[Reading]:
    """Up to the limit on the length of the text."""
    room = limits.CHARACTERS
    for piece in found:
        if isinstance(piece, Reading):
            yield piece
        elif piece.strip():
            yield Reading(clean(piece[: max(room, 0)]))
            if len(piece) > room:
                yield Reading(reason=reasons.TOO_LONG)
                return
            room -= len(piece) + len("\n")


if __name__ == "__main__":
    main(int(sys.argv[1]))
