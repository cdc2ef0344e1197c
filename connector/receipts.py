"""Receipts: the cursor's account of what the store already holds.

A receipt says that the store holds one *slice* of a channel (or of an entity stream) as the
archives stood at some *marks*, and carries a digest of that slice. Slices and marks are the
same for most channels, so a receipt refers to them by the id of a shared *basis*.
"""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from connector.timestamps import END

Number = Annotated[int, Meta(ge=0, le=END)]
WHOLE = ""
MAX_RECEIPTS = 8

encode = msgspec.json.Encoder().encode


class Slice(Struct, frozen=True, omit_defaults=True):
    """The part of the data that a run sends."""

    # Each stream's shape: WHOLE, or a tag for the fields and keys that it was cut down to.
    shapes: dict[str, str]
    since: Number = 0
    until: Number = END
    # Only what the scoped archives with this digest hold.
    within: str | None = None

    def serves(self, stream: str, shape: str) -> bool:
        return self.shapes.get(stream) in (WHOLE, shape)

    def has_all(self, stream: str) -> bool:
        return self.includes(Slice({stream: WHOLE}))

    def includes(self, other: "Slice") -> bool:
        return (
            self.since <= other.since
            and other.until <= self.until
            and self.within in (None, other.within)
            and all(self.serves(stream, shape) for stream, shape in other.shapes.items())
        )


class Mark(Struct, frozen=True, array_like=True):
    """The highest chunk read, and a seal that breaks if anything up to it is removed or swapped."""

    chunk: int
    seal: str


Marks = dict[str, Mark]


class Basis(Struct, frozen=True, omit_defaults=True):
    slice: Slice
    # None never holds: the slice is in doubt and is sent again.
    marks: Marks | None
    # The time of the newest fetch up to the marks.
    fetched: Number = 0


class Receipt(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    basis: str
    count: Number = 0
    # None if the slice was never read, so that it cannot be recognised in another archive.
    digest: Number | None = None
    newest: Number = 0
    unreadable: Number = 0
    # Messages up to this time were not sent: an older cursor vouched for them.
    trusted: Number = 0


Receipts = tuple[Receipt, ...]


def tag(value: object) -> str:
    """A short, stable name for a value."""
    return xxh3_64_hexdigest(msgspec.json.encode(value, order="deterministic"))[:12]


def register(bases: dict[str, Basis], basis: Basis) -> str:
    name = tag(basis)
    bases[name] = basis
    return name


def digest(lines: Iterable[bytes]) -> int:
    """A sum, so that order does not matter and a record can be taken out again."""
    return sum(map(xxh3_64_intdigest, lines)) & END
