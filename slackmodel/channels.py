"""What kind of conversation a channel is, and what it is called."""

import re
from typing import Literal

from protocol.patterns import lazy_pattern
from slackmodel.document import markup
from slackmodel.records import ChannelRecord

Kind = Literal[
    "public", "private", "direct_message", "group_message", "file_conversation", "unknown"
]
# Those that are named for their people.
DIRECT: tuple[Kind, ...] = ("direct_message", "group_message")
# The comments on a canvas or a list are a channel named `FC:<file id>:<title>`.
_FILE_CONVERSATION = lazy_pattern(r"FC:(\w+):(.*)", re.DOTALL)


def kind(channel: ChannelRecord) -> Kind:
    return (
        "file_conversation" if _FILE_CONVERSATION.match(channel.name or "") else audience(channel)
    )


def audience(channel: ChannelRecord) -> Kind:
    """slackdump's conversion of an export denies every kind, and so tells nothing."""
    if channel.is_mpim:
        return "group_message"
    if channel.is_im or channel.id.startswith("D"):
        return "direct_message"
    if channel.is_private or channel.is_group:
        return "private"
    is_public = channel.name and channel.is_channel is not False and channel.id.startswith("C")
    return "public" if is_public else "unknown"


def name(channel: ChannelRecord) -> str | None:
    """A file conversation goes by its file's title."""
    file = _FILE_CONVERSATION.match(channel.name or "")
    return markup.unescaped(file[2]) or file[1] if file else channel.name or None
