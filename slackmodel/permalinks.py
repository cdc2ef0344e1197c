"""The links that lead to a message in Slack."""

import re

from msgspec import Struct

from protocol.patterns import lazy_pattern
from slackmodel import timestamps

_CHANNEL, _TS = r"([CDG][A-Z0-9]{1,31})", r"(\d{1,10})\.?(\d{6})(?!\d)"
_ID = lazy_pattern(rf"{_CHANNEL}:{_TS}", re.IGNORECASE)
_PATH = lazy_pattern(rf"/(?:archives|thread)/{_CHANNEL}(?:/p|-){_TS}")
_PARENT = lazy_pattern(r"[?&;]thread_ts=(\d{1,10}\.\d{6})")
SITE = lazy_pattern(r"https://[a-z0-9.-]+\.slack(?:-gov)?\.com(?=/|$)")


class Target(Struct, frozen=True):
    channel: str
    sent: int
    # Zero unless a permalink names it.
    parent: int = 0

    @property
    def key(self) -> str:
        return f"{self.channel}:{timestamps.text(self.sent)}"


def target(url: str) -> Target | None:
    """None unless it is an address at Slack."""
    return named_by(url) if SITE.match(url) else None


def named_by(text: str) -> Target | None:
    """A message's id, or any text that has the path of a permalink."""
    match, parent = _ID.fullmatch(text) or _PATH.search(text), _PARENT.search(text)
    if not match or not (sent := timestamps.parse(f"{match[2]}.{match[3]}")):
        return None
    return Target(match[1].upper(), sent, timestamps.parse(parent and parent[1]) or 0)
