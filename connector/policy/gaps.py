"""Gaps: the stretches of a channel that cannot be vouched for, why, and what mends them."""

from collections.abc import Iterator, Mapping
from typing import Literal, get_args

from msgspec import Struct

from connector.policy.channels import ChannelState, RunCause
from connector.policy.receipts import tag
from connector.policy.threads import MAX_LISTED
from slackmodel.timestamps import END, SECOND

# These are no evidence that anything went wrong, so a run raises no alarm. An answer names them.
AnswerCause = Literal[
    "taken_on_trust",
    "bounds_unknown",
    "between_exports",
    "before_archive",
    "after_last_fetch",
    "no_longer_fetched",
    "threads_only",
    "not_collected",
    "left_out",
    "not_allowed",
    "never_observed",
    "not_vouched_for",
    "not_offered",
    "frozen",
    "riders_behind",
    "uncollected",
    "run_failed",
    "rows_removed",
    "words_unread",
    "words_gone",
    "words_lost",
    "emoji_searched",
    "unchecked",
    "not_shown",
]
# A run names these too, but they concern no channel that is known.
WorkspaceCause = Literal["partly_listed", "folder_unlisted", "too_old", "stream_failed"]
Cause = RunCause | WorkspaceCause | AnswerCause
NAMED_BY_RUNS = frozenset([*get_args(RunCause), *get_args(WorkspaceCause)])
# Run a plain collect; send everything again; fetch the channel from its beginning; have slackdump
# archive the workspace again; import another export; or nothing that anyone can do.
Action = Literal["collect", "resend", "backfill", "archive_again", "import", "none"]

MISSING = "source_partition_missing"
INCOMPLETE = "source_partition_incomplete"
STALE = "source_partition_stale"
WITHHELD = "cursor_fallback_withheld"
UNREADABLE = "record_unreadable"

# A reason is the coarser name that the protocol and the JSON give a cause. The causes that are
# not here are their own reason.
_REASONS: Mapping[Cause, str] = {
    "missing": MISSING,
    "never_fetched": INCOMPLETE,
    "interrupted": INCOMPLETE,
    "replies_missing": INCOMPLETE,
    "messages_gone": INCOMPLETE,
    "partly_listed": INCOMPLETE,
    "not_exported": INCOMPLETE,
    "export_damaged": INCOMPLETE,
    "folder_unlisted": INCOMPLETE,
    "stale": STALE,
    "too_old": "source_stale",
    "withheld": WITHHELD,
    "unreadable": UNREADABLE,
    "no_longer_fetched": "after_last_fetch",
    "not_allowed": "left_out",
    "not_vouched_for": "never_observed",
}
# The causes that are not here need a backfill.
_ACTIONS: Mapping[Cause, Action] = {
    "withheld": "resend",
    "taken_on_trust": "resend",
    "after_last_fetch": "collect",
    "not_collected": "collect",
    "not_allowed": "collect",
    "never_observed": "collect",
    "not_vouched_for": "collect",
    "riders_behind": "collect",
    "uncollected": "collect",
    "run_failed": "collect",
    "rows_removed": "resend",
    "words_unread": "resend",
    "partly_listed": "archive_again",
    "not_exported": "import",
    "export_damaged": "import",
    "between_exports": "import",
    "folder_unlisted": "import",
    "not_offered": "none",
    "frozen": "none",
    "not_shown": "none",
    "words_lost": "none",
    "emoji_searched": "none",
    "unchecked": "collect",
    "too_old": "archive_again",
    "stream_failed": "collect",
}
# A channel's first message, its creator joining, comes this soon after the channel was created.
_FIRST_MESSAGE_WITHIN = 60 * SECOND


