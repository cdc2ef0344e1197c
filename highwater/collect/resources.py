"""The resource map that narrows a run, from a request body or from `--resources`."""

from highwater.errors import InvalidRequest
from protocol.errors import quoted
from slackmodel.records import CHANNEL_ID, STREAMS

MAX_RESOURCES = 20_000
MAX_KEY_LENGTH = 512

Resources = dict[str, list[str]]


def from_option(text: str) -> Resources:
    """`messages:C1|C2,users:U1`, not yet checked."""
    resources: Resources = {}
    for part in text.split(","):
        stream, colon, values = part.partition(":")
        if not colon:
            raise InvalidRequest(
                f"--resources has {quoted(part)} without a stream. Write 'messages:C1|C2'."
            )
        resources.setdefault(stream.strip(), []).extend(v.strip() for v in values.split("|"))
    return resources


def checked(resources: Resources | None) -> Resources | None:
    """Duplicates and empty strings are dropped."""
    if resources is None:
        return None
    if not resources:
        raise InvalidRequest("`resources` names no stream. Leave it out to collect everything.")
    result: Resources = {}
    for stream, given in resources.items():
        if stream not in STREAMS:
            raise InvalidRequest(f"Unknown stream {quoted(stream)}. Use: {', '.join(STREAMS)}.")
        values = result[stream] = list(dict.fromkeys(filter(None, given)))
        if not 0 < len(values) <= MAX_RESOURCES:
            raise InvalidRequest(f"Give {stream} between 1 and {MAX_RESOURCES:,} resources.")
        for value in values:
            if stream == "messages" and not CHANNEL_ID.fullmatch(value):
                raise InvalidRequest(f"{quoted(value)} is not a channel id like C0123ABCD.")
            if len(value) > MAX_KEY_LENGTH or not value.isprintable():
                raise InvalidRequest(f"{quoted(value)} is not a key of {stream}.")
    return result
