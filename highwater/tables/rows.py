"""Highwater's own model of Slack. Each struct is a table, and each of its fields a column.

Every table also has the column `connector_instance_id`. Times are microseconds.
"""

from typing import ClassVar, Literal

import msgspec
from msgspec import Struct, field

from slackmodel import timestamps
from slackmodel.channels import Kind
from slackmodel.document import markup
from slackmodel.document.nodes import Document, SharedFile
from slackmodel.records import MessageRecord

FileState = Literal["kept", "link_only", "gone", "failed", "too_large", "external"]
KeptKind = Literal["file", "avatar", "emoji", "earlier"]


class TableRow(Struct, gc=False):
    table: ClassVar[str]
    key: ClassVar[tuple[str, ...]] = ("id",)


class Details(MessageRecord, omit_defaults=True):
    """A message's record, less what has a column, and by emoji the people who reacted."""

    reactions: dict[str, list[str]] = field(default_factory=dict)


class Contents(Struct, omit_defaults=True, gc=False):
    """What a message shows."""

    document: Document
    files: list[SharedFile] = field(default_factory=list)
    # The name that it was posted under.
    author_name: str | None = None
    lost_blocks: list[str] = field(default_factory=list)


class MessageRow(TableRow, array_like=True):
    """The table also numbers its rows, in `id`."""

    table, key = "messages", ("channel_id", "sent")

    channel_id: str
    sent: int
    # When its thread began; zero unless it is a reply.
    parent: int
    word_count: int
    terms: str
    author_id: str | None
    # Zero if it was never edited.
    edited: int
    text: str
    # Its `Contents`, unless it shows just its text, and its `Details`, as JSON.
    contents: str | None
    details: str
    # Whether the archive may lack some of its words. If those would be of the files of one message
    # that it shares, then which: the store may have that one, and see that it has none.
    may_lack_words: bool = False
    shared_channel: str | None = None
    shared_sent: int | None = None
    # False if it was deleted and is in no thread. Slack shows nothing in the place of such a one.
    is_listed: bool = True
    # Those of its versions.
    earlier_terms: str | None = None

    def shown(self) -> Contents:
        return _shown(self.text, self.contents)

    def record(self) -> Details:
        found = _decode_details(self.details)
        found.channel_id, found.ts, found.text = (
            self.channel_id,
            timestamps.text(self.sent),
            self.text,
        )
        found.id, found.sent_at = f"{found.channel_id}:{found.ts}", timestamps.iso(self.sent) or ""
        return found


class Version(TableRow):
    """What a message said before it was edited or deleted."""

    table, key = "versions", ("channel_id", "sent", "position")

    channel_id: str
    sent: int
    # Zero for the oldest.
    position: int
    edited: int
    text: str
    contents: str | None

    def shown(self) -> Contents:
        return _shown(self.text, self.contents)


class MessageCount(TableRow):
    """So that an answer need not count a channel's messages."""

    table = "message_counts"

    id: str
    messages: int = 0
    first_sent: int = 0


class Channel(TableRow):
    table = "channels"

    id: str
    name: str | None = None
    kind: Kind = "unknown"
    is_public: bool = False
    created: int = 0
    is_archived: bool = False
    topic: str | None = None
    purpose: str | None = None
    former_names: list[str] = field(default_factory=list)
    # Who is in it, if it is a direct or a group message.
    people: list[str] = field(default_factory=list)


class Person(TableRow):
    """A bot is one too."""

    table = "people"

    id: str
    name: str | None = None
    real_name: str | None = None
    display_name: str | None = None
    email: str | None = None
    title: str | None = None
    is_bot: bool | None = None
    is_stranger: bool | None = None
    deleted: bool | None = None
    # For one whom no source lists: the time of the message that gives the name.
    seen_at: int = 0

    @property
    def shown(self) -> str | None:
        return self.display_name or self.real_name or self.name


class UserGroup(TableRow):
    table = "user_groups"

    id: str
    handle: str | None = None


class File(TableRow):
    """A canvas is a file too."""

    table = "files"

    id: str
    name: str | None = None
    title: str | None = None
    mimetype: str | None = None
    size: int | None = None
    uploader_id: str | None = None
    permalink: str | None = None
    mode: str | None = None
    is_external: bool | None = None
    # Where and when it was made, as far as that is known. Only a canvas has a channel.
    channel_id: str = ""
    sent: int = 0
    filetype: str | None = None
    # Those of a file that no message has shared. Any other is found by its messages.
    terms: str | None = None


class Share(TableRow):
    """A message has a file."""

    table, key = "shares", ("file_id", "channel_id", "sent")

    file_id: str
    channel_id: str
    sent: int


class Kept(TableRow):
    """What came of keeping some bytes. This table and the next are never built again."""

    table, key = "kept_files", ("id", "kind")

    kind: KeptKind
    # Of the file, the person or the emoji. For bytes that newer ones have replaced, their hash.
    id: str
    state: FileState
    sha256: str | None = None
    size: int | None = None
    # As its source has it.
    name: str | None = None
    # Why it is not kept.
    reason: str | None = None
    # Those of the bytes that sources have offered, with commas between them.
    stamps: str = ""
    # The version of the reader whose text is in the index, and whether that is all its text.
    read_by: int = 0
    is_searched: bool = False


class FileText(TableRow):
    """What reading some bytes gave. `id` and `thumbnail` are hashes."""

    table = "file_texts"

    id: str
    read_by: int
    text: str = ""
    reason: str | None = None
    document: str | None = None
    image_type: str | None = None
    thumbnail: str | None = None


class Workspace(TableRow):
    table = "workspaces"

    id: str
    name: str | None = None
    url: str | None = None
    authenticated_user_id: str | None = None


class ChannelAccount(TableRow):
    """What the last run that committed knew of a channel, apart from its gaps."""

    table = "channel_accounts"

    id: str
    # Up to when it was fetched; zero if it never was.
    as_of: int = 0
    # Whether any of it was delivered or fetched, and whether it was always left out on purpose.
    is_known: bool = False
    is_left_out: bool = False
    is_named_by_runs: bool = False
    # How many messages the store was sent; None if that is not known.
    delivered: int | None = None
    # Where it comes from, if not from Slack.
    source: Literal["exports", "backup"] | None = None


class Account(TableRow):
    """What the last run that committed knew of the whole connection."""

    table, key = "accounts", ()

    # False until a run of Highwater's own connector has committed.
    has_cursor: bool = False
    newest_fetch: int = 0
    # If the last fetch looked back only briefly, when the full lookback was last made.
    looked_back_at: int = 0
    # None if the connection has nothing but imports.
    main_archive: str | None = None
    unlisted_folders: list[str] = field(default_factory=list)
    # For the streams that are not kept by channel.
    streams_as_of: dict[str, int] = field(default_factory=dict)
    # Patterns of the archives' files, and their sizes and times when the gaps were written.
    watched: list[str] = field(default_factory=list)
    stamp: str = ""


KINDS: tuple[type[TableRow], ...] = (
    MessageRow,
    Version,
    MessageCount,
    Channel,
    Person,
    UserGroup,
    File,
    Share,
    Workspace,
    ChannelAccount,
    Account,
)
_decode_contents = msgspec.json.Decoder(Contents).decode
_decode_details = msgspec.json.Decoder(Details).decode


def _shown(text: str, contents: str | None) -> Contents:
    return _decode_contents(contents) if contents else Contents(markup.parse(text))
