"""The policy's rules on copies, for records that a store holds as JSON."""

from functools import cache
from typing import get_type_hints

import msgspec

from slackmodel import records, timestamps
from slackmodel.records import AttachmentRecord, ContentRecord, Data, FileRecord

_KINDS: dict[str, type[FileRecord] | type[ContentRecord]] = {
    FileRecord.stream: FileRecord,
    ContentRecord.stream: ContentRecord,
}
STREAMS_WITH_FILES = frozenset(_KINDS)


class Recency(msgspec.Struct, frozen=True, order=True, gc=False):
    """The one rule: the later edit wins, and of copies with the same edit, the later fetch."""

    edited: int = 0
    fetched: int = 0

    def __str__(self) -> str:
        return f"{self.edited}:{self.fetched}"

    @classmethod
    def parse(cls, text: str) -> "Recency":
        return cls(*map(int, text.split(":")))

    def is_older_than(self, stored: "Recency", now: int) -> bool:
        """Only edits count if its own fetch time is unknown, or the stored one is in the future."""
        can_compare = self.fetched and stored.fetched <= now
        return self < stored if can_compare else self.edited < stored.edited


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
    if stream == AttachmentRecord.stream:
        return bool(fields.get("index", 0) < (shape.attachment_count or 0))
    if stream != ContentRecord.stream:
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
    return msgspec.json.encode(
        msgspec.json.decode(newer, type=kind).over(msgspec.json.decode(older, type=kind))
    )
