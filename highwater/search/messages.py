"""Reading and searching the stored messages."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from connector import interface
from connector.interface import Content, Gap, SharedFile, markup, timestamps
from highwater.dates import Period
from highwater.search.matching import Matcher, has_emoji
from highwater.search.names import Names
from runner.store import Store


class Message(interface.Message):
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


class Found(Struct):
    # Oldest first.
    messages: list[Message]
    has_more: bool
    # Where a message did not match, but has words that could not be searched.
    gaps: list[Gap]
    # The streams that lacked the name behind a mention that was searched.
    lacking_names: set[str]


class _Attachment(Struct, gc=False):
    message_id: str
    title: str | None = None
    text: str | None = None
    fallback: str | None = None


_NAMED_BY = {"@": "users", "#": "channels"}
_decode_message = msgspec.json.Decoder(Message).decode
_decode_content = msgspec.json.Decoder(Content).decode
_decode_attachment = msgspec.json.Decoder(_Attachment).decode


class MessageReader:
    def __init__(self, store: Store, connection: str, names: Names) -> None:
        self._records, self._connection, self._names = store.records, connection, names

    def newest(
        self, channels: Sequence[str], period: Period, grep: Sequence[str], limit: int
    ) -> Found:
        """The newest `limit` messages that have all of `grep`."""
        lacking_names: set[str] = set()

        def name_of(sign: str, key: str) -> str | None:
            if not (name := self._names.behind_mention(sign, key)) and sign in _NAMED_BY:
                lacking_names.add(_NAMED_BY[sign])
            return name

        matcher, window = Matcher(grep, name_of), period.window
        # One more than the limit tells whether there are more.
        newest: list[tuple[str, str]] = []
        gaps = [Gap(None, "emoji_searched")] if any(map(has_emoji, grep)) else []
        since = window.since
        for channel in channels:
            lacking, with_lost_words = self._search_beside_text(channel, matcher)
            unsearched = []
            part = replace(window, since=since)
            rows = self._records.newest_first(self._connection, "messages", channel, part, "text")
            for time, key, text in rows:
                if time < since:
                    break
                needles = lacking.get(key, matcher.needles)
                if not needles or not matcher.lacking(needles, text or ""):
                    keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
                    keep(newest, (time, key))
                    since = newest[0][0] if len(newest) > limit else since
                elif key in with_lost_words:
                    unsearched.append(timestamps.parse(key.partition(":")[2]) or 0)
            if unsearched:
                gaps.append(Gap(channel, "words_lost", min(unsearched), max(unsearched) + 1))
        keys = [key for _, key in sorted(newest)[-limit:]]
        return Found(self._messages(keys), len(newest) > limit, gaps, lacking_names)

    def _search_beside_text(
        self, channel: str, matcher: Matcher
    ) -> tuple[dict[str, Iterable[str]], set[str]]:
        """By message id, the needles that its other parts lack. And those with lost blocks."""
        lacking: dict[str, Iterable[str]] = {}
        with_lost_words: set[str] = set()
        if not matcher.needles:
            return lacking, with_lost_words
        for row in self._records.all(self._connection, Content.stream, f"{channel}:"):
            content = _decode_content(row.json)
            lacking[content.message_id] = _lacking(matcher, _searchable(content))
            if content.lost_blocks:
                with_lost_words.add(content.message_id)
        for key, texts in self._attachments(channel).items():
            if key not in lacking:
                lacking[key] = _lacking(matcher, texts)
        return lacking, with_lost_words

    def _attachments(self, owner: str) -> dict[str, list[str]]:
        """Of a channel or of one message. They stand in for contents that are not collected yet."""
        texts = defaultdict(list)
        for row in self._records.all(self._connection, "message_attachments", f"{owner}:"):
            a = _decode_attachment(row.json)
            if text := "\n".join(filter(None, [a.title, a.text])) or a.fallback:
                texts[a.message_id].append(text)
        return texts

    def _messages(self, keys: Sequence[str]) -> list[Message]:
        stored = self._records.get(self._connection, "messages", keys)
        messages = {row.key: _decode_message(row.json) for row in stored}
        stored = self._records.get(self._connection, Content.stream, [f"{k}:content" for k in keys])
        contents = {c.message_id: c for c in (_decode_content(row.json) for row in stored)}
        return [self._shown(messages[key], contents.get(key)) for key in keys]

    def _shown(self, message: Message, content: Content | None) -> Message:
        if content is None:
            attached = self._attachments(message.id)[message.id] if message.has_attachments else []
            content = Content("", message.id, message.channel_id, None, None, [], attached, [], [])
        user = message.user_id or content.author_id
        own_name = self._names.person(user) if user else None
        is_bot = bool(message.bot_id or message.subtype == "bot_message")
        texts = filter(None, [message.text, *content.block_texts])
        return replace(
            message,
            channel_name=self._names.channel(message.channel_id),
            user_name=(is_bot and content.author_name) or own_name or content.author_name,
            display_text="\n".join(map(self._readable, texts)),
            attachment_texts=tuple(map(self._readable, content.attachment_texts)),
            files=tuple(content.files),
            lost_blocks=tuple(content.lost_blocks),
        )

    def _readable(self, text: str) -> str:
        return markup.readable(text, self._names.behind_mention)


def _searchable(content: Content) -> Iterator[str]:
    """All of it, in Slack's markup."""
    yield from content.block_texts
    yield from content.attachment_texts
    plain = [content.author_name, *(words for file in content.files for words in file.words())]
    yield from map(markup.escaped, filter(None, plain))


def _lacking(matcher: Matcher, texts: Iterable[str]) -> Iterable[str]:
    needles: Iterable[str] = matcher.needles
    for text in texts:
        needles = matcher.lacking(needles, text)
    return needles
