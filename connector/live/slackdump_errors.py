"""Why slackdump failed, and what the owner should do about it.

Its exit status says only how far it had got: 5 is a rejected token, but also no network. So what
Slack answered, which slackdump quotes at the end of its error, counts first.
"""

from typing import NamedTuple

from connector.errors import ConnectorError
from connector.live import slack_errors
from connector.policy.obstacles import ObstacleCause
from protocol.messages import Action
from protocol.patterns import lazy_pattern

MAX_QUOTE = 240

_UPGRADE = "Use slackdump 4.4.2 or later, or upgrade Highwater."
_SIGN_IN = "Copy a fresh SLACK_TOKEN and SLACK_COOKIE."
_RUN_AGAIN = "Run again; it resumes."
_EXITS: dict[int, tuple[str, Action, str]] = {
    2: ("slackdump_usage", "retry_on_connector_upgrade", _UPGRADE),
    3: ("slackdump_parameters", "retry_on_connector_upgrade", _UPGRADE),
    4: ("slackdump_auth", "refresh_credentials", _SIGN_IN),
    5: ("slackdump_initialization", "manual_action_required", "Mend what it names and run again."),
    6: ("slackdump_application", "retry_by_runtime", _RUN_AGAIN),
    7: ("slackdump_workspace", "manual_action_required", "Check SLACK_WORKSPACE."),
    8: ("slackdump_cache", "manual_action_required", "Check that TMPDIR is writable."),
    9: ("slackdump_user", "manual_action_required", "Check the channel ids."),
    10: ("slackdump_cancelled", "retry_by_runtime", _RUN_AGAIN),
}
_OTHER_EXIT: tuple[str, Action, str] = ("slackdump_failed", "unknown", "Run again.")
_REMEDIES: dict[Action, str] = {
    "refresh_credentials": f"Slack rejected the credentials. {_SIGN_IN}",
    "retry_by_runtime": "Slack could not be reached, or is busy. Check the network and run again.",
    "upstream_unblock": "Slack refused a request. Check what the token is allowed to read.",
}

# How slackdump 4.4.2 words each kind of answer. The tests hold these to the real program.
_CODE = lazy_pattern(r": ([a-z]+(?:_[a-z0-9]+)+|ratelimited|accesslimited)(?:\.?$| error )")
_STATUS = lazy_pattern(r"slack server error: (\d{3})")
_RATE_LIMIT = "slack rate limit exceeded"
_NO_ANSWER = lazy_pattern(r'\b(?:Post|Get) "https://|dial tcp')
# An error of its own, such as a full disk, names the channel too, but no request after it.
_IN_CHANNEL = lazy_pattern(
    r"(?:Channel|Thread) channel (?P<channel>[A-Z0-9]+)(?::(?P<thread>[0-9.]+))?: "
    r"(?:error getting conversation users: |api error: \w+: )?callback (?:error|was unable)"
)
# It asked again and again, and no answer was an error.
_NO_REPLIES = "number of retries: %!s(<nil>)"
# Only these words are quoted, because the rest of the error may be part of a message.
_NOT_DECODED = lazy_pattern(r"(?:element type|into Go struct field) ([\w.]{1,60}\w)")
_ONE_USER = "error fetching user with ID"
_OTHER_WORKSPACE = "does not match session workspace"


class ChannelFault(NamedTuple):
    """Why slackdump got no further in a channel, or in one thread of it."""

    channel: str
    thread: str
    cause: ObstacleCause
    detail: str


class SlackdumpError(ConnectorError):
    # What Slack answered, and the channel that is to blame, as far as they are known.
    slack_error: str | None = None
    fault: ChannelFault | None = None


class SlackdumpFailed(SlackdumpError):
    """`error` is the last one that slackdump logged, already free of secrets."""

    def __init__(self, command: str, status: int, error: str) -> None:
        self.status, self.error, self.slack_error = status, error, _slack_error(error)
        self.fault = _fault(error, self.slack_error)
        code, action, remedy = _EXITS.get(status, _OTHER_EXIT)
        if self.slack_error:
            action = slack_errors.action(self.slack_error)
            remedy = _REMEDIES[action]
        if _ONE_USER in error and action == "upstream_unblock":
            remedy = (
                "Slack will not show one author. SLACK_CHANNEL_USERS=false lists all users instead."
            )
        elif _OTHER_WORKSPACE in error:
            remedy = "The token is for another workspace than the archive. Check SLACK_TOKEN."
        ending = f"exited with {status}" if status else "failed"
        super().__init__(code, f"slackdump {command} {ending}. {remedy}{quotation(error)}", action)


class SlackdumpStopped(SlackdumpError):
    """It passed one of our limits."""

    def __init__(
        self, code: str, command: str, did: str, fault: ChannelFault | None = None
    ) -> None:
        message = f"slackdump {command} {did} and was stopped. {_RUN_AGAIN}"
        super().__init__(code, message, "retry_by_runtime")
        self.fault = fault


def quotation(error: str) -> str:
    """To end a message with. Go puts the cause last, so a long error loses its beginning."""
    cut = "…" if len(error) > MAX_QUOTE else ""
    return f" It said: {cut}{error[-MAX_QUOTE:]}" if error else ""


def _fault(error: str, code: str | None) -> ChannelFault | None:
    if not (place := _IN_CHANNEL.search(error)):
        return None
    channel, thread = place["channel"], place["thread"] or ""
    where = f" in the thread {thread}" if thread else ""
    if code:
        answer = f"HTTP {status[1]}" if (status := _STATUS.search(error)) else code
        said = "did not answer" if code == slack_errors.UNREACHABLE else f"answered {answer}"
        return ChannelFault(channel, thread, "slack_error", f"Slack {said}{where}")
    if _NO_REPLIES in error:
        return ChannelFault(channel, thread, "unfetchable", f"Slack gives no messages{where}")
    part = f" ({found[1]})" if (found := _NOT_DECODED.search(error)) else ""
    detail = f"slackdump cannot decode a message{where}{part}"
    return ChannelFault(channel, thread, "unfetchable", detail)


def _slack_error(error: str) -> str | None:
    if code := _CODE.search(error):
        return code[1]
    if status := _STATUS.search(error):
        return slack_errors.BY_STATUS.get(int(status[1]), slack_errors.HTTP_ERROR)
    if _RATE_LIMIT in error:
        return slack_errors.RATE_LIMITED
    return slack_errors.UNREACHABLE if _NO_ANSWER.search(error) else None
