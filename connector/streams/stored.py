"""The policy's rules on copies, for records that a store holds as JSON."""

import msgspec

from connector import timestamps
from connector.policy.copies import Recency
from connector.policy.receipts import encode
from connector.streams.records import Content, File

_KINDS: dict[str, type[File] | type[Content]] = {File.stream: File, Content.stream: Content}
STREAMS_WITH_FILES = frozenset(_KINDS)


class _Edit(msgspec.Struct):
    edited_ts: str | None = None
    is_tombstone: bool | None = None


def recency_shown(stream: str, json: str) -> Recency:
    """All that a record says of its own age."""
    edit = msgspec.json.decode(json, type=_Edit) if stream == "messages" else _Edit()
    return Recency(
        timestamps.END if edit.is_tombstone else timestamps.parse(edit.edited_ts) or 0, 0
    )


def has_placeholder(stream: str, json: bytes) -> bool:
    return msgspec.json.decode(json, type=_KINDS[stream]).has_placeholder()


def with_real_files(stream: str, *, newer: bytes, older: bytes) -> bytes:
    kind = _KINDS[stream]
    return encode(msgspec.json.decode(newer, type=kind).over(msgspec.json.decode(older, type=kind)))
