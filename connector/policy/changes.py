"""What can be sent: a record's data, or its deletion."""

from msgspec import Struct

from slackmodel.records import Data


class Deletion(Struct, gc=False):
    record: Data

    @property
    def stream(self) -> str:
        return self.record.stream

    @property
    def item_key(self) -> str:
        return self.record.item_key


Change = Data | Deletion
