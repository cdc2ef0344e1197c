"""From Slack's JSON to the records of everything but messages.

A record's field is read from the key of the same name, unless `_PATHS` gives it another place.
Every function raises `Unreadable` for JSON of another shape than Slack documents.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from slackmodel import payloads, records, timestamps
from slackmodel.payloads import Unreadable
from slackmodel.records import Data

T = TypeVar("T")
R = TypeVar("R", bound=Data)

_IN_PROFILE = (
    *("real_name_normalized", "display_name", "display_name_normalized", "first_name", "last_name"),
    *("email", "phone", "title", "status_text", "status_emoji", "status_expiration"),
)
_PATHS: dict[type[Data], dict[str, str]] = {
    records.WorkspaceRecord: {"authenticated_bot_id": "bot_id"},
    records.ChannelRecord: {
        "topic": "topic.value",
        "topic_creator": "topic.creator",
        "topic_last_set": "topic.last_set",
        "purpose": "purpose.value",
        "purpose_creator": "purpose.creator",
        "purpose_last_set": "purpose.last_set",
        "canvas_file_id": "properties.canvas.file_id",
    },
    records.UserRecord: {
        **{name: f"profile.{name}" for name in _IN_PROFILE},
        "image_192_url": "profile.image_192",
        "enterprise_id": "enterprise_user.enterprise_id",
    },
    records.FileRecord: {"uploader_id": "user"},
    records.CanvasRecord: {"author_id": "user", "content_bytes": "size"},
    records.UserGroupRecord: {
        "member_ids": "users",
        "channel_ids": "prefs.channels",
        "created": "date_create",
        "updated": "date_update",
    },
    records.ReminderRecord: {"creator_id": "creator", "user_id": "user"},
}
# Empty ids and markers become null. Empty free text stays as it is.
_NULL_IF_EMPTY = {
    *("creator", "topic_creator", "purpose_creator", "user", "uploader_id", "author_id"),
    *("authenticated_bot_id", "enterprise_id", "canvas_file_id", "quip_thread_id"),
    *("status_text", "status_emoji", "color", "two_factor_type", "external_type"),
}
# Each of these is another field's seconds as an ISO time.
_ISO_TIME_OF = {
    "created_at": "created",
    "updated_at": "updated",
    "scheduled_at": "time",
    "completed_at": "complete_ts",
}


class PinnedCanvas(msgspec.Struct):
    """What a channel says of its own canvas."""

    file_id: str | None = None
    is_empty: bool | None = None
    quip_thread_id: str | None = None


def workspace(
    key: str, name: str, url: str, enterprise: str, user: str, username: str, data: bytes
) -> records.WorkspaceRecord:
    json = payloads.json_object(data)
    icon = _at(json, "icon.image_230") or _at(json, "icon.image_102")
    own = {"id": key, "name": name, "url": url, "enterprise_id": enterprise, "icon_url": icon}
    signed_in = {"authenticated_user_id": user, "authenticated_username": username}
    return _record(records.WorkspaceRecord, json, **own, **signed_in, fetched_at="")


def channel(key: str, data: bytes) -> records.ChannelRecord:
    json = payloads.json_object(data)
    canvas = _at(json, "properties.canvas")
    return _record(
        records.ChannelRecord,
        json,
        id=key,
        has_canvas=None if canvas is None else not _as(PinnedCanvas, canvas).is_empty,
        posting_restricted=_at(json, "properties.posting_restricted_to.type") is not None,
        threads_restricted=_at(json, "properties.threads_restricted_to.type") is not None,
    )


def pinned_canvas(_: str, data: bytes) -> PinnedCanvas:
    return _as(PinnedCanvas, _at(payloads.json_object(data), "properties.canvas") or {})


def channel_stats(day: str, key: str, data: bytes) -> records.ChannelStatsRecord:
    own = {"id": f"{key}:{day}", "channel_id": key, "observed_on": day}
    return _record(records.ChannelStatsRecord, payloads.json_object(data), **own)


def memberships(channel: str, data: bytes) -> list[Data]:
    users = _as(list[str], payloads.anything(data))
    return [records.MembershipRecord(f"{channel}:{user}", channel, user) for user in users]


def user(key: str, username: str, data: bytes) -> records.UserRecord:
    return _record(records.UserRecord, payloads.json_object(data), id=key, name=username)


def file(key: str, mode: str, url: str, data: bytes) -> records.FileRecord:
    return _record(records.FileRecord, _file_json(data, url), id=key, mode=mode)


def canvas(
    pinned: Mapping[str, PinnedCanvas], key: str, channel: str, message: int, url: str, data: bytes
) -> records.CanvasRecord:
    """`pinned` is by file id. `message` is slackdump's number for the message that shared it."""
    json, pin = _file_json(data, url), pinned.get(key) or PinnedCanvas()
    return _record(
        records.CanvasRecord,
        json,
        id=key,
        file_id=key,
        channel_id=channel or None,
        message_id=None if message is None else str(message),
        is_empty=pin.is_empty,
        quip_thread_id=pin.quip_thread_id,
        content_markdown=None,
        updated=json.get("timestamp" if json.get("updated") is None else "updated"),
    )


