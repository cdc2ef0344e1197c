"""Receipts: the cursor's account of what the store already holds.

A receipt says that the store holds one *slice* of a channel as the archives stood at some
*marks*, and carries a digest of that slice. The slice and the marks together are its *basis*.
Streams that are not kept by channel have receipts for the whole stream.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from slackmodel.timestamps import END

Number = Annotated[int, Meta(ge=0, le=END)]
WHOLE = ""
MAX_RECEIPTS = 8

_encode = msgspec.json.Encoder().encode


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
        is_unbounded = not self.since and self.until == END and self.within is None
        return is_unbounded and self.shapes.get(stream) == WHOLE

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


# By archive name. An archive that has no mark was not read at all.
Marks = Mapping[str, Mark]


class BasisFields(Struct, frozen=True, omit_defaults=True):
    slice: Slice
    # None means that the slice has to be sent again.
    marks: dict[str, Mark] | None
    # The time of the newest fetch up to the marks.
    fetched: Number = 0


class Basis:
    """Most channels share one, so the cursor stores each basis once and refers to it by `id`.

    It is a plain class because msgspec would write a struct out in every receipt.
    """

    def __init__(self, part: Slice, marks: dict[str, Mark] | None, fetched: int = 0) -> None:
        self.slice, self.marks, self.fetched = part, marks, fetched
        self.fields = BasisFields(part, marks, fetched)
        self.id = tag(self.fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def with_slice(self, part: Slice) -> "Basis":
        return Basis(part, self.marks, self.fetched)


class Receipt(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    basis: Basis
    count: Number = 0
    # None if the slice was never read, so that it cannot be recognised in another archive.
    digest: Number | None = None
    newest: Number = 0
    unreadable: Number = 0
    # Messages up to this time were not sent: an older cursor vouched for them.
    trusted: Number = 0


# Newest first. For any record, the first receipt that covers it is the truth.
Receipts = tuple[Receipt, ...]


def tag(value: object) -> str:
    """A short, stable name for a value."""
    return xxh3_64_hexdigest(msgspec.json.encode(value, order="deterministic"))[:12]


def digest(records: Iterable[Struct]) -> int:
    """A sum, so that order does not matter and a record can be taken out again."""
    return sum(map(xxh3_64_intdigest, map(_encode, records))) & END
