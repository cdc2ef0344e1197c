"""The archive streams that are not kept by channel: each is followed as one feed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from connector.archive import payloads
from connector.archive.rows import EntityRows, latest_channels
from connector.archive.sources import Sources
from connector.policy.copies import Render
from connector.policy.delivery import Goal
from connector.policy.receipts import Slice
from connector.streams import render, skips
from connector.streams.feeds import EntityFeed
from connector.streams.follow import Follower
from connector.streams.output import Output
from connector.streams.request import Request, shape_of
from protocol import times
from protocol.messages import State
from slackmodel import records
from slackmodel.records import Data


def collect(request: Request, sources: Sources, output: Output) -> None:
    def run(*what: Any) -> None:
        sources.surviving(partial(_collect_stream, request, sources, output, *what))

    today = output.now[:10]
    run(records.WorkspaceRecord, render.workspace)
    run(records.ChannelRecord, render.channel)
    stats = request.scope.get(records.ChannelStatsRecord.stream)
    if stats and not stats.spans(times.parse(today)):
        output.coverage(stats.name, 0, 0)
    else:
        run(records.ChannelStatsRecord, partial(render.channel_stats, today), today)
    run(records.MembershipRecord, render.memberships)
    run(records.UserRecord, render.user)
    run(records.FileRecord, render.file)
    if records.CanvasRecord.stream in request.scope:
        pinned = sources.surviving(lambda: dict(_pinned_canvases(sources)))
        run(records.CanvasRecord, partial(render.canvas, pinned), pinned)


def _pinned_canvases(sources: Sources) -> Iterator[tuple[str, payloads.Canvas]]:
    for _, channel in latest_channels(sources):
        canvas = channel.properties.canvas if channel.properties else None
        if canvas and canvas.file_id:
            yield canvas.file_id, canvas


def _collect_stream(
    request: Request,
    sources: Sources,
    output: Output,
    kind: type[Data],
    render_row: Render,
    *also_depends_on: object,
) -> None:
    stream = kind.stream
    if stream not in request.scope:
        return

    def report_progress() -> None:
        if output.progress_due():
            output.progress(f"Reading {stream}", stream)

    cursor, rows = request.cursors[stream], EntityRows(sources, stream, request.allowed)
    limited_to = [rows.only_channels] if rows.only_channels else []
    part = Slice(
        {stream: request.shape(stream, *also_depends_on, *limited_to)}, within=sources.within
    )
    goal = Goal(sources.basis(rows.table, part), [kind], resend=request.resend)
    follower = Follower(goal, partial(sources.marks_hold, rows.table), output, report_progress)
    feed = EntityFeed(rows, render_row, is_list=kind is records.MembershipRecord)
    cursor.ledger.whole_shape = shape_of(None, *also_depends_on, *limited_to)
    receipt, *_ = cursor.ledger.receipts = follower.deliver(feed, cursor.ledger.receipts)
    if receipt.unreadable:
        output.message(skips.for_unreadable_rows(stream, receipt.unreadable))
    output.message(State(stream, cursor.dump()))
    output.coverage(stream, receipt.count + receipt.unreadable, receipt.count)
