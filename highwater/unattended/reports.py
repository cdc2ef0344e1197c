"""What compacting reports. It stands apart so that answers need not import what does it."""

from msgspec import Struct

from connector.interface import Compacted

# The note that says why `watch` could not compact, until compacting succeeds.
COMPACTING_FAILURE = "compacting_failure"


class Compaction(Struct):
    bytes_before: int
    bytes_after: int
    archives: list[Compacted]
    # How many messages the audit compared, and how many gaps are open before and after.
    audited: int
    gaps: int
