"""What the parent and the child say to each other: MessagePack, each message after its length."""

import struct
from collections.abc import Callable
from typing import IO

from msgspec import Struct, msgpack

from highwater.files.reading import Reading, limits

_LENGTH = struct.Struct("!I")


class ReadRequest(Struct):
    path: bytes
    name: str
    mimetype: str
    seconds: float


class Ready(Struct, tag=True):
    """The child has started."""


class Piece(Struct, tag=True):
    """Sent as soon as it is found, so that a crash loses only what comes after it."""

    reading: Reading


class Finished(Struct, tag=True):
    is_out_of_memory: bool = False


class Fault(Struct, tag=True):
    """Something that is wrong with the machine, and not with the file."""

    text: str


Reply = Ready | Piece | Finished | Fault


class OversizeReply(ValueError):
    pass


def send(pipe: IO[bytes], message: ReadRequest | Reply) -> None:
    data = msgpack.encode(message)
    if len(data) > limits.MESSAGE_BYTES:
        raise OversizeReply
    pipe.write(_LENGTH.pack(len(data)) + data)
    pipe.flush()


def receive(read: Callable[[int], bytes]) -> bytes:
    """The next message, still encoded. Raises EOFError if the other side has gone."""
    (length,) = _LENGTH.unpack(_exactly(read, _LENGTH.size))
    if length > limits.MESSAGE_BYTES:
        raise OversizeReply
    return _exactly(read, length)


def _exactly(read: Callable[[int], bytes], count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (more := read(count - len(data))):
            raise EOFError
        data += more
    return bytes(data)
