"""What is a gap, and how gaps are reported."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from connector.cursor import Cause, Entry
from connector.history import History
from connector.threads import ShortThread
from protocol.messages import RecoveryHint, SkipResult

MAX_IDS = 32
MISSING = "source_partition_missing"
INCOMPLETE = "source_partition_incomplete"
STALE = "source_partition_stale"
WITHHELD = "cursor_fallback_withheld"
UNREADABLE = "record_unreadable"

REASONS: Mapping[Cause, str] = {
    "missing": MISSING,
    "never_fetched": INCOMPLETE,
    "interrupted": INCOMPLETE,
    "replies_missing": INCOMPLETE,
    "messages_gone": INCOMPLETE,
    "stale": STALE,
    "withheld": WITHHELD,
    "unreadable": UNREADABLE,
}
SUMMARIES = {
    MISSING: "Missing from the archives",
    INCOMPLETE: "History or replies are missing",
    STALE: "Not reached by the latest fetch",
    WITHHELD: "An older cursor hid earlier history",
    UNREADABLE: "Some rows cannot be decoded",
}
_REMEDIES = {WITHHELD: "A full refresh sends it."}


class Sighting(Struct, gc=False):
    """What the archives show of a channel in this run."""

    present: bool
    # In an archive now, or in an earlier run.
    observed: bool
    has_messages: bool
    # A fetch listed the channel or named it, and did not leave it out on purpose.
    expected: bool
    history: History
    trusted: bool


def causes(entry: Entry, seen: Sighting) -> tuple[Cause, ...]:
    """Every reason not to trust a channel. All of `entry` but its `gaps` is up to date."""
    found: list[Cause] = []
    if not seen.has_messages and not entry.excluded:
        if not seen.present:
            found.append("missing" if seen.observed else "never_fetched")
        elif entry.wrote or entry.receipts:
            found.append("messages_gone")
        elif seen.expected and not seen.history.known:
            found.append("never_fetched")
    if seen.present and seen.history.holes:
        found.append("interrupted")
    if seen.has_messages:
        # A thread fetched by itself is not the channel's history.
        if "never_fetched" in entry.gaps and not seen.history.known:
            found.append("never_fetched")
        if entry.short and overdue(entry.short, seen.history):
            found.append("replies_missing")
        if entry.missed > seen.history.fetched and not entry.excluded:
            found.append("stale")
        if entry.receipts and entry.receipts[0].unreadable:
            found.append("unreadable")
    if entry.withheld and seen.trusted:
        found.append("withheld")
    return tuple(found)


def overdue(threads: Iterable[ShortThread], history: History) -> list[ShortThread]:
    """A reply written after the fetch's upper bound is pending, not missing."""
    return [t for t in threads if not history.known or t.latest_reply <= history.asked_to]


def shortfall(entry: Entry) -> int:
    """The least number of messages that a channel's gaps stand for."""
    known: dict[Cause, int] = {
        "unreadable": entry.receipts[0].unreadable if entry.receipts else 0,
        "replies_missing": sum(thread.missing for thread in entry.short),
    }
    return sum(known.get(cause, 1) for cause in entry.gaps)


def report(stream: str, gaps: Mapping[str, Iterable[Cause]]) -> list[SkipResult]:
    """One skip for each reason."""
    channels: dict[str, set[str]] = {reason: set() for reason in SUMMARIES}
    for channel, found in gaps.items():
        for cause in found:
            channels[REASONS[cause]].add(channel)
    return [_skip(stream, reason, sorted(ids)) for reason, ids in channels.items() if ids]


def unreadable_rows(stream: str, count: int) -> SkipResult:
    """For a stream that is not kept by channel."""
    return SkipResult(
        stream,
        UNREADABLE,
        f"{SUMMARIES[UNREADABLE]} in {stream}: {count:,}. Fetch them again with slackdump.",
        {"channel_ids": [], "count": count, "truncated": False},
        RecoveryHint("manual_action_required", retryable=False),
    )


def _skip(stream: str, reason: str, channels: list[str]) -> SkipResult:
    names = (
        ("missing_channel_ids", "missing_count") if reason == MISSING else ("channel_ids", "count")
    )
    more = f" and {len(channels) - 3:,} more" if len(channels) > 3 else ""
    remedy = _REMEDIES.get(reason, "A backfill fetches the channel again.")
    return SkipResult(
        stream,
        reason,
        f"{SUMMARIES[reason]}: {', '.join(channels[:3])}{more}. {remedy}",
        {
            names[0]: channels[:MAX_IDS],
            names[1]: len(channels),
            "truncated": len(channels) > MAX_IDS,
        },
        RecoveryHint("manual_action_required", retryable=False),
    )
