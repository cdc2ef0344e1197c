"""Coverage as answers carry it. These structs are also the JSON of the commands and routes."""

from msgspec import Struct

from connector.interface import Cause
from highwater.coverage.remedies import Remedy
from highwater.coverage.verdicts import Verdict
from highwater.wording import label


class Gap(Struct):
    """A stretch of a channel that cannot be vouched for. An end that is None is open."""

    id: str
    stream: str
    channel_id: str
    cause: Cause
    # The coarser name that a run gives the cause.
    reason: str
    message: str
    since: str | None
    until: str | None
    remedy: Remedy


class ChannelVerdict(Struct):
    channel_id: str
    name: str | None
    verdict: Verdict
    as_of: str | None
    # Worst first.
    gaps: list[Gap]
    # The first gap's remedy as a shell command.
    fix: str | None

    @property
    def label(self) -> str:
        return label(self.channel_id, self.name)


class ChannelReport(ChannelVerdict):
    messages: int
    first_ts: str | None
    last_ts: str | None


class CoverageReport(Struct):
    verdict: Verdict
    # Worst first.
    channels: list[ChannelReport]
    warnings: list[str]


class CoverageSummary(Struct):
    """What goes with an answer. `channels` lists those that are not complete."""

    verdict: Verdict
    message: str
    as_of: str | None
    channel_count: int
    channels: list[ChannelVerdict]
    warnings: list[str]


class OpenGaps(Struct):
    """The channels that every run names until they are mended."""

    channels: list[ChannelVerdict]
    warnings: list[str]
