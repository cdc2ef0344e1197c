"""What compacting reports. It stands apart so that answers need not import what does it."""

from msgspec import Struct

from connector.interface import Compacted


class Compaction(Struct):
    bytes_before: int
    bytes_after: int
    archives: list[Compacted]
    # How many messages the audit compared, and how many gaps are open before and after.
    audited: int
    gaps: int
