"""What making an answer has brought to light, for its coverage."""

from msgspec import Struct

from connector.interface import Gap


class Doubts(Struct):
    gaps: list[Gap] = []
    # The streams that lacked the name behind a mention. Their gaps are then the answer's too.
    streams: set[str] = set()
