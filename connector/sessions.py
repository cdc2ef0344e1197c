"""What one slackdump invocation set out to fetch, read from its SESSION row."""

import re
from datetime import datetime

from connector import payloads, timestamps
from connector.timestamps import END
from protocol import times

_FLAGS_WITH_VALUE = {
    *("o", "cache-dir", "workspace", "api-config", "machine-id", "log", "trace"),
    *("time-from", "time-to", "chan-types", "lookback"),
    *("skip-stale-threads", "skip-stale-channels"),
}
_FALSE = {"0", "f", "false"}
_ENTITY = re.compile(
    r"(?P<exclude>\^)?(?:https://[^/]+/archives/)?(?P<id>[CDG][A-Z0-9]+)/?"
    r"(?P<thread>[:p][^,]+)?(?:,(?P<since>[^,]*)(?:,(?P<until>.*))?)?"
)
# Go prints `2026-01-02 03:04:05.123456789 +0100 CET m=+0.01`; SQLite leaves the zone out.
_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?(?:\.\d+)?) ?([+-]\d\d:?\d\d)?")


class Session:
    def __init__(
        self, mode: str, args: bytes | None, since: object, until: object, finished: object
    ) -> None:
        words = (args or b"").decode(errors="replace").split("|")
        self.mode = words[0] if words[0] in ("archive", "resume") else mode
        self.finished = bool(finished)
        self.since, self.until = _time(since) or 0, _time(until) or END
        self.flags: dict[str, str] = {}
        self.named: dict[str, tuple[int, int]] = {}
        self.excluded: set[str] = set()
        self._selective = False
        if self.fetches:
            self._parse(words[1:] if words[0] == self.mode else words)

    @property
    def fetches(self) -> bool:
        """Whether it fetched history from Slack, as opposed to copying or searching it."""
        return self.mode in ("archive", "resume")

    @property
    def dated(self) -> bool:
        """Whether its chunks' times say when Slack was asked."""
        return self.mode not in ("convert", "merge")

    @property
    def sweeps(self) -> bool:
        """Whether it set out for the whole workspace. Ids given to `resume` only add to that."""
        if self.mode == "resume":
            return "skip-stale-channels" not in self.flags
        return self.mode == "archive" and not self._selective

    def expects(self, channel: str, info: payloads.Channel | None) -> bool:
        """Whether a channel that it listed should have been fetched."""
        everything = self.mode == "resume" or not self._selective
        return not self.leaves_out(channel, info) and (everything or channel in self.named)

    def leaves_out(self, channel: str, info: payloads.Channel | None) -> bool:
        if channel in self.excluded or channel in self.named:
            return channel in self.excluded
        kind = info.kind if info else "im" if channel.startswith("D") else None
        types = self.flags.get("chan-types")
        if kind and types and kind not in types.split(","):
            return True
        member_only = self.flags.get("member-only", "false").lower() not in _FALSE
        return bool(member_only and info and kind == "public_channel" and not info.is_member)

    def _parse(self, words: list[str]) -> None:
        rest = iter(words)
        awaits_folder = self.mode == "resume"
        for word in rest:
            if word.startswith("-"):
                name, equals, value = word.lstrip("-").partition("=")
                takes_next = not equals and name in _FLAGS_WITH_VALUE
                self.flags[name] = next(rest, "") if takes_next else value
            elif awaits_folder:
                awaits_folder = False
            elif word.startswith("@"):
                self._selective = True
            elif entity := _ENTITY.fullmatch(word):
                self._selective |= not entity["exclude"]
                if entity["thread"]:
                    continue
                if entity["exclude"]:
                    self.excluded.add(entity["id"])
                else:
                    since, until = _time(entity["since"]), _time(entity["until"])
                    self.named[entity["id"]] = (since or self.since, until or self.until)


def _time(value: object) -> int | None:
    """Microseconds; None for no time, which Go writes as the year 1."""
    match = _TIME.match(str(value))
    try:
        moment: datetime | None = times.parse(match[1] + (match[2] or "")) if match else None
    except ValueError:
        return None
    return min(timestamps.of(moment), END) if moment and moment.year > 1970 else None
