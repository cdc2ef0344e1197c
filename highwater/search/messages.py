"""Messages as answers give them: the record, with names, contents, reactions and a permalink."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import astuple, replace

from connector import interface
from connector.interface import Gap
from highwater.search import stored
from highwater.search.index.documents import link_addresses
from highwater.search.names import Names, decode_person
from protocol.batches import batches
from runner.store import Store
from slackmodel.records import ContentRecord, SharedFile

_IN_NO_LIST = {"USLACKBOT": "Slackbot"}
_SITE = re.compile(r"https://[a-z0-9.-]+\.slack(?:-gov)?\.com(?=/|$)")


class Reaction(Struct, gc=False):
    emoji: str
    # Names, or else ids. Slack may list fewer people than it counts in `reaction_count`.
    people: list[str]


class Message(interface.MessageRecord):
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


class _Reacted(Struct, gc=False):
    message_id: str
    user_id: str
    emoji: str


class _Addressed(Struct, gc=False):
    """A workspace has the one, and a file the other."""

    url: str | None = None
    permalink: str | None = None
    uploader_id: str | None = None


_decode_message, _decode_reaction = stored.decoder(Message), stored.decoder(_Reacted)
_decode_address = stored.decoder(_Addressed)


class MessageReader:
    def __init__(
        self, store: Store, connection: str, names: Names, *, with_markup: bool = False
    ) -> None:
        self._with_markup = with_markup
        self._store, self._connection, self._names = store, connection, names
        # One for each channel in which a message that was asked for has no record any more.
        self.gaps: set[Gap] = set()

    def read(self, keys: Iterable[str]) -> Iterator[Message]:
        """In the order of the keys, and a few at a time."""
        for part in batches(keys, 500):
            rows = self._store.records.get(self._connection, "messages", part)
            found = {row.key: _decode_message(row.key, row.json) for row in rows}
            self.gaps |= {Gap(key.partition(":")[0], "rows_removed") for key in part - found.keys()}
            yield from self._completed([found[key] for key in part if key in found])

    def _completed(self, messages: Sequence[Message]) -> Iterator[Message]:
        contents = stored.contents(self._store, self._connection, messages)
        self._names.load_people(filter(None, (message.user_id for message in messages)))
        reactions = self._reactions([m.id for m in messages if m.reaction_count])
        for message in messages:
            content = contents.get(message.id) or _NO_CONTENT
            user = message.user_id or content.author_id
            own_name = (self._names.person(user) or _IN_NO_LIST.get(user)) if user else None
            is_bot = bool(message.bot_id or message.subtype == "bot_message")
            texts = list(filter(None, [message.text, *content.block_texts]))
            links = (a for t in (*texts, *content.attachment_texts) for a in link_addresses(t))
            unlisted = {emoji: list[str]() for emoji in content.unlisted_reactions}
            people = (unlisted | reactions[message.id]).items()
            completed = replace(
                message,
                text=message.text and self._names.masked(message.text),
                channel_name=self._names.channel(message.channel_id),
                user_name=(is_bot and content.author_name) or own_name or content.author_name,
                display_text="\n".join(map(self._names.readable, texts)),
                attachment_texts=tuple(map(self._names.readable, content.attachment_texts)),
                files=tuple(map(self._masked, content.files)),
                lost_blocks=tuple(content.lost_blocks),
                links=tuple(dict.fromkeys(links)),
                reactions=tuple(Reaction(*pair) for pair in people),
                permalink=self._permalink(message),
            )
            if self._with_markup:
                completed = MarkedUp(*astuple(completed))
                completed.markup = tuple(map(self._names.marked_up, texts))
                completed.attachment_markup = tuple(
                    map(self._names.marked_up, content.attachment_texts)
                )
            yield completed

    def _reactions(self, keys: Sequence[str]) -> defaultdict[str, dict[str, list[str]]]:
        """By message and then by emoji."""
        rows = self._store.records.below(self._connection, "reactions", keys)
        reacted = [_decode_reaction(row.key, row.json) for row in rows]
        self._names.load_people(reaction.user_id for reaction in reacted)
        found: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for r in reacted:
            person = self._names.person(r.user_id) or r.user_id
            found[r.message_id].setdefault(r.emoji, []).append(person)
        return found

    def _masked(self, file: SharedFile) -> SharedFile:
        title, preview = (text and self._names.masked(text) for text in (file.title, file.preview))
        return replace(file, title=title, preview=preview)

    def _permalink(self, message: Message) -> str | None:
        if not self._site:
            return None
        link = f"{self._site}/archives/{message.channel_id}/p{message.ts.replace('.', '')}"
        if message.is_reply and interface.timestamps.parse(message.thread_ts):
            return f"{link}?thread_ts={message.thread_ts}&cid={message.channel_id}"
        return link

    @cached_property
    def _site(self) -> str | None:
        """An export does not name its workspace, but the links to its own people's files do."""
        for stream in ("workspace", "files"):
            rows = self._store.records.page(self._connection, stream, 50)
            records = [_decode_address(row.key, row.json) for row in rows]
            own = self._own_people(record.uploader_id for record in records)
            records = [record for record in records if record.url or record.uploader_id in own]
            matches = (_SITE.match(record.url or record.permalink or "") for record in records)
            if sites := Counter(match[0] for match in matches if match):
                return sites.most_common(1)[0][0]
        return None

    def _own_people(self, users: Iterable[str | None]) -> set[str]:
        rows = self._store.records.get(self._connection, "users", list(filter(None, users)))
        return {row.key for row in rows if not decode_person(row.key, row.json).is_stranger}


_NO_CONTENT = ContentRecord("", "", "", None, None, [], [], [], [])
