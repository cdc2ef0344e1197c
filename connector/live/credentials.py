"""Asking the runtime for the credentials that the environment lacks."""

from connector.errors import ConnectorError
from connector.settings import Settings
from connector.streams.input import Input
from connector.streams.output import Output
from protocol.errors import ProtocolError
from protocol.messages import Interaction, InteractionResponse

_REQUEST_ID = "slack_credentials"
_FIELDS = {
    "SLACK_WORKSPACE": {"type": "string", "description": "Workspace (acme, for acme.slack.com)"},
    "SLACK_TOKEN": {"type": "string", "format": "password", "description": "Token (xoxc-…)"},
    "SLACK_COOKIE": {"type": "string", "format": "password", "description": "Cookie d (xoxd-…)"},
}


def complete(settings: Settings, input: Input, output: Output) -> None:
    """Fill in `settings`, or fail."""
    missing = settings.missing_credentials()
    if not missing:
        return
    properties = {name: _FIELDS[name] for name in missing}
    schema = {"type": "object", "properties": properties, "required": missing}
    output.message(Interaction(_REQUEST_ID, "credentials", "Sign in to Slack", schema, 1800))
    try:
        reply = input.message()
    except ProtocolError as error:
        raise _bad_reply(error.detail) from None
    if reply is not None:
        if not isinstance(reply, InteractionResponse) or reply.request_id != _REQUEST_ID:
            raise _bad_reply("it does not answer the request")
        given = reply.data or {} if reply.status == "success" else {}
        settings.environment |= {n: given[n] for n in missing if isinstance(given.get(n), str)}
    if missing := settings.missing_credentials():
        raise ConnectorError(
            "credentials_missing",
            f"Live collection needs credentials: set {', '.join(missing)}. To read an existing "
            "archive instead, set SLACK_ARCHIVE or pass --archive.",
            "refresh_credentials",
        )


def _bad_reply(fault: str) -> ConnectorError:
    message = f"Invalid INTERACTION_RESPONSE: {fault}."
    return ConnectorError("invalid_response", message, "not_retriable")
