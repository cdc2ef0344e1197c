"""The versions of a message: what tells two apart, and the order in which they were written."""

from collections.abc import Iterable
from itertools import pairwise

from xxhash import xxh32_hexdigest

from protocol.patterns import lazy_pattern
from protocol.redaction import without_url_tokens
from slackmodel import timestamps
from slackmodel.records import ContentRecord, MessageRecord, VersionRecord

_LABEL = lazy_pattern(rb"(<[@#!][^<>|]*)\|[^<>]*")


def version_of(message: MessageRecord, content: ContentRecord | None) -> VersionRecord | None:
    """None for a tombstone, which says nothing."""
    if message.is_tombstone:
        return None
    text, edited = message.text or "", message.last_edit()
    return VersionRecord(
        f"{message.id}:version:{edited:016d}-{xxh32_hexdigest(wording(text))}",
        message.id,
        message.channel_id,
        message.edited_ts if edited else None,
        text,
        content.files if content else [],
        content.document if content else None,
    )


def wording(text: str) -> bytes:
    """Without what differs between copies that nobody edited: mentions' labels, links' tokens."""
    return _LABEL.sub(rb"\1", without_url_tokens(text.encode(errors="replace")))


def edit_time(version: VersionRecord) -> int:
    return timestamps.parse(version.edited_ts) or 0


def in_order(earlier: Iterable[VersionRecord], now: VersionRecord | None) -> list[VersionRecord]:
    """Oldest first, and without `now` or any version that the next one only repeats.

    An edit log does not tell when the text that an edit replaced was written. So a version
    without a time comes after the others if it is also known with one.
    """
    found = [version for version in earlier if not now or version.id != now.id]
    timed = {wording(v.text) for v in [*found, now] if v and v.edited_ts}
    found.sort(key=lambda v: (edit_time(v), wording(v.text) in timed, v.id))
    return [v for v, later in pairwise([*found, now]) if v and not (later and _repeats(v, later))]


def _repeats(version: VersionRecord, later: VersionRecord) -> bool:
    is_worded_alike = wording(version.text) == wording(later.text)
    return is_worded_alike and version.document in (None, later.document)
