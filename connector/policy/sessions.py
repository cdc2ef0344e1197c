"""What one session, one use of slackdump, set out to fetch, as far as its SESSION row says.

The row has the command line, which leaves out two things: the contents of a list file, and all
that was chosen in the wizard. There, the session's chunks have to tell (see `Trace`).
"""

from datetime import datetime
from typing import Literal

from protocol import times
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.records import ChannelRecord
from slackmodel.timestamps import END

# The list file in which live collection excludes refused channels. A session that names it also
# makes up for an interrupted listing, because live collection had listed the workspace first.
REFUSED_LIST = "highwater-refused.txt"
# Live collection's temporary folder begins with this, which marks its command lines.
OWN_FOLDER = "/highwater-"

# What a session's chunks show of a channel: that it began to fetch it, or only listed it.
Trace = Literal["begun", "listed", "none"]

_FLAGS_WITH_VALUE = {
    *("o", "cache-dir", "workspace", "api-config", "machine-id", "log", "trace"),
    *("time-from", "time-to", "chan-types", "lookback"),
    *("skip-stale-threads", "skip-stale-channels"),
}
_FALSE = {"0", "f", "false"}
_ENTITY = lazy_pattern(
    r"(?P<exclude>\^)?(?:https://[^/]+/archives/)?(?P<id>[CDG][A-Z0-9]+)/?"
    r"(?P<thread>[:p][^,]+)?(?:,(?P<since>[^,]*)(?:,(?P<until>.*))?)?"
)
# Go prints `2026-01-02 03:04:05.123456789 +0100 CET m=+0.01`; SQLite leaves the zone out.
_TIME = lazy_pattern(r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?(?:\.\d+)?) ?([+-]\d\d:?\d\d)?")


class Session:
    def __init__(
        self,
        number: int,
        mode: str,
        args: bytes | None,
        since: object,
        until: object,
        finished: object,
    ) -> None:
        command, *words = (args or b"").decode(errors="replace").split("|")
        self.number = number
        self.by_wizard = command not in ("archive", "resume")
        self.mode = mode if self.by_wizard else command
        self.finished = bool(finished)
        self.since, self.until = _time(since) or 0, _time(until) or END
        self.flags: dict[str, str] = {}
        self.named: dict[str, tuple[int, int]] = {}
        self.excluded: set[str] = set()
        self.has_list_file = self._has_refused_list = False
        self._names_something = False
        if not self.by_wizard:
            self._parse(words)

    @property
    def fetches(self) -> bool:
        """Whether it fetched history from Slack, as opposed to copying or searching it."""
        return self.mode in ("archive", "resume")

    @property
    def dated(self) -> bool:
        """Whether its chunks' times say when Slack was asked."""
        return self.mode not in ("convert", "merge")

    @property
    def hides_choices(self) -> bool:
        return self.by_wizard or self.has_list_file

    @property
    def may_hide_bounds(self) -> bool:
        """A list file and the wizard's list of ids can give each channel time bounds of its own.

        slackdump always records an upper bound. A session with no command line and no bound was
        not made by the wizard, but by some other program.
        """
        is_wizard_archive = self.by_wizard and self.mode == "archive" and self.until != END
        return self.has_list_file or is_wizard_archive

    @property
    def made_up_for_listing(self) -> bool:
        return self._has_refused_list and self.finished

    @property
    def asked_for_workspace(self) -> bool:
        """Whether its command line told it to list the workspace and fetch what it found."""
        if self.mode == "resume":
            return _is_on(self.flags, "refresh")
        return self.mode == "archive" and not (self.hides_choices or self._names_something)

    def leaves_out(self, channel: str, info: ChannelRecord | None, trace: Trace) -> bool:
        """Whether it was not meant to fetch a channel that is new to the archive."""
        if channel in self.excluded or channel in self.named or trace == "begun":
            return channel in self.excluded
        # A list file that lets slackdump list the workspace holds nothing but exclusions.
        if trace == "listed" and self.has_list_file and self.finished:
            return True
        kind = info.kind if info else "im" if channel.startswith("D") else None
        types = self.flags.get("chan-types")
        if kind and types and kind not in types.split(","):
            return True
        member_only = _is_on(self.flags, "member-only") or (self.by_wizard and trace == "listed")
        return bool(member_only and info and kind == "public_channel" and not info.is_member)

    def _parse(self, words: list[str]) -> None:
        rest = iter(words)
        awaits_folder = self.mode == "resume"
        for word in filter(None, rest):
            if word.startswith("-"):
                name, equals, value = word.lstrip("-").partition("=")
                takes_next = not equals and name in _FLAGS_WITH_VALUE
                self.flags[name] = next(rest, "") if takes_next else value
            elif awaits_folder:
                awaits_folder = False
            elif word.startswith("@"):
                self.has_list_file |= word != f"@{REFUSED_LIST}"
                self._has_refused_list |= word == f"@{REFUSED_LIST}"
            else:
                self._names_something |= not word.startswith("^")
                self._parse_entity(word)

    def _parse_entity(self, word: str) -> None:
        entity = _ENTITY.fullmatch(word)
        if not entity or entity["thread"]:
            return
        if entity["exclude"]:
            self.excluded.add(entity["id"])
        else:
            since, until = _time(entity["since"]), _time(entity["until"])
            self.named[entity["id"]] = (since or self.since, until or self.until)


def _is_on(flags: dict[str, str], name: str) -> bool:
    return flags.get(name, "false").lower() not in _FALSE


def _time(value: object) -> int | None:
    """Microseconds; None for no time, which Go can write as the year 1."""
    match = _TIME.match(str(value))
    try:
        moment: datetime | None = times.parse(match[1] + (match[2] or "")) if match else None
    except ValueError:
        return None
    return min(timestamps.of(moment), END) if moment and moment.year > 1970 else None