class Gap(Struct, frozen=True):
    """From `since`, inclusive, to `until`, exclusive, in microseconds. 0 and END are open ends."""

    # None for a gap in the whole workspace, or in a stream that is not kept by channel.
    channel: str | None
    cause: Cause
    since: int = 0
    until: int = END
    stream: str = "messages"
    # How many rows, replies or folders it is known to stand for. It can grow within the same span.
    size: int = 0
    # A sentence on what is at fault, such as a file.
    detail: str = ""

    @property
    def id(self) -> str:
        """The same for as long as the gap is open, although a fetch may move its later end."""
        # Each fetch that breaks off in a stale channel moves its beginning too.
        since = 0 if self.cause == "stale" else self.since
        return f"gap_{tag([self.stream, self.channel, self.cause, since])}"

    @property
    def reason(self) -> str:
        return reason(self.cause)

    @property
    def action(self) -> Action:
        return _ACTIONS.get(self.cause, "backfill" if self.channel else "archive_again")


def reason(cause: Cause) -> str:
    return _REASONS.get(cause, cause)


def gaps_of(channel: str, state: ChannelState, created: int = 0) -> list[Gap]:
    """All of a channel's gaps. `created` is when the channel was made, if that is known."""
    return [*_named_by_runs(channel, state), *_named_by_answers(channel, state, created)]


def messages_lacking(state: ChannelState) -> int:
    """The least number of messages that a channel's gaps stand for."""
    counted: dict[RunCause, int] = {
        "unreadable": state.receipts[0].unreadable if state.receipts else 0,
        "replies_missing": sum(thread.missing for thread in state.incomplete_threads),
    }
    return sum(counted.get(cause, 1) for cause in state.causes)


def _named_by_runs(channel: str, state: ChannelState) -> Iterator[Gap]:
    reach, threads = state.reach, state.incomplete_threads
    history = reach.history
    if "missing" in state.causes:
        yield Gap(channel, "missing", history.newest)
    if "messages_gone" in state.causes:
        yield Gap(channel, "messages_gone", history.newest)
    if "never_fetched" in state.causes:
        yield Gap(channel, "never_fetched")
    for hole in history.holes:
        yield Gap(channel, "interrupted", hole.since + 1, hole.until)
    for span in reach.not_exported:
        yield Gap(channel, "not_exported", span.since, span.until)
    for span in reach.damaged:
        faults = state.exported.faults if state.exported else ()
        told = (f for its, f in faults if its.since < span.until and span.since < its.until)
        yield Gap(channel, "export_damaged", span.since, span.until, detail="; ".join(told))
    for thread in reach.overdue(threads) if "replies_missing" in state.causes else ():
        is_open_ended = not thread.latest_reply or thread in threads[MAX_LISTED:]
        until = END if is_open_ended else max(thread.latest_reply, thread.parent) + 1
        yield Gap(channel, "replies_missing", thread.parent, until, size=thread.missing)
    if "unreadable" in state.causes:
        yield Gap(channel, "unreadable", size=state.receipts[0].unreadable if state.receipts else 0)
    if "withheld" in state.causes:
        yield Gap(channel, "withheld", until=state.trusted + 1)
    if "stale" in state.causes:
        yield Gap(channel, "stale", history.as_of)


def _named_by_answers(channel: str, state: ChannelState, created: int) -> Iterator[Gap]:
    reach = state.reach
    history = reach.history
    if (trusted := state.trusted) and "withheld" not in state.causes:
        yield Gap(channel, "taken_on_trust", until=trusted + 1)
    if not history.known:
        if "missing" in state.causes or "never_fetched" in state.causes:
            return
        if state.left_out and not state.receipts:
            yield Gap(channel, "not_allowed" if state.not_allowed else "left_out")
        elif state.history_basis and not state.receipts:
            yield Gap(channel, "between_exports")
        else:
            yield Gap(channel, "threads_only" if state.history_basis else "not_collected")
        return
    first_message = created + _FIRST_MESSAGE_WITHIN
    if history.since > (created if state.history.known else first_message):
        yield Gap(channel, "before_archive", until=history.since)
    for hole in history.unproven:
        if hole.until > first_message:
            yield Gap(channel, "bounds_unknown", hole.since, hole.until)
    for span in reach.unaccounted:
        if span.until > first_message:
            yield Gap(channel, "between_exports", span.since, span.until)
    if "missing" not in state.causes and "stale" not in state.causes:
        yield Gap(
            channel, "no_longer_fetched" if state.left_out else "after_last_fetch", history.as_of
        )
