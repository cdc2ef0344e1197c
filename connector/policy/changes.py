"""What can be sent: a record's data, or its deletion."""

from typing import ClassVar

from msgspec import Struct


class Data(Struct, gc=False):
    """The base of every stream's records."""

    stream: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ("id",)
    # Whether the record's absence from a complete newer copy means that it was removed.
    removable: ClassVar[bool] = False

    id: str

    def last_event(self) -> int:
        """The time of the latest change that the record itself shows; zero if it shows none."""
        return 0


class Deletion(Struct, gc=False):
    record: Data

    @property
    def stream(self) -> str:
        return self.record.stream


Change = Data | Deletion
