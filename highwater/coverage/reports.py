"""Coverage as answers carry it. These structs are also the JSON of the commands and routes."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from highwater.causes import Verdict
from highwater.gaps import Gap
from highwater.wording import count, label, subject

_NAMED = 3
PARTLY_LISTED = (
    "slackdump was interrupted before it had listed the workspace, so whole channels may be "
    "absent; run `slackdump archive` again"
)


class ChannelVerdict(Struct):
    channel_id: str
    name: str | None
    verdict: Verdict
    as_of: str | None
    # Worst first.
    gaps: list[Gap]
    # That of the first gap.
    fix: str | None
    # The span that the verdict is about. An end that is None is open.
    since: str | None
    until: str | None

    @property
    def label(self) -> str:
        return label(self.channel_id, self.name)

    @property
    def subject(self) -> str:
        return subject(self.channel_id, self.name)


class ChannelReport(ChannelVerdict):
    messages: int
    first_ts: str | None
    last_ts: str | None


class CoverageReport(Struct):
    verdict: Verdict
    # Worst first.
    channels: list[ChannelReport]
    warnings: list[str]
    since: str | None
    until: str | None
    # The gaps that belong to no channel.
    gaps: list[Gap]
    # How many channels the owner keeps from this server.
    withheld: int = 0


class CoverageSummary(Struct):
    """What goes with an answer. `channels` lists those that are not complete."""

    verdict: Verdict
    message: str
    as_of: str | None
    channel_count: int
    channels: list[ChannelVerdict]
    warnings: list[str]
    since: str | None
    until: str | None
    # The gaps that belong to no channel.
    gaps: list[Gap]
    withheld: int = 0


class OpenGaps(Struct):
    """The channels that every run names until they are mended."""

    channels: list[ChannelVerdict]
    warnings: list[str]
    # The gaps that belong to no channel.
    gaps: list[Gap]


def every_gap(coverage: CoverageSummary | OpenGaps) -> list[Gap]:
    return [*coverage.gaps, *(gap for channel in coverage.channels for gap in channel.gaps)]


def in_few_lines(channels: Sequence[ChannelVerdict]) -> list[tuple[str, Gap, int]]:
    """Each channel's worst gap in words, and how many more it has. Where many channels share
    those words, one line counts them."""
    alike = defaultdict(list)
    for channel in channels:
        gap, *others = channel.gaps
        more = f", and has {count(len(others), 'more gap')}" if others else ""
        alike[gap.message.removeprefix(channel.subject) + more, gap.fix].append(channel)
    lines = []
    for (words, _), group in alike.items():
        if len(group) <= _NAMED + 1:
            lines += [(channel.subject + words, channel.gaps[0], 1) for channel in group]
        else:
            named = ", ".join(channel.subject for channel in group[:_NAMED])
            text = f"each of {named} and {len(group) - _NAMED:,} more{words}"
            lines.append((text, group[0].gaps[0], len(group)))
    return lines
