"""The records of the reference connector's fourteen streams, and of two more that are ours.

The manifest's schemas are derived from these.

A `fetched_at` field stays empty until its record is sent, so that it is never a change.
"""

from typing import Annotated, ClassVar

from msgspec import Struct, field

from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.document.nodes import Document, SharedFile

CONNECTOR_KEY = "slack"
CHANNEL_ID = lazy_pattern(r"[CDG][A-Z0-9]{1,31}")
# Of a file that is past the plan's limit, deleted or out of reach, Slack gives only the id.
PLACEHOLDER_MODES = ("hidden_by_limit", "tombstone", "")
JOINS_AND_LEAVES = ("channel_join", "channel_leave", "group_join", "group_leave")
# The subtype of a tombstone that an export's edit log gave.
LOGGED_DELETION = "message_deleted"

Instant = Annotated[str, "date-time"]
Day = Annotated[str, "date"]


class PublicFields(Struct):
    """The fields of the `messages` cursor that the reference connector and the repair share."""

    last_ts: str | None = None
    channel_last_ts: dict[str, str] | None = None
    observed_channel_ids: list[str] | None = None
    archive_dir: str | None = None
    fetched_at: str | None = None


class Data(Struct, gc=False):
    """The base of every stream's records."""

    stream: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ("id",)
    # Whether the record's absence from a complete newer copy means that it was removed.
    removable: ClassVar[bool] = False

    id: str

    @property
    def item_key(self) -> str:
        """The same for all the records that come from one message, or from one member list."""
        return self.id

    def last_edit(self) -> int:
        """The time of the last edit that the record shows; zero if it shows none."""
        return 0

    def last_event(self) -> int:
        """The time of the latest change of any kind that the record itself shows."""
        return self.last_edit()


class WorkspaceRecord(Data):
    """The workspace, and who is signed in to it."""

    stream = "workspace"

    name: str | None
    domain: str | None
    email_domain: str | None
    enterprise_id: str | None
    enterprise_name: str | None
    url: str | None
    icon_url: str | None
    authenticated_user_id: str | None
    authenticated_username: str | None
    authenticated_bot_id: str | None
    fetched_at: Instant = ""


class ChannelRecord(Data):
    """Channels, direct messages and group conversations."""

    stream = "channels"

    name: str | None
    name_normalized: str | None
    is_channel: bool | None
    is_group: bool | None
    is_im: bool | None
    is_mpim: bool | None
    is_private: bool | None
    is_shared: bool | None
    is_ext_shared: bool | None
    is_org_shared: bool | None
    is_archived: bool | None
    is_general: bool | None
    is_member: bool | None
    is_read_only: bool | None
    creator: str | None
    created: int | None
    created_at: Instant | None
    topic: str | None
    topic_creator: str | None
    topic_last_set: int | None
    purpose: str | None
    purpose_creator: str | None
    purpose_last_set: int | None
    user: str | None
    shared_team_ids: list[str] | None
    context_team_id: str | None
    previous_names: list[str] | None
    has_canvas: bool | None
    canvas_file_id: str | None
    posting_restricted: bool | None
    threads_restricted: bool | None

    @property
    def kind(self) -> str:
        """The channel's type, as slackdump's `-chan-types` spells it."""
        if self.is_im or self.is_mpim:
            return "im" if self.is_im else "mpim"
        return "private_channel" if self.is_private or self.is_group else "public_channel"


class ChannelStatsRecord(Data):
    """Each channel's member count, once a day."""

    stream = "channel_stats"
    required = ("id", "channel_id", "observed_on")

    channel_id: str
    observed_on: Day
    num_members: int | None


class MembershipRecord(Data):
    """Who is in which channel."""

    stream = "channel_memberships"
    required = ("id", "channel_id", "user_id")
    removable = True

    channel_id: str
    user_id: str
    fetched_at: Instant = ""

    @property
    def item_key(self) -> str:
        return self.channel_id


class UserRecord(Data):
    """People and bots, with their profiles."""

    stream = "users"

    team_id: str | None
    name: str | None
    real_name: str | None
    real_name_normalized: str | None
    display_name: str | None
    display_name_normalized: str | None
    first_name: str | None
    last_name: str | None
    email: str | None
    phone: str | None
    title: str | None
    status_text: str | None
    status_emoji: str | None
    status_expiration: int | None
    tz: str | None
    tz_label: str | None
    tz_offset: int | None
    color: str | None
    is_bot: bool | None
    is_admin: bool | None
    is_owner: bool | None
    is_primary_owner: bool | None
    is_restricted: bool | None
    is_ultra_restricted: bool | None
    is_stranger: bool | None
    is_invited_user: bool | None
    is_app_user: bool | None
    deleted: bool | None
    has_2fa: bool | None
    two_factor_type: str | None
    image_192_url: str | None
    enterprise_id: str | None
    updated: int | None


class MessageRecord(Data):
    """Messages and thread replies, each as it was last fetched."""

    stream = "messages"
    required = ("id", "channel_id", "ts")

    # The defaults are the usual values, which the store's own tables leave out.
    channel_id: str = ""
    user_id: str | None = None
    bot_id: str | None = None
    team_id: str | None = None
    client_msg_id: str | None = None
    ts: str = ""
    sent_at: Instant = ""
    thread_ts: str | None = None
    parent_user_id: str | None = None
    is_thread_parent: bool | None = False
    reply_count: int | None = None
    reply_user_ids: list[str] | None = None
    latest_reply: str | None = None
    subtype: str | None = None
    is_tombstone: bool | None = False
    text: str | None = None
    edited_ts: str | None = None
    edited_by: str | None = None
    has_files: bool | None = False
    file_count: int | None = 0
    has_attachments: bool | None = False
    attachment_count: int | None = None
    has_blocks: bool | None = False
    reaction_count: int | None = 0
    is_pinned: bool | None = False
    pinned_to: list[str] | None = None
    metadata_event_type: str | None = None

    def last_edit(self) -> int:
        """A tombstone counts as the last edit that there can be."""
        if self.is_tombstone:
            return timestamps.END
        return timestamps.parse(self.edited_ts) or 0 if self.edited_ts else 0

    def last_event(self) -> int:
        return max(self.last_edit(), timestamps.parse(self.latest_reply) or 0)


