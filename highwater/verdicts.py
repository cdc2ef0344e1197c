"""How far a channel can be trusted over a period, judged from the cursor alone."""

from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from msgspec import Struct

from connector import gaps
from connector.cursor import Entry, MessagesCursor
from connector.threads import MAX_LISTED
from connector.timestamps import END, SECOND
from highwater.dates import Period, spoken

Verdict = Literal["complete", "unverified", "stale", "incomplete", "missing", "unknown"]
Remedy = Literal["backfill", "collect", "resend"]
SEVERITY: dict[Verdict, int] = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}
_MOMENTS = 60 * SECOND


class Doubt(Struct):
    """A stretch of time that is not known to be whole. `text` follows the channel's name."""

    verdict: Verdict
    reason: str
    text: str
    remedy: Remedy
    since: int = 0
    until: int = END


def worst(verdicts: Iterable[Verdict], default: Verdict) -> Verdict:
    return max(verdicts, key=SEVERITY.__getitem__, default=default)


def doubts(cursor: MessagesCursor, channel: str, period: Period, created: int = 0) -> list[Doubt]:
    """Worst first. A period without an end is judged up to the channel's last fetch."""
    if entry := cursor.ledger.channels.get(channel):
        trusted = cursor.ledger.trusted(entry)
        found = [*_gaps(entry, trusted), *_limits(entry, trusted, period, created)]
    elif channel in cursor.observed:
        text = "is taken on trust from an older cursor"
        found = [Doubt("unverified", "taken_on_trust", text, "resend")]
    else:
        found = [Doubt("unknown", "never_observed", "has never been collected", "collect")]
    relevant = (doubt for doubt in found if period.overlaps(doubt.since, doubt.until))
    return sorted(relevant, key=lambda doubt: -SEVERITY[doubt.verdict])


def _gaps(entry: Entry, trusted: int) -> Iterator[Doubt]:
    history = entry.history
    since = f" since {spoken(history.as_of)}" if history.as_of else ""
    if "missing" in entry.gaps:
        text = f"has been missing{since}" if since else "is missing from the archives"
        yield Doubt("missing", gaps.MISSING, text, "backfill", history.newest)
    if "messages_gone" in entry.gaps:
        text = "has lost all its messages from the archives"
        yield Doubt("incomplete", gaps.INCOMPLETE, text, "backfill", history.newest)
    if "never_fetched" in entry.gaps:
        yield Doubt("incomplete", gaps.INCOMPLETE, "is listed but was never fetched", "backfill")
    for hole in history.holes:
        start = f"between {spoken(hole.since)} and" if hole.since else "before"
        text = f"lacks history {start} {spoken(hole.until)}"
        yield Doubt("incomplete", gaps.INCOMPLETE, text, "backfill", hole.since + 1, hole.until)
    for thread in gaps.overdue(entry.short, history) if "replies_missing" in entry.gaps else ():
        text = f"lacks replies to a thread of {spoken(thread.parent)}"
        is_open_ended = not thread.latest_reply or thread in entry.short[MAX_LISTED:]
        until = END if is_open_ended else max(thread.latest_reply, thread.parent) + 1
        yield Doubt("incomplete", gaps.INCOMPLETE, text, "backfill", thread.parent, until)
    if "unreadable" in entry.gaps:
        yield Doubt("incomplete", gaps.UNREADABLE, "has rows that cannot be decoded", "backfill")
    if "withheld" in entry.gaps:
        text = f"had its history up to {spoken(trusted)} hidden by an older cursor"
        yield Doubt("incomplete", gaps.WITHHELD, text, "resend", 0, trusted + 1)
    if "stale" in entry.gaps:
        yield Doubt("stale", gaps.STALE, f"has not been reached{since}", "backfill", history.as_of)


def _limits(entry: Entry, trusted: int, period: Period, created: int) -> Iterator[Doubt]:
    """What is no gap in a run, and yet cannot be vouched for."""
    history = entry.history
    if trusted and "withheld" not in entry.gaps:
        text = f"is taken on trust from an older cursor up to {spoken(trusted)}"
        yield Doubt("unverified", "taken_on_trust", text, "resend", 0, trusted + 1)
    if not history.known:
        if "missing" in entry.gaps or "never_fetched" in entry.gaps:
            return
        if entry.excluded and not entry.receipts:
            yield Doubt("unknown", "left_out", "is left out of the archive on purpose", "backfill")
        elif entry.read:
            yield Doubt("incomplete", "threads_only", "had only some threads fetched", "backfill")
        else:
            yield Doubt("incomplete", "not_collected", "has been collected only in part", "collect")
        return
    if history.since > created:
        text = f"was not fetched before {spoken(history.since)}"
        yield Doubt("incomplete", "before_archive", text, "backfill", 0, history.since)
    for span in history.unproven:
        # A channel's first message, its creator joining, comes within moments of its creation.
        if span.until > created + _MOMENTS:
            text = (
                "was fetched by a list file, which may have left out time before "
                f"{spoken(span.until)}"
            )
            yield Doubt("unverified", "bounds_unknown", text, "backfill", span.since, span.until)
    asks_past = period.since >= history.as_of or period.until != END or entry.excluded
    if asks_past and not {"missing", "stale"}.intersection(entry.gaps):
        text = f"was last fetched on {spoken(history.as_of)}"
        remedy: Remedy = "backfill" if entry.excluded else "collect"
        yield Doubt("stale", "after_last_fetch", text, remedy, history.as_of)
