"""From gaps to a verdict, and to words. Nothing here reads the store."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from connector.interface import Cause, Gap
from highwater.dates import Period, spoken, spoken_exactly
from slackmodel import timestamps

Verdict = Literal["complete", "unverified", "stale", "incomplete", "missing", "unknown"]
SEVERITY: dict[Verdict, int] = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}

# Each cause's verdict, and the words that follow the name of its channel or stream.
CAUSES: Mapping[Cause, tuple[Verdict, str]] = {
    "taken_on_trust": ("unverified", "is taken on trust from an older cursor up to {last}"),
    "bounds_unknown": (
        "unverified",
        "was fetched with a list file or the wizard, which may have left out time before {until}",
    ),
    "between_exports": ("unverified", "is not known to have been exported from {since} to {until}"),
    "uncollected": ("unverified", "has been fetched since it was last collected"),
    "run_failed": ("unverified", "was left half collected by a run that failed"),
    "riders_behind": ("unverified", "has not had its {stream} collected yet"),
    "words_unread": (
        "unverified",
        "may have messages from {since_day} to {last} of which only the text is stored",
    ),
    "words_gone": (
        "unverified",
        "has messages from {since_day} to {last} of which only the text is stored, and which the "
        "archives no longer have",
    ),
    "words_lost": (
        "unverified",
        "has messages from {since_day} to {last} with blocks whose text slackdump did not keep",
    ),
    "emoji_searched": ("unverified", "has an emoji, and Slack stores those by name, like :tada:"),
    "unchecked": ("unverified", "cannot be read, and may have messages that were not collected"),
    "not_shown": ("unverified", "withheld by the owner"),
    "frozen": ("unverified", "is frozen by Slack, which lists no newly saved ones"),
    "stale": ("stale", "has not been reached since {as_of}"),
    "too_old": ("stale", "has nothing newer than {since}"),
    "stream_failed": ("incomplete", "could not be collected whole"),
    "after_last_fetch": ("stale", "was last fetched on {as_of}"),
    "no_longer_fetched": ("stale", "was last fetched on {as_of}"),
    "messages_gone": ("incomplete", "has lost all its messages from the archives"),
    "never_fetched": ("incomplete", "is listed but was never fetched"),
    "interrupted": ("incomplete", "lacks history between {since} and {until}"),
    "replies_missing": ("incomplete", "lacks replies to a thread of {since_day}"),
    "unreadable": ("incomplete", "has rows that cannot be decoded"),
    "withheld": ("incomplete", "had its history up to {last} hidden by an older cursor"),
    "before_archive": ("incomplete", "was not fetched before {until}"),
    "threads_only": ("incomplete", "had only some threads fetched"),
    "not_collected": ("incomplete", "has been collected only in part"),
    "rows_removed": ("incomplete", "has had rows removed from the store"),
    "partly_listed": ("incomplete", "may have channels that slackdump never listed"),
    "not_exported": ("incomplete", "is in no export from {since} to {until}"),
    "export_damaged": ("incomplete", "is damaged in its export from {since} to {until}"),
    "folder_unlisted": ("incomplete", "was not imported, because no index lists it"),
    "missing": ("missing", "has been missing since {as_of_day}"),
    "left_out": ("unknown", "is left out of the archive on purpose, or by SLACK_CHANNEL_ALLOWLIST"),
    "not_allowed": ("unknown", "is not collected until SLACK_CHANNEL_ALLOWLIST names it"),
    "never_observed": ("unknown", "has never been collected"),
    "not_offered": ("unknown", "is not offered by Slack to this plan or token"),
    "not_vouched_for": ("unknown", "is in the store, but no run has vouched for it"),
}
_STREAM_WORDS = {
    "message_attachments": "attachments",
    "message_contents": "blocks, files and bot messages",
}


def verdict_of(gap: Gap) -> Verdict:
    return CAUSES[gap.cause][0]


def worst(verdicts: Iterable[Verdict], default: Verdict) -> Verdict:
    return max(verdicts, key=SEVERITY.__getitem__, default=default)


def within(period: Period, gaps: Iterable[Gap]) -> list[Gap]:
    """The gaps that touch a period, worst first."""
    found = (gap for gap in gaps if period.overlaps(gap.since, gap.until) and _asked(period, gap))
    return sorted(found, key=lambda gap: -SEVERITY[verdict_of(gap)])


def describe(gap: Gap, as_of: int) -> str:
    """`as_of` is the channel's last fetch; zero if it had none."""
    words = CAUSES[gap.cause][1]
    if gap.cause == "missing" and not as_of:
        return "is missing from the archives"
    if gap.cause == "stale" and not as_of:
        return "has not been reached"
    if gap.cause == "taken_on_trust" and gap.until == timestamps.END:
        return "is taken on trust from an older cursor"
    if gap.cause == "interrupted" and gap.since <= 1:
        words = "lacks history before {until}"
    if gap.cause == "between_exports" and gap.until == timestamps.END:
        return "is listed, but nothing shows that its messages were exported or fetched"
    if gap.cause == "export_damaged" and gap.until - gap.since == 1:
        words = "lacks a message of {since} that its export refers to"
    detail = f": {gap.detail}" if gap.detail else ""
    return (
        words.format(
            since=spoken_exactly(gap.since) if gap.since else "its beginning",
            until=spoken_exactly(gap.until),
            as_of=spoken_exactly(as_of),
            since_day=spoken(gap.since),
            last=spoken(gap.until - 1),
            as_of_day=spoken(as_of),
            stream=_STREAM_WORDS.get(gap.stream, gap.stream),
        )
        + detail
    )


def _asked(period: Period, gap: Gap) -> bool:
    """A period without an end is judged only up to the channel's last fetch."""
    is_open_ended = period.until == timestamps.END and period.since < gap.since
    return not (gap.cause == "after_last_fetch" and is_open_ended)
