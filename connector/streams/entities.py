"""The archive streams that are not kept by channel: each is followed as one feed."""

from collections.abc import Callable
from functools import partial

from connector.archive.rows import EntityRows, latest_channels
from connector.archive.sources import Sources
from connector.policy.delivery import Goal
from connector.policy.items import Decode
from connector.policy.receipts import Slice
from connector.streams import follow, skips
from connector.streams.feeds import EntityFeed
from connector.streams.output import Output
from connector.streams.request import Request, shape_of
from protocol import times
from protocol.messages import State
from slackmodel import entities
from slackmodel.copies import Copy
from slackmodel.records import STREAMS, Data


def collect(request: Request, sources: Sources, output: Output) -> None:
    def run(stream: str, to_records: Callable[..., Data | list[Data]], *depends_on: object) -> None:
        """When anything that the records also depend on changes, they are all sent again."""

        def decode(*columns: object) -> Copy:
            found = to_records(*columns)
            return Copy(found if isinstance(found, list) else [found])

        if stream in request.scope:
            sources.skipping_damaged(
                lambda: _send(request, sources, output, stream, decode, *depends_on)
            )

    today = output.now[:10]
    run("workspace", entities.workspace)
    run("channels", entities.channel)
    if (stats := request.scope.get("channel_stats")) and not stats.spans(times.parse(today)):
        output.coverage(stats.name, 0, 0)
    else:
        run("channel_stats", partial(entities.channel_stats, today), today)
    run("channel_memberships", entities.memberships)
    run("users", entities.user)
    run("files", entities.file)
    if "canvases" in request.scope:
        pins = sources.skipping_damaged(
            lambda: list(latest_channels(sources, entities.pinned_canvas))
        )
        pinned = {pin.file_id: pin for pin in pins if pin.file_id}
        run("canvases", partial(entities.canvas, pinned), pinned)


def _send(
    request: Request, sources: Sources, output: Output, stream: str, decode: Decode, *also: object
) -> None:
    def report_progress() -> None:
        if output.progress_due():
            output.progress(f"Reading {stream}", stream)

    cursor, rows = request.cursors[stream], EntityRows(sources, stream, request.allowed)
    if rows.only_channels:
        also += (rows.only_channels,)
    part = Slice({stream: request.shape(stream, *also)}, within=sources.within)
    goal = Goal(sources.basis(rows.table, part), STREAMS[stream], resend=request.resend)
    feed = EntityFeed(rows, decode, is_list=stream == "channel_memberships")
    receipts = follow.deliver(feed, goal, cursor.ledger.receipts, sources, output, report_progress)
    cursor.ledger.receipts, cursor.ledger.whole_shape = receipts, shape_of(None, *also)
    receipt = receipts[0]
    if receipt.unreadable:
        output.message(skips.for_unreadable_rows(stream, receipt.unreadable))
    output.message(State(stream, cursor.dump()))
    output.coverage(stream, receipt.count + receipt.unreadable, receipt.count)
