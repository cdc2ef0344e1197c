"""The inputs that history comes in."""

from typing import Literal

from msgspec import Struct

InputFormat = Literal["export", "dump", "chunks", "database"]


class Source(Struct, omit_defaults=True):
    """What one input held. `since` and `until` are its window."""

    path: str
    format: InputFormat
    messages: int
    since: str | None
    until: str | None
    # What the owner should know of it, such as a file that was not read.
    note: str | None = None
