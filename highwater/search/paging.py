"""The cursors that lead from one page of an answer to the next."""

import base64
from collections.abc import Sequence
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


def page(ordered: Sequence[str], limit: int, cursor: str | None) -> tuple[list[str], str | None]:
    """Some of a sorted list, and the cursor for the rest."""
    after = None if cursor is None else position_in(cursor, str)
    rest = [value for value in ordered if after is None or value > after]
    return rest[:limit], cursor_of(rest[limit - 1]) if rest[limit:] else None


def not_a_cursor() -> InvalidRequest:
    return InvalidRequest("cursor must be the next_cursor of an earlier page of the same request.")
