"""The terms by which one message is found."""

from collections.abc import Iterable
from functools import lru_cache

from xxhash import xxh32_intdigest

from highwater.index import analyser, tags
from slackmodel import markup
from slackmodel.records import ContentRecord, MessageRecord

_TAG_OF_SUBTYPE = {"thread_broadcast": tags.BROADCAST} | dict.fromkeys(
    ("channel_join", "channel_leave", "group_join", "group_leave"), tags.NOTICE
)
_author_tag = lru_cache(maxsize=10_000)(tags.author)


class Terms:
    def __init__(self, name_of: markup.NameOf) -> None:
        self._behind_mention = name_of
        self._tags: list[str] = []

    def of(
        self, message: MessageRecord, content: ContentRecord | None, reactions: Iterable[str]
    ) -> tuple[str, int]:
        """The terms, and the count of its words. `reactions` are the names of emoji."""
        self._tags = found = []
        texts = self._shown(message.text or "")
        if "?" in texts[0][-3:] or "? " in texts[0] or "\uff1f" in texts[0]:
            found.append(tags.QUESTION)
        if content:
            texts += self._beside_text(content)
        if author := message.user_id or (content and content.author_id) or message.bot_id:
            found.append(_author_tag(author))
        if message.is_thread_parent or message.thread_ts not in (None, message.ts):
            found.append(tags.THREAD)
        if message.subtype in _TAG_OF_SUBTYPE:
            found.append(_TAG_OF_SUBTYPE[message.subtype])
        if message.file_count or (content and content.files):
            found.append(tags.FILE)
        if message.is_pinned:
            found.append(tags.PIN)
        if message.reaction_count:
            with_and_without_tone = {n for e in reactions for n in (e, e.partition("::")[0])}
            found += tags.REACTION, *map(tags.reaction, sorted(with_and_without_tone))
        if not xxh32_intdigest(message.id.encode()) % tags.ONE_IN:
            found.append(tags.SAMPLE)
        return analyser.terms(texts, found)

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
        return texts

    def _shown(self, text: str) -> list[str]:
        """As it is read, and then the addresses behind its links."""
        texts = [markup.readable(text, self._name_of)]
        if "<" in text and markup.LINK.search(text):
            self._tags.append(tags.LINK)
            texts += markup.link_addresses(text)
        return texts

    def _name_of(self, sign: str, key: str) -> str | None:
        self._tags.append(tags.mention(markup.NAMED_IN[sign], key))
        if not (name := self._behind_mention(sign, key)):
            self._tags.append(tags.unnamed(markup.NAMED_IN[sign]))
        return name
