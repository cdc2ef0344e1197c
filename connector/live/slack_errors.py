"""What Slack's error codes mean, whether slackdump reports them or the Web API answers them."""

from protocol.messages import Action

# Our names for answers that carry no code: HTTP 401, HTTP 429, another status, and none at all.
UNAUTHORIZED, RATE_LIMITED = "unauthorized", "ratelimited"
HTTP_ERROR, UNREACHABLE = "http_error", "unreachable"
BY_STATUS = {401: UNAUTHORIZED, 429: RATE_LIMITED}

SIGNED_OUT = {
    *("invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive"),
    UNAUTHORIZED,
}
# Trouble on Slack's side, which a later try may not meet.
SERVER_TROUBLE = {
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    HTTP_ERROR,
}
TEMPORARY = SERVER_TROUBLE | {RATE_LIMITED, UNREACHABLE}
NO_ACCESS = {"not_in_channel", "channel_not_found", "missing_scope"}
# The plan or the kind of token has no such thing, or Slack has retired it.
NOT_OFFERED = {
    *("plan_upgrade_required", "paid_only", "paid_teams_only"),
    *("not_allowed_token_type", "user_is_bot", "missing_scope"),
    *("method_deprecated", "deprecated_endpoint", "unknown_method"),
}


def of_status(status: int) -> str:
    return BY_STATUS.get(status, UNREACHABLE)


def action(code: str) -> Action:
    if code in SIGNED_OUT:
        return "refresh_credentials"
    return "retry_by_runtime" if code in TEMPORARY else "upstream_unblock"
