"""The addresses of the views."""

import re
from urllib.parse import quote, urlencode

from highwater.dates import micros_of
from protocol.patterns import lazy_pattern
from slackmodel import timestamps

OF_CONNECTION = "/ui/c/{connection_id:str}"
SEARCH_ALL = "/ui/search"
# How many words an address may ask to have highlighted.
MAX_MARKS = 20
_FOLLOWABLE = lazy_pattern(r"(?:https?://|mailto:|tel:)[^\s\0]+", re.IGNORECASE)


def is_followable(url: str | None) -> bool:
    """Any other scheme could run something, so its address is shown and not linked."""
    return bool(_FOLLOWABLE.fullmatch(url or ""))


def to(connection: str, *parts: str, **parameters: object) -> str:
    path = "/".join(quote(part, safe=":@") for part in (connection, *parts))
    return _with(f"/ui/c/{path}", parameters)


def to_search(connection: str | None, **parameters: object) -> str:
    """Without a connection, the search of all."""
    return to(connection, "search", **parameters) if connection else _with(SEARCH_ALL, parameters)


def to_gap(connection: str, channel: str, gap_id: str, since: str | None) -> str:
    """With the messages that come before it."""
    if not since:
        return f"{to(connection, 'channels', channel, since='1970')}#{gap_id}"
    around = f"{channel}:{timestamps.text(micros_of(since))}"
    return f"{to(connection, 'channels', channel, around=around)}#{gap_id}"


def to_task(id: str) -> str:
    return f"/ui/tasks/{id}"


def anchor(message_id: str) -> str:
    return f"m{message_id.partition(':')[2]}"


def _with(path: str, parameters: dict[str, object]) -> str:
    """Those that are empty are left out."""
    given = {name: value for name, value in parameters.items() if value}
    return f"{path}?{urlencode(given, doseq=True, safe=':')}" if given else path
