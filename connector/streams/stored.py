"""The policy's rules on copies, for records that a store holds as JSON."""

from functools import cache
from typing import get_type_hints

import msgspec

from connector import timestamps
from connector.policy.changes import Data
from connector.policy.copies import Recency
from connector.policy.receipts import encode
from connector.streams import records
from connector.streams.records import Attachment, Content, File

_KINDS: dict[str, type[File] | type[Content]] = {File.stream: File, Content.stream: Content}
STREAMS_WITH_FILES = frozenset(_KINDS)


class _Edit(msgspec.Struct):
    edited_ts: str | None = None
    is_tombstone: bool | None = None


class _Shape(msgspec.Struct):
    """A field that a narrowed run left out rules nothing out."""

    has_blocks: bool = True
    has_files: bool = True
    attachment_count: int | None = timestamps.END
    reaction_count: int | None = 1
    subtype: str | None = None


def is_intact(stream: str, json: bytes) -> bool:
    """Whether it is a record of that stream, whole or cut down to some fields."""
    try:
        _checker(stream).decode(json.decode())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True


@cache
def _checker(stream: str) -> msgspec.json.Decoder[object]:
    kinds = (kind for kind in vars(records).values() if getattr(kind, "stream", None) == stream)
    kind: type[Data] = next(kinds, Data)
    types = get_type_hints(kind)
    fields = [
        (name, types[name], msgspec.NODEFAULT if name == "id" else None)
        for name in kind.__struct_fields__
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Checked", fields))


def can_ride_on(message: bytes, stream: str, rider: str) -> bool:
    """False if the message's own counts show that the rider is of an earlier copy."""
    shape, fields = msgspec.json.decode(message, type=_Shape), msgspec.json.decode(rider)
    if stream == Attachment.stream:
        return bool(fields.get("index", 0) < (shape.attachment_count or 0))
    if stream != Content.stream:
        return bool(shape.reaction_count)
    is_old_file_message = (shape.subtype or "").startswith("file_")
    has_parts = shape.has_blocks or shape.has_files or shape.attachment_count or is_old_file_message
    return bool(has_parts or not any(map(fields.get, ("block_texts", "attachment_texts", "files"))))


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