def star(data: bytes) -> records.StarRecord:
    json = payloads.json_object(data)
    channel = json.get("channel") or json.get("group")
    ts, file = _at(json, "message.ts"), _at(json, "file.id")
    key = [json.get("type") or "star", channel, ts, file, _at(json, "comment.id")]
    return _record(
        records.StarRecord,
        {},
        id=":".join(_as(list[str], list(filter(None, key)))),
        item_type=json.get("type"),
        target_id=file or ts or channel,
        channel_id=channel,
        message_ts=ts,
        file_id=file,
        user_id=_at(json, "message.user"),
        starred_at=timestamps.iso_epoch(_as(int, json.get("date_create") or 0)),
    )


def user_group(data: bytes) -> records.UserGroupRecord:
    json = payloads.json_object(data)
    deleted = None if (at := json.get("date_delete")) is None else _as(int, at) > 0
    return _record(records.UserGroupRecord, json, deleted=deleted)


def reminder(data: bytes) -> records.ReminderRecord:
    return _record(records.ReminderRecord, payloads.json_object(data))


def read_state(channel: str, data: bytes) -> records.ReadStateRecord:
    json = payloads.json_object(data)
    read = timestamps.iso(timestamps.parse(_as(str, json.get("last_read") or "")) or 0)
    own = {"id": channel, "channel_id": channel, "last_read": read, "last_read_at": read}
    return _record(records.ReadStateRecord, json, **own, fetched_at="")


def _file_json(data: bytes, url: str) -> dict[str, Any]:
    json = payloads.json_object(data)
    return json | {"url_private": url} if json.get("url_private") is None else json


def _record(kind: type[R], json: dict[str, Any], **given: object) -> R:
    names = kind.__struct_fields__
    times = [name for name in _ISO_TIME_OF if name in names]
    moved = {name: _at(json, path) for name, path in _PATHS.get(kind, {}).items()}
    fields = dict.fromkeys(names) | json | moved | given | dict.fromkeys(times)
    fields |= {name: None for name in _NULL_IF_EMPTY.intersection(names) if fields[name] == ""}
    record = _as(kind, fields)
    for name in times:
        setattr(record, name, timestamps.iso_epoch(getattr(record, _ISO_TIME_OF[name])))
    return record


def _at(node: Any, path: str) -> Any:
    for key in path.split("."):
        if node is not None and not isinstance(node, dict):
            raise Unreadable
        node = node.get(key) if node else None
    return node


def _as(shape: type[T], value: object) -> T:
    """Quoted numbers are accepted."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError:
        raise Unreadable from None
