"""The parts of Slack's JSON that records are made from. The rest is never decoded."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from connector.errors import Unreadable
from protocol.lines import storable

T = TypeVar("T")


def decoder(shape: type[T]) -> Callable[[bytes | None], T]:
    """A decoder that mends broken text and quoted numbers, and raises Unreadable for worse."""
    strict = msgspec.json.Decoder(shape).decode
    lenient = msgspec.json.Decoder(shape, strict=False).decode

    def decode(data: bytes | None) -> T:
        if data is None:
            raise Unreadable
        try:
            try:
                return strict(data)
            except (msgspec.DecodeError, UnicodeDecodeError):
                return lenient(storable(data.decode(errors="replace").encode()))
        except (msgspec.DecodeError, RecursionError):
            raise Unreadable from None

    return decode


class Payload(Struct, gc=False):
    pass


class Edit(Payload):
    ts: str | None = None
    user: str | None = None


class Metadata(Payload):
    event_type: str | None = None


class Reaction(Payload):
    name: str | None = None
    count: int | None = None
    users: list[str] | None = None


class Attachment(Payload):
    fallback: str | None = None
    service_name: str | None = None
    service_icon: str | None = None
    title: str | None = None
    title_link: str | None = None
    text: str | None = None
    from_url: str | None = None
    image_url: str | None = None
    thumb_url: str | None = None
    author_name: str | None = None
    author_link: str | None = None
    color: str | None = None


class Message(Payload):
    type: str | None = None
    ts: str | None = None
    subtype: str | None = None
    user: str | None = None
    bot_id: str | None = None
    text: str | None = None
    team: str | None = None
    team_id: str | None = None
    client_msg_id: str | None = None
    thread_ts: str | None = None
    parent_user_id: str | None = None
    reply_count: int | None = None
    reply_users: list[str] | None = None
    latest_reply: str | None = None
    edited: Edit | None = None
    metadata: Metadata | None = None
    pinned_to: list[str] | None = None
    reactions: list[Reaction] | None = None
    attachments: list[Attachment | None] | None = None
    files: list[Raw] | None = None
    # Old messages have one file, and no list.
    file: Raw = Raw()
    blocks: Raw = Raw()


class Extras(Payload):
    """What else a message shows. Any of it may have any shape, and none makes a row unreadable."""

    blocks: Raw = Raw()
    attachments: Raw = Raw()
    files: Any = None
    file: Any = None
    comment: Any = None
    room: Any = None
    username: Any = None
    bot_profile: Any = None
    user_profile: Any = None
    user_team: Any = None


class Root(Payload):
    """The thread's parent, as a broadcast reply carries it."""

    reply_count: int | None = None
    latest_reply: str | None = None


class Broadcast(Payload):
    root: Root | None = None


class Icon(Payload):
    image_230: str | None = None
    image_102: str | None = None


class Workspace(Payload):
    domain: str | None = None
    email_domain: str | None = None
    enterprise_name: str | None = None
    bot_id: str | None = None
    icon: Icon | None = None


class Note(Payload):
    """A channel's topic or purpose."""

    value: str | None = None
    creator: str | None = None
    last_set: int | None = None


class Canvas(Payload):
    file_id: str | None = None
    is_empty: bool | None = None
    quip_thread_id: str | None = None


class Restriction(Payload):
    type: list[str] | None = None


class Properties(Payload):
    canvas: Canvas | None = None
    posting_restricted_to: Restriction | None = None
    threads_restricted_to: Restriction | None = None


class Channel(Payload):
    name: str | None = None
    name_normalized: str | None = None
    is_channel: bool | None = None
    is_group: bool | None = None
    is_im: bool | None = None
    is_mpim: bool | None = None
    is_private: bool | None = None
    is_shared: bool | None = None
    is_ext_shared: bool | None = None
    is_org_shared: bool | None = None
    is_archived: bool | None = None
    is_general: bool | None = None
    is_member: bool | None = None
    is_read_only: bool | None = None
    creator: str | None = None
    created: int | None = None
    topic: Note | None = None
    purpose: Note | None = None
    user: str | None = None
    shared_team_ids: list[str] | None = None
    context_team_id: str | None = None
    previous_names: list[str] | None = None
    num_members: int | None = None
    properties: Properties | None = None

    @property
    def kind(self) -> str:
        """The channel's type, as slackdump's `-chan-types` spells it."""
        if self.is_im or self.is_mpim:
            return "im" if self.is_im else "mpim"
        return "private_channel" if self.is_private or self.is_group else "public_channel"


class Profile(Payload):
    real_name_normalized: str | None = None
    display_name: str | None = None
    display_name_normalized: str | None = None
    first_name: str | None = None
    last_name: str | None = None
    email: str | None = None
    phone: str | None = None
    title: str | None = None
    status_text: str | None = None
    status_emoji: str | None = None
    status_expiration: int | None = None
    image_192: str | None = None


class Enterprise(Payload):
    enterprise_id: str | None = None


class User(Payload):
    team_id: str | None = None
    name: str | None = None
    real_name: str | None = None
    profile: Profile | None = None
    tz: str | None = None
    tz_label: str | None = None
    tz_offset: int | None = None
    color: str | None = None
    is_bot: bool | None = None
    is_admin: bool | None = None
    is_owner: bool | None = None
    is_primary_owner: bool | None = None
    is_restricted: bool | None = None
    is_ultra_restricted: bool | None = None
    is_stranger: bool | None = None
    is_invited_user: bool | None = None
    is_app_user: bool | None = None
    deleted: bool | None = None
    has_2fa: bool | None = None
    two_factor_type: str | None = None
    enterprise_user: Enterprise | None = None
    updated: int | None = None


class File(Payload):
    name: str | None = None
    title: str | None = None
    mimetype: str | None = None
    filetype: str | None = None
    pretty_type: str | None = None
    size: int | None = None
    created: int | None = None
    updated: int | None = None
    timestamp: int | None = None
    user: str | None = None
    is_public: bool | None = None
    is_external: bool | None = None
    is_starred: bool | None = None
    external_type: str | None = None
    permalink: str | None = None
    url_private: str | None = None
    original_w: int | None = None
    original_h: int | None = None


message = decoder(Message)
extras = decoder(Extras)
anything = decoder(object)
broadcast = decoder(Broadcast)
workspace = decoder(Workspace)
channel = decoder(Channel)
members = decoder(list[str])
user = decoder(User)
file = decoder(File)
