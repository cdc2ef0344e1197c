"""Noting, while an export is read, what can later show that it or another lacks something."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from connector.policy.evidence.dropped import Listing
from connector.policy.evidence.lost_days import OF_NOTICES, Sign, Zone
from slackmodel import payloads, permalinks, timestamps
from slackmodel.payloads import Unreadable
from slackmodel.spans import Span
from slackmodel.timestamps import DAY, END, HOUR, SECOND

# How much later and how much earlier than in UTC a day can begin.
WESTMOST, EASTMOST = 12 * HOUR, 14 * HOUR
_AT_CREATION = 60 * SECOND
_NOTICES = tuple(
    f"{kind}_{event}" for kind in ("channel", "group") for event in ("join", "topic", "purpose")
)


class Survey:
    def __init__(self) -> None:
        # The kinds of conversation of which the export lists every one.
        self.kinds: set[str] = set()
        self.listings: dict[str, Listing] = {}
        # When its first day file begins, even if that channel is passed over.
        self.first_day = END
        # How many messages each channel has, and which have Slack's notice of a join or a change.
        self.counts: Counter[str] = Counter()
        self.with_notices: set[str] = set()
        self._signs: dict[str, set[Sign]] = defaultdict(set)
        self._hours: dict[str, set[int]] = defaultdict(set)
        self._east, self._west = -EASTMOST, WESTMOST

    def channel(self, info: dict[str, Any], kind: str, pins: Sequence[str]) -> None:
        created, signs = _time(info.get("created")), self._signs[info["id"]]
        self.listings[info["id"]] = Listing(kind, created, info.get("is_archived") is True)
        signs.update(Sign(_time(pin), "pin") for pin in pins)
        if kind not in ("public_channel", "private_channel"):
            return
        signs.add(Sign(created, "created"))
        for part in ("topic", "purpose"):
            at = _time(info[part].get("last_set")) if isinstance(info.get(part), dict) else 0
            if at > created + _AT_CREATION:
                signs.add(Sign(at, part))

    def message(self, channel: str, subtype: object, data: bytes) -> None:
        if subtype in _NOTICES:
            self.with_notices.add(channel)
        if b'"from_url"' in data or b'"channel_id"' in data:
            with suppress(Unreadable):
                for its_channel, at in _shared_in(payloads.anything(data)):
                    self._signs[its_channel].add(Sign(at, "share"))

    def times(self, channel: str, times: Sequence[int], day: Span) -> None:
        """Of messages from the file that is named for `day`."""
        self._hours[channel].update(time // HOUR for time in times)
        self.counts[channel] += len(times)
        east, west = max(times) - day.until + 1, min(times) - day.since
        if day.until - day.since == DAY and east <= WESTMOST and west >= -EASTMOST:
            self._east, self._west = max(self._east, east), min(self._west, west)

    def damaged_file(self, channel: str, day: Span) -> None:
        if day.until - day.since == DAY:
            self._signs[channel].add(Sign(day.since + DAY // 2, "file"))

    @property
    def zone(self) -> Zone:
        """The bounds cross where the clocks change for the summer."""
        return Zone(*sorted([self._east, self._west]))

    def days(self, channel: str) -> list[int]:
        zone = self.zone
        return sorted({zone.day(hour * HOUR) for hour in self._hours.get(channel, ())})

    def signs(self, window: Span) -> Iterator[tuple[str, Sign]]:
        for channel, signs in self._signs.items():
            yield from ((channel, s) for s in signs if s.at and self._counts_as(channel, s, window))

    def _counts_as(self, channel: str, sign: Sign, window: Span) -> bool:
        """Every export repeats when a channel was made or changed. The one of that time counts."""
        if sign.kind == "created" and channel not in self.with_notices:
            return False
        return sign.kind not in OF_NOTICES or window.since <= sign.at < window.until


def _shared_in(message: Any) -> Iterator[tuple[str, int]]:
    attachments = message.get("attachments")
    for attachment in attachments if isinstance(attachments, list) else ():
        if not isinstance(attachment, dict):
            continue
        channel = attachment.get("channel_id")
        if target := permalinks.target(str(attachment.get("from_url"))):
            yield target.channel, target.sent
        elif isinstance(channel, str) and channel.isalnum():
            yield channel, _time(attachment.get("ts"))


def _time(value: object) -> int:
    """Zero if it is none. Old exports quote their numbers."""
    return timestamps.parse(str(value)) or 0