class Rider(Data):
    """A record that belongs to a message, and comes and goes with that message's copies."""

    removable = True

    message_id: str
    channel_id: str

    @property
    def item_key(self) -> str:
        return self.message_id


class ContentRecord(Rider):
    """What a message shows besides its text: blocks, attachments, files and its author's name."""

    stream = "message_contents"
    required = ("id", "message_id", "channel_id")

    # The name that a bot, or someone from another workspace, posted under.
    author_name: str | None
    # Who wrote an old file comment.
    author_id: str | None
    # These two are in Slack's markup, like a message's text.
    block_texts: list[str]
    attachment_texts: list[str]
    files: list[SharedFile]
    # The types of the blocks whose text the archive does not have.
    lost_blocks: list[str]
    # The emoji of reactions that Slack counts without listing anyone, and so have no records.
    unlisted_reactions: list[str] = field(default_factory=list)
    # All that it shows, its text included. None in a record that 0.2.0 made.
    document: Document | None = None


class VersionRecord(Rider):
    """What a message said before it was edited or deleted."""

    stream = "message_versions"
    required = ("id", "message_id", "channel_id")
    removable = False

    # The edit that made it; None for the message as it was sent.
    edited_ts: str | None
    text: str
    files: list[SharedFile] = field(default_factory=list)
    # None if its text is all that it showed.
    document: Document | None = None


class AttachmentRecord(Rider):
    """Link previews and bot attachments on messages."""

    stream = "message_attachments"
    required = ("id", "message_id", "channel_id", "index")

    index: int
    fallback: str | None
    service_name: str | None
    service_icon: str | None
    title: str | None
    title_link: str | None
    text: str | None
    from_url: str | None
    image_url: str | None
    thumb_url: str | None
    author_name: str | None
    author_link: str | None
    color: str | None


class ReactionRecord(Rider):
    """One person's emoji on one message."""

    stream = "reactions"
    required = ("id", "message_id", "channel_id", "user_id", "emoji")

    user_id: str
    emoji: str


class FileRecord(Data):
    """What is known about shared files, without their contents."""

    stream = "files"

    name: str | None
    title: str | None
    mimetype: str | None
    filetype: str | None
    pretty_type: str | None
    size: int | None
    created: int | None
    created_at: Instant | None
    uploader_id: str | None
    is_public: bool | None
    is_external: bool | None
    is_starred: bool | None
    external_type: str | None
    mode: str | None
    permalink: str | None
    url_private: str | None
    original_w: int | None
    original_h: int | None


class CanvasRecord(Data):
    """What is known about canvases, without their contents."""

    stream = "canvases"
    required = ("id", "file_id")

    file_id: str
    channel_id: str | None
    message_id: str | None
    title: str | None
    name: str | None
    author_id: str | None
    is_empty: bool | None
    quip_thread_id: str | None
    content_bytes: int | None
    content_markdown: str | None
    mimetype: str | None
    filetype: str | None
    pretty_type: str | None
    created: int | None
    created_at: Instant | None
    updated: int | None
    updated_at: Instant | None
    permalink: str | None
    url_private: str | None


class StarRecord(Data):
    """Starred items. Slack leaves newly saved items out of this list."""

    stream = "stars"
    removable = True

    item_type: str | None
    target_id: str | None
    channel_id: str | None
    message_ts: str | None
    file_id: str | None
    user_id: str | None
    starred_at: Instant | None


class UserGroupRecord(Data):
    """User groups and their members, on paid plans."""

    stream = "user_groups"

    team_id: str | None
    handle: str | None
    name: str | None
    description: str | None
    is_external: bool | None
    is_subteam: bool | None
    member_ids: list[str] | None
    channel_ids: list[str] | None
    created: int | None
    created_at: Instant | None
    updated: int | None
    deleted: bool | None


class ReminderRecord(Data):
    """Reminders set by or for the signed-in user. Slack leaves new ones out of this list."""

    stream = "reminders"
    removable = True

    creator_id: str | None
    user_id: str | None
    text: str | None
    recurring: bool | None
    time: int | None
    scheduled_at: Instant | None
    complete_ts: int | None
    completed_at: Instant | None


class ReadStateRecord(Data):
    """How far each direct or group conversation has been read."""

    stream = "dm_read_states"
    required = ("id", "channel_id")

    channel_id: str
    last_read: Instant | None
    last_read_at: Instant | None
    unread_count: int | None
    unread_count_display: int | None
    fetched_at: Instant = ""


STREAMS: dict[str, type[Data]] = {
    kind.stream: kind
    for kind in (*Data.__subclasses__(), *Rider.__subclasses__())
    if kind is not Rider
}
# What one copy of a message yields. All of them share the `messages` cursor.
MESSAGE_KINDS = (MessageRecord, ReactionRecord, AttachmentRecord, ContentRecord, VersionRecord)
MESSAGE_STREAMS = tuple(kind.stream for kind in MESSAGE_KINDS)
# Those that tell what a message shows now.
CURRENT_STREAMS = MESSAGE_STREAMS[:-1]
# Those that the reference connector does not have.
OWN_STREAMS = (ContentRecord.stream, VersionRecord.stream)
WEB_STREAMS = ("stars", "user_groups", "reminders", "dm_read_states")
