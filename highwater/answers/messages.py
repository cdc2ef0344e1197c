"""Messages as answers give them: the record, with names, contents, reactions and a permalink."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple, replace

from highwater.tables import Tables
from highwater.tables.names import Names
from highwater.tables.rows import Details, File, MessageRow, Person, Workspace
from protocol.batches import batches
from slackmodel import markup, timestamps
from slackmodel.records import ContentRecord, MessageRecord, SharedFile

_IN_NO_LIST = {"USLACKBOT": "Slackbot"}
_SITE = re.compile(r"https://[a-z0-9.-]+\.slack(?:-gov)?\.com(?=/|$)")
_NO_CONTENT = ContentRecord("", "", "", None, None, [], [], [], [])
_RECORD_FIELDS = len(MessageRecord.__struct_fields__)


class Reaction(Struct, gc=False):
    emoji: str
    # Names, or else ids. Slack may list fewer people than it counts in `reaction_count`.
    people: list[str]


class Message(MessageRecord):
    """A record of the `messages` stream, with what a reader needs beside it."""

    channel_name: str | None = None
    # The name that it was posted under.
    user_name: str | None = None
    # Its text, and then what its blocks add.
    display_text: str = ""
    attachment_texts: tuple[str, ...] = ()
    files: tuple[SharedFile, ...] = ()
    # The types of the blocks whose text the archive does not have.
    lost_blocks: tuple[str, ...] = ()
    # The addresses that its labelled links lead to.
    links: tuple[str, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    # None if the workspace's address is not known.
    permalink: str | None = None

    @property
    def author(self) -> str:
        return self.user_name or self.user_id or self.bot_id or "?"

    @property
    def is_reply(self) -> bool:
        return self.thread_ts not in (None, self.ts)


class MarkedUp(Message):
    """For showing it as Slack does. Links, mentions and dates all have their labels."""

    # In Slack's markup: its text and then its blocks, and each of its attachments.
    markup: tuple[str, ...] = ()
    attachment_markup: tuple[str, ...] = ()


class MessageReader:
    def __init__(self, tables: Tables, names: Names, *, with_markup: bool = False) -> None:
        self._tables, self._names, self._with_markup = tables, names, with_markup

    def read(self, ids: Iterable[int]) -> Iterator[Message]:
        """In the order of the ids, and a few at a time."""
        for part in batches(self._tables.messages.rows(ids), 500):
            rows = [(row, row.record()) for _, row in part]
            people = (chain([row.author_id], *record.reactions.values()) for row, record in rows)
            self._names.load_people(filter(None, chain.from_iterable(people)))
            yield from (self._message(row, record) for row, record in rows)

    def _message(self, row: MessageRow, record: Details) -> Message:
        names, content = self._names, row.content() or _NO_CONTENT
        message = (MarkedUp if self._with_markup else Message)(*astuple(record)[:_RECORD_FIELDS])
        user = record.user_id or content.author_id
        own_name = (names.person(user) or _IN_NO_LIST.get(user)) if user else None
        is_bot = bool(record.bot_id or record.subtype == "bot_message")
        texts = list(filter(None, [row.text, *content.block_texts]))
        links = (
            a for text in (*texts, *content.attachment_texts) for a in markup.link_addresses(text)
        )
        message.text = names.masked(row.text)
        message.channel_name = names.channel(row.channel_id)
        message.user_name = (is_bot and content.author_name) or own_name or content.author_name
        message.display_text = "\n".join(map(names.readable, texts))
        message.attachment_texts = tuple(map(names.readable, content.attachment_texts))
        message.files = tuple(map(self._masked, content.files))
        message.lost_blocks, message.links = tuple(content.lost_blocks), tuple(dict.fromkeys(links))
        message.reactions = tuple(
            Reaction(emoji, [names.person(person) or person for person in people])
            for emoji, people in record.reactions.items()
        )
        message.permalink = self._permalink(message)
        if isinstance(message, MarkedUp):
            message.markup = tuple(map(names.marked_up, texts))
            message.attachment_markup = tuple(map(names.marked_up, content.attachment_texts))
        return message

    def _masked(self, file: SharedFile) -> SharedFile:
        title, preview = (text and self._names.masked(text) for text in (file.title, file.preview))
        return replace(file, title=title, preview=preview)

    def _permalink(self, message: Message) -> str | None:
        if not self._site:
            return None
        link = f"{self._site}/archives/{message.channel_id}/p{message.ts.replace('.', '')}"
        if message.is_reply and timestamps.parse(message.thread_ts):
            return f"{link}?thread_ts={message.thread_ts}&cid={message.channel_id}"
        return link

    @cached_property
    def _site(self) -> str | None:
        """An export does not name its workspace, but the links to its own people's files do."""
        links = [workspace.url for workspace in self._tables.all(Workspace) if workspace.url]
        if not links:
            files = self._tables.all(File, limit=50)
            people = self._tables.get(Person, filter(None, (file.uploader_id for file in files)))
            own = {person.id for person in people if not person.is_stranger}
            links = [file.permalink for file in files if file.permalink and file.uploader_id in own]
        sites = Counter(site[0] for site in map(_SITE.match, links) if site)
        return sites.most_common(1)[0][0] if sites else None
