"""The cursors that lead from one page of an answer to the next."""

import base64
from typing import TypeVar

import msgspec

from highwater.errors import InvalidRequest

T = TypeVar("T")


def cursor_of(position: object) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(position)).decode().rstrip("=")


def position_in(cursor: str, shape: type[T]) -> T:
    try:
        packed = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
        return msgspec.msgpack.decode(packed, type=shape)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise not_a_cursor() from None


def not_a_cursor() -> InvalidRequest:
    return InvalidRequest("cursor must be the next_cursor of an earlier page of the same request.")
