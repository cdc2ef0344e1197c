"""The list of a connection's channels."""

from msgspec import Struct

from highwater.coverage.judge import Judge
from highwater.coverage.reports import CoverageSummary
from highwater.coverage.verdicts import Verdict
from highwater.dates import Period
from highwater.search import paging
from highwater.search.names import Kind, fold


class ChannelInfo(Struct):
    id: str
    name: str | None
    kind: Kind
    is_archived: bool
    topic: str | None
    purpose: str | None
    messages: int
    verdict: Verdict


class ChannelsAnswer(Struct):
    # By name.
    data: list[ChannelInfo]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


def channels(judge: Judge, containing: str, limit: int, cursor: str | None) -> ChannelsAnswer:
    names, everything = judge.names, judge.channels(None)
    coverage = judge.summary(everything, Period())
    verdicts = {channel.channel_id: channel.verdict for channel in coverage.channels}
    by_name = {f"{fold(names.label(channel))[:80]} {channel}": channel for channel in everything}
    wanted = sorted(name for name in by_name if fold(containing) in fold(name))
    page, next_cursor = paging.page(wanted, limit, cursor)
    data = [info(judge, c, verdicts.get(c, "complete")) for c in map(by_name.__getitem__, page)]
    return ChannelsAnswer(data, next_cursor is not None, next_cursor, coverage)


def info(judge: Judge, channel: str, verdict: Verdict) -> ChannelInfo:
    names, record = judge.names, judge.names.record(channel)
    topic, purpose = (
        names.readable(text) if text else None for text in (record.topic, record.purpose)
    )
    return ChannelInfo(
        channel,
        names.channel(channel),
        record.kind(channel),
        bool(record.is_archived),
        topic,
        purpose,
        judge.tally(channel).documents,
        verdict,
    )
