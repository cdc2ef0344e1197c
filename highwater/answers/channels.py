"""The list of a connection's channels."""

from msgspec import Struct

from highwater import paging
from highwater.answers.messages import MessageReader
from highwater.causes import Verdict
from highwater.coverage.judge import Judge
from highwater.coverage.reports import CoverageSummary
from highwater.wording import fold
from slackmodel.channels import Kind
from slackmodel.document.nodes import Document
from slackmodel.document.plain import PLAIN


class ChannelInfo(Struct):
    id: str
    name: str | None
    kind: Kind
    is_archived: bool
    topic: str | None
    purpose: str | None
    messages: int
    verdict: Verdict
    # The topic and the purpose, with their links and mentions.
    topic_document: Document
    purpose_document: Document


class ChannelsAnswer(Struct):
    # By name.
    data: list[ChannelInfo]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary


def channels(judge: Judge, containing: str, limit: int, cursor: str | None) -> ChannelsAnswer:
    names, everything = judge.names, judge.channels()
    coverage = judge.summary(everything)
    verdicts = {channel.channel_id: channel.verdict for channel in coverage.channels}
    by_name = {f"{fold(names.label(channel))[:80]} {channel}": channel for channel in everything}
    wanted = sorted(name for name in by_name if fold(containing) in fold(name))
    page, next_cursor = paging.page(("channels", containing), wanted, limit, cursor)
    data = [info(judge, c, verdicts.get(c, "complete")) for c in map(by_name.__getitem__, page)]
    return ChannelsAnswer(data, next_cursor is not None, next_cursor, coverage)


def info(judge: Judge, channel: str, verdict: Verdict) -> ChannelInfo:
    names, row = judge.names, judge.names.row(channel)
    topic, purpose = map(MessageReader(judge.tables, names).parsed, (row.topic, row.purpose))
    name, messages = names.channel(channel), names.tally(channel).messages
    return ChannelInfo(
        *(channel, name, row.kind, bool(row.is_archived), PLAIN.of(topic) or None),
        *(PLAIN.of(purpose) or None, messages, verdict, topic, purpose),
    )
