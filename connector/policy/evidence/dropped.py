"""Channels that one export lists and a later one, which would list them, does not."""

from collections.abc import Sequence

from msgspec import Struct

from slackmodel.spans import Span, Spans, subtract


class Listing(Struct, frozen=True):
    """What an export's index says of a channel."""

    kind: str
    created: int
    is_archived: bool


class ExportIndex(Struct, frozen=True):
    """One export, as it concerns one channel."""

    window: Span
    # The kinds of conversation of which it lists every one. Only Slack's own exports have any.
    kinds: frozenset[str]
    teams: frozenset[str]
    listing: Listing | None


def dropped(indexes: Sequence[ExportIndex]) -> Spans:
    """The time of the exports that should list the channel and do not."""
    listed = [index for index in indexes if index.listing and index.window.until]
    spans = []
    for later in (index for index in indexes if index.kinds and not index.listing):
        earlier = [index for index in listed if index.window.until < later.window.until]
        end = max((index.window.until for index in earlier), default=0)
        last = [index for index in earlier if index.window.until == end]
        if last and all(_should_list(later, index) for index in last):
            spans.append(Span(max(end, later.window.since), later.window.until))
    return subtract(spans, [index.window for index in listed])


def _should_list(later: ExportIndex, last: ExportIndex) -> bool:
    """The export of one workspace of a Grid says nothing about the channels of another."""
    its = last.listing
    return bool(
        its
        and its.kind in later.kinds
        and not its.is_archived
        and its.created < later.window.until
        and (last.teams <= later.teams or not later.teams)
    )
