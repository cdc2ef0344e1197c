"""What the index keeps of one message."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import Struct
from xxhash import xxh32_intdigest

from highwater.search import analyser
from highwater.search.index import tags
from highwater.search.names import NAMED_IN
from slackmodel import markup, timestamps
from slackmodel.records import ContentRecord

_LINK = re.compile(r"<([A-Za-z][A-Za-z0-9+.-]*:[^<>|]+)(\|?)")
_TAG_OF_SUBTYPE = {"thread_broadcast": tags.BROADCAST} | dict.fromkeys(
    ("channel_join", "channel_leave", "group_join", "group_leave"), tags.NOTICE
)
_author_tag = lru_cache(maxsize=10_000)(tags.author)


class Indexed(Struct, gc=False):
    """The fields of a message's record that the index reads."""

    id: str
    channel_id: str
    ts: str
    text: str | None = None
    user_id: str | None = None
    bot_id: str | None = None
    thread_ts: str | None = None
    subtype: str | None = None
    is_thread_parent: bool | None = None
    is_pinned: bool | None = None
    has_attachments: bool | None = None
    file_count: int | None = None
    reaction_count: int | None = None


class Document(NamedTuple):
    record_key: str
    channel_id: str
    # In microseconds. `parent` is zero unless it is a reply.
    sent: int
    parent: int
    word_count: int
    terms: str


class Documents:
    def __init__(self, name_of: markup.NameOf) -> None:
        self._behind_mention = name_of
        self._tags: list[str] = []

    def of(self, message: Indexed, content: ContentRecord | None) -> Document:
        self._tags = found = []
        texts = self._shown(message.text or "")
        if "?" in texts[0][-3:] or "? " in texts[0] or "\uff1f" in texts[0]:
            found.append(tags.QUESTION)
        if content:
            texts += self._beside_text(content)
        if author := message.user_id or (content and content.author_id) or message.bot_id:
            found.append(_author_tag(author))
        is_reply = message.thread_ts and message.thread_ts != message.ts
        parent = (timestamps.parse(message.thread_ts) or 0) if is_reply else 0
        if is_reply or message.is_thread_parent:
            found.append(tags.THREAD)
        if message.subtype in _TAG_OF_SUBTYPE:
            found.append(_TAG_OF_SUBTYPE[message.subtype])
        if message.file_count or (content and content.files):
            found.append(tags.FILE)
        if message.is_pinned:
            found.append(tags.PIN)
        if message.reaction_count:
            found.append(tags.REACTION)
        if not xxh32_intdigest(message.id.encode()) % tags.ONE_IN:
            found.append(tags.SAMPLE)
        terms, count = analyser.terms(texts, found)
        sent = int(message.ts.replace(".", ""))
        return Document(message.id, message.channel_id, sent, parent, count, terms)

    def _beside_text(self, content: ContentRecord) -> list[str]:
        texts = [
            t for m in (*content.block_texts, *content.attachment_texts) for t in self._shown(m)
        ]
        for words in (words for file in content.files for words in file.words()):
            # They are plain text, but one that mentions a channel may have to be withheld.
            texts += self._shown(words) if "<#" in words else [markup.plain_spaces(words)]
        if content.author_name:
            texts.append(content.author_name)
            self._tags.append(tags.posted_as(content.author_name))
        if content.lost_blocks:
            self._tags.append(tags.LOST_WORDS)
        for emoji in content.unlisted_reactions:
            with_and_without_tone = dict.fromkeys([emoji, emoji.partition("::")[0]])
            self._tags += map(tags.unlisted_reaction, with_and_without_tone)
        return texts

    def _shown(self, text: str) -> list[str]:
        """As it is read, and then the addresses behind its links."""
        texts = [markup.readable(text, self._name_of)]
        if "<" in text and _LINK.search(text):
            self._tags.append(tags.LINK)
            texts += link_addresses(text)
        return texts

    def _name_of(self, sign: str, key: str) -> str | None:
        self._tags.append(tags.mention(NAMED_IN[sign], key))
        if not (name := self._behind_mention(sign, key)):
            self._tags.append(tags.unnamed(NAMED_IN[sign]))
        return name


def link_addresses(text: str) -> list[str]:
    """Those that a label or percent signs hide from a reader."""
    found = []
    for address, has_label in _LINK.findall(text):
        address = markup.unescaped(address)
        if has_label:
            found.append(address)
        if "%" in address:
            found.append(unquote(address).replace("\0", " "))
    return found
