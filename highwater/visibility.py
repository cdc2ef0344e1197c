"""Which channels a server may show."""

from msgspec import Struct


class Visibility(Struct, frozen=True):
    """A channel is shown if it is public and `public` is set, or if its id is among `channels`."""

    public: bool = False
    channels: frozenset[str] = frozenset()
