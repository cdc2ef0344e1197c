"""Telling a lost day file from a quiet day. An export has no file for either."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from slackmodel import timestamps
from slackmodel.spans import Span, Spans, intersect
from slackmodel.timestamps import DAY, HOUR

SignKind = Literal["pin", "share", "topic", "purpose", "created", "thread", "file", "export"]
_IN_WORDS: dict[SignKind, str] = {
    "pin": "a pinned message is from",
    "share": "a message was shared from",
    "topic": "its topic was set on",
    "purpose": "its purpose was set on",
    "created": "it was created on",
    "thread": "a thread refers to a message of",
    "file": "another export has a damaged file for",
    "export": "another export has a message of",
}
# The signs whose message is a notice that Slack posts.
OF_NOTICES = ("created", "topic", "purpose")
_MANY_MESSAGES = 100
# When the clocks go back.
_LONGEST_DAY = 25 * HOUR


class Sign(NamedTuple):
    """Something which shows that a channel had a message at that time."""

    at: int
    kind: SignKind


class Zone(Struct, frozen=True):
    """An export's days begin from `east` to `west` later than in UTC. It names no time zone."""

    east: int
    west: int

    @property
    def likeliest(self) -> int:
        return 0 if self.east <= 0 <= self.west else (self.east + self.west) // 2 // HOUR * HOUR

    def day(self, time: int) -> int:
        return (time - self.likeliest) // DAY

    def around(self, time: int) -> Span:
        """All that the day file with this time can have held."""
        since = (time - self.west) // DAY * DAY + self.east
        until = (time - self.east) // DAY * DAY + DAY + self.west
        return Span(max(since, time - _LONGEST_DAY, 0), min(until, time + _LONGEST_DAY))

    def inside(self, days: Span) -> Span:
        """The time that whole days of UTC have, whichever the zone is."""
        return Span(days.since + max(self.west, 0), days.until + min(self.east, 0))


class Loss(NamedTuple):
    sign: Sign
    # The time that may be lost with the sign's message.
    spans: Spans
    why: str


def never_has_notices(messages: int, *, has_notices: bool, has_beginning: bool) -> bool:
    """Slack posts none in some channels, not even when they are made."""
    return has_beginning and messages >= _MANY_MESSAGES and not has_notices


def losses(
    signs: Iterable[Sign], days: Collection[int], zone: Zone, window: Spans, certain: Spans
) -> list[Loss]:
    """`days` are those on which the export has messages of the channel.

    A message that is absent from a day with others was deleted, and is no loss. A sign counts only
    in the `certain` part of the window: nearer its ends, the message may belong to the next export.
    """
    found = []
    for sign in sorted(signs):
        if zone.day(sign.at) not in days and intersect([Span(sign.at, sign.at + 1)], certain):
            spans = intersect([zone.around(sign.at)], window) if days else window
            lacking = "no file for that day" if days else "no folder for it"
            date = str(timestamps.iso(sign.at))[:10]
            why = f"{_IN_WORDS[sign.kind]} {date}, and the export has {lacking}"
            found.append(Loss(sign, spans, why))
    return found
