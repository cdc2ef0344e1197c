"""The archive streams that are not kept by channel: each is followed as one feed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from connector import gaps, payloads, queries, records, render
from connector.copies import Copy, Rendition
from connector.feeds import EntityFeed, channel_payloads
from connector.follow import Follower
from connector.output import Output
from connector.receipts import Slice
from connector.request import Request
from connector.sources import Sources
from protocol import times
from protocol.messages import State


def collect(request: Request, sources: Sources, output: Output) -> None:
    def run(*what: Any) -> None:
        sources.surviving(partial(_follow, request, sources, output, *what))

    today = output.now[:10]
    run(queries.WORKSPACES, records.Workspace, render.workspace)
    run(queries.CHANNELS, records.Channel, render.channel)
    stats = request.scope.get(records.ChannelStats.stream)
    if stats and not stats.spans(times.parse(today)):
        output.coverage(stats.name, 0, 0)
    else:
        run(queries.CHANNELS, records.ChannelStats, partial(render.channel_stats, today), today)
    run(queries.MEMBERS, records.Membership, render.memberships)
    run(queries.USERS, records.User, render.user)
    run(queries.FILES, records.File, render.file)
    if records.Canvas.stream in request.scope:
        pinned = sources.surviving(lambda: dict(_pinned_canvases(sources)))
        run(queries.CANVASES, records.Canvas, partial(render.canvas, pinned), pinned)


def _pinned_canvases(sources: Sources) -> Iterator[tuple[str, payloads.Canvas]]:
    for _, channel in channel_payloads(sources):
        canvas = channel.properties.canvas if channel.properties else None
        if canvas and canvas.file_id:
            yield canvas.file_id, canvas


def _follow(
    request: Request,
    sources: Sources,
    output: Output,
    where: queries.Entities,
    record: type[records.Data],
    make: Callable[[Copy], Rendition],
    *salt: object,
) -> None:
    stream = record.stream
    if stream not in request.scope:
        return

    def send(changes: Sequence[records.Change], encoded: list[bytes] | None = None) -> None:
        output.send(changes, encoded)
        if output.progress_due():
            output.progress(f"Reading {stream}", stream)

    cursor = request.cursors[stream]
    part = Slice({stream: request.shape(stream, *salt)}, within=sources.within)
    now, holds = sources.basis(where.table, part), partial(sources.holds, where.table)
    follower = Follower(now, cursor.ledger.bases, holds, send, resend=request.resend)
    feed = EntityFeed(sources, where, record, make)
    receipt, *_ = cursor.ledger.receipts = follower.follow(feed, cursor.ledger.receipts)
    if receipt.unreadable:
        output.message(gaps.unreadable_rows(stream, receipt.unreadable))
    output.message(State(stream, cursor.dump()))
    output.coverage(stream, receipt.count + receipt.unreadable, receipt.count)
