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

    @property
    def item_key(self) -> str:
        """The same for all the records that come from one message, or from one member list."""
        return self.id

    def last_edit(self) -> int:
        """When it was last edited, by its own account; zero if it shows no edit."""
        return 0

    def last_event(self) -> int:
        """The time of the latest change of any kind that the record itself shows."""
        return self.last_edit()

    def has_placeholder(self) -> bool:
        """Whether it has only the id of a file that Slack now hides."""
        return False

    def over(self, earlier: "Data") -> "Data":
        """What to keep when this replaces `earlier`: itself, with that one's real files."""
        return self

    def inheriting(self, earlier: "Data") -> "Data":
        """What to keep when an export's or a converted copy replaces `earlier`."""
        return self


class Deletion(Struct, gc=False):
    record: Data

    @property
    def stream(self) -> str:
        return self.record.stream

    @property
    def item_key(self) -> str:
        return self.record.item_key


Change = Data | Deletion
