"""Decoding the stored records of messages and of what rides on them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from runner.errors import DamagedRow
from runner.store import Store
from slackmodel.records import ContentRecord

T = TypeVar("T")


class _Message(Protocol):
    id: str
    channel_id: str
    has_attachments: bool | None


class Attachment(Struct, gc=False):
    message_id: str
    title: str | None = None
    text: str | None = None
    fallback: str | None = None

    @property
    def shown(self) -> str | None:
        return "\n".join(filter(None, [self.title, self.text])) or self.fallback


def decoder(shape: type[T]) -> Callable[[str, str | bytes], T]:
    """It takes a record's key and its JSON."""
    decode = msgspec.json.Decoder(shape).decode

    def checked(key: str, json: str | bytes) -> T:
        try:
            return decode(json)
        except (msgspec.DecodeError, RecursionError):
            raise DamagedRow("records", key) from None

    return checked


decode_fields = decoder(dict[str, Any])
decode_content, decode_attachment = decoder(ContentRecord), decoder(Attachment)


def contents(
    store: Store, connection: str, messages: Sequence[_Message]
) -> dict[str, ContentRecord]:
    """By message id. Attachments stand in for contents that have not been collected yet."""
    rows = store.records.get(
        connection, ContentRecord.stream, [f"{m.id}:content" for m in messages]
    )
    found = {c.message_id: c for c in (decode_content(row.key, row.json) for row in rows)}
    lacking = {m.id: m for m in messages if m.has_attachments and m.id not in found}
    texts = defaultdict(list)
    for row in store.records.below(connection, "message_attachments", list(lacking)):
        if (attachment := decode_attachment(row.key, row.json)).shown:
            texts[attachment.message_id].append(attachment.shown)
    for key, shown in texts.items():
        found[key] = ContentRecord("", key, lacking[key].channel_id, None, None, [], shown, [], [])
    return found
