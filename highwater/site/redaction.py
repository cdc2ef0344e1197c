"""Taking out what a site must never have. All that people wrote or named passes through here."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import IO
from urllib.parse import unquote

from msgspec.structs import replace

from highwater.answers import threads
from highwater.answers.channels import ChannelInfo
from highwater.answers.files import FileInfo
from highwater.answers.messages import Message, MessageReader, Reaction
from highwater.coverage.reports import CoverageSummary, every_gap
from highwater.gaps import Gap
from highwater.site.secrets import without_secrets
from highwater.tables import Tables
from highwater.tables.messages import Entry
from highwater.tables.names import Names
from highwater.tables.rows import Channel
from protocol import __version__
from protocol.patterns import lazy_pattern
from slackmodel.document import nodes
from slackmodel.document.nodes import Document, Part, SharedFile
from slackmodel.document.plain import PLAIN
from slackmodel.spans import Span

_QUOTATION_WITHHELD = "A message from a channel that is not published."
_CHANGED = "It was edited or deleted after it was shared."
_LINK_WITHHELD = "[link withheld]"
_LINK_TO_CHANNEL = lazy_pattern(
    r"(?:https?://)?(?<![\w.-])[\w.-]*\.slack(?:-gov)?\.com/"
    r"(?:archives/|messages/|client/\w+/|app_redirect\?channel=)([\w-]+)[^\s<>|\"')]*"
)
# A name like `design` is a word too, and counts only after a #. One like `proj-yak` always counts.
_NO_WORD = lazy_pattern(r"(?=.*[^\W\d_])(?=.*[\d_-]).{4,}")
# Shorter runs of such bytes come about by chance in compressed data.
_TEXT_IN_BYTES = lazy_pattern(rb"[\w.@%+#:/?=&-]{12,}|-----BEGIN[A-Z ]{0,30}")
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 20, 4_096


class Redactor:
    def __init__(self, tables: Tables, names: Names) -> None:
        """The channels that `names` shows are those that are published."""
        self._names, self._table = names, tables.messages
        self._reader = MessageReader(tables, names)
        private = [
            row
            for row in tables.all(Channel)
            if row.id in names.withheld and not row.is_public and row.kind != "file_conversation"
        ]
        self._published = _all_names(names.channels.values())
        self._private = _all_names(private) - self._published
        # A published name is matched too, so that a private one is not found inside it.
        self._name = _any_name(self._private | self._published) if self._private else None
        # It changes with the rules. The ids keep the names from being guessed from it.
        rules = __version__, sorted(self._private), sorted(names.withheld), sorted(self._published)
        self.fingerprint = hashlib.sha256(ascii(rules).encode()).hexdigest()

    def text(self, text: str) -> str:
        if "%" in text and (decoded := unquote(text)) != text:
            is_hiding = self._redacted(decoded) != decoded
            text = decoded if is_hiding else text
        return self._redacted(text)

    def objects_to(self, source: IO[bytes]) -> bool:
        """Whether any text in these bytes would be redacted."""
        tail = b""
        while chunk := source.read(_CHUNK_BYTES):
            found = b" ".join(_TEXT_IN_BYTES.findall(tail + chunk)).decode()
            if self.text(found) != found:
                return True
            tail = chunk[-_OVERLAP_BYTES:]
        return False

    def document(self, document: Iterable[Part]) -> Document:
        return [kept for part in self._joined(document) for kept in self._part(part)]

    def message(self, message: Message) -> Message:
        """A new one, with only the fields that a page shows."""
        document = self.document(message.document)
        uploads = (part for part in nodes.walk(document) if isinstance(part, nodes.Upload))
        return Message(
            id=message.id,
            channel_id=message.channel_id,
            user_id=message.user_id,
            bot_id=message.bot_id,
            ts=message.ts,
            sent_at=message.sent_at,
            thread_ts=message.thread_ts,
            reply_count=message.reply_count,
            latest_reply=message.latest_reply,
            subtype=message.subtype,
            is_tombstone=message.is_tombstone,
            edited_ts=message.edited_ts,
            reaction_count=message.reaction_count,
            is_pinned=message.is_pinned,
            user_name=self.text(message.author),
            files=tuple(upload.file for upload in uploads if upload.file) if message.files else (),
            lost_blocks=tuple(map(self.text, message.lost_blocks)),
            reactions=tuple(
                Reaction(self.text(reaction.emoji), list(map(self.text, reaction.people)))
                for reaction in message.reactions
            ),
            document=document,
        )

    def channel(self, channel: ChannelInfo) -> ChannelInfo:
        topic, purpose = map(self.document, (channel.topic_document, channel.purpose_document))
        return replace(
            channel,
            name=self._optional(channel.name),
            topic=PLAIN.of(topic),
            purpose=PLAIN.of(purpose),
            topic_document=topic,
            purpose_document=purpose,
        )

    def file(self, file: FileInfo) -> FileInfo:
        name, title, reason = map(self._optional, (file.name, file.title, file.reason))
        shares = list(filter(self._entry_of, file.message_ids))
        return replace(file, name=name, title=title, reason=reason, message_ids=shares)

    def gap(self, gap: Gap) -> Gap:
        """Its detail and its remedy are for the owner, and can name paths."""
        name, message = self._optional(gap.channel_name), self._told(gap.message, [gap])
        return replace(gap, channel_name=name, message=message, detail="", fix=None)

    def coverage(self, summary: CoverageSummary) -> CoverageSummary:
        channels = [
            replace(c, name=self._optional(c.name), gaps=list(map(self.gap, c.gaps)), fix=None)
            for c in summary.channels
        ]
        message, gaps = self._told(summary.message, every_gap(summary)), map(self.gap, summary.gaps)
        return replace(summary, message=message, channels=channels, gaps=list(gaps), warnings=[])

    def _told(self, sentence: str, gaps: Iterable[Gap]) -> str:
        for detail in sorted({gap.detail for gap in gaps if gap.detail}, key=len, reverse=True):
            sentence = sentence.replace(f": {detail}", "")
        return self.text(sentence)

    def _optional(self, text: str | None) -> str | None:
        return text and self.text(text)

    def _redacted(self, text: str) -> str:
        text = without_secrets(self._names.masked(text) if "<#" in text else text)
        if ".slack" in text:
            text = _LINK_TO_CHANNEL.sub(lambda m: m[0] if self._has(m[1]) else _LINK_WITHHELD, text)
        return self._name.sub(self._unless_published, text) if self._name else text

    def _unless_published(self, name: re.Match[str]) -> str:
        return name[0] if name[0].lower() in self._published else "withheld"

    def _has(self, channel: str) -> bool:
        """By its id or a name."""
        return channel in self._names.channels or channel.lower() in self._published

    def _joined(self, parts: Iterable[Part]) -> Iterator[Part]:
        """An address may be partly in bold. Such a run of text loses its styles."""
        for is_text, group in groupby(parts, lambda part: isinstance(part, str | nodes.Styled)):
            run = list(group)
            if is_text and run[1:]:
                pieces = [PLAIN.part(part) for part in run]
                if self.text(whole := "".join(pieces)) != "".join(map(self.text, pieces)):
                    run = [whole]
            yield from run

    def _part(self, part: Part) -> Document:
        match part:
            case str():
                return [self.text(part)]
            case nodes.Fallback():
                return []
            case nodes.Shared() | nodes.Card() if self._is_from_elsewhere(part):
                return [nodes.Quote(nodes.paragraph([_QUOTATION_WITHHELD], "small"))]
            case nodes.Shared():
                part = self._as_it_is_now(replace(part, author=self.document(part.author)))
                part.channel = part.channel and self._mention(part.channel)
            case nodes.Link() if self.text(part.url) != part.url:
                return self.document(part.content or [PLAIN.part(part)])
            case nodes.Link(message_id=str(id)) if not self._entry_of(id):
                part = replace(part, message_id=None)
            case nodes.Mention():
                return [self._mention(part)]
            case nodes.Emoji():
                return [part if (name := self.text(part.name)) == part.name else f":{name}:"]
            case nodes.Date():
                return [replace(part, format=self.text(part.format))]
            case nodes.Image():
                url = part.url if part.url == self._optional(part.url) else None
                return [nodes.Image(self.text(part.description), url)]
            case nodes.Upload(file=SharedFile() as file):
                words = map(self._optional, (file.name, file.title, file.preview))
                return [replace(part, file=SharedFile(file.id, *words))]
        if isinstance(part, nodes.Parent):
            return [replace(part, content=self.document(part.content))]
        return [part]

    def _as_it_is_now(self, shared: nodes.Shared) -> nodes.Shared:
        """A quotation can be of an earlier version, or of a message that was deleted since."""
        if not shared.message_id:
            return shared
        if not (entry := self._entry_of(shared.message_id)):
            return replace(shared, content=nodes.paragraph([_CHANGED], "small"), message_id=None)
        for now in self._reader.read([entry.id]):
            is_same = PLAIN.of(shared.content).split() == now.display_text.split()
            if now.is_tombstone or (now.edited_ts and not is_same):
                return replace(shared, content=nodes.paragraph([_CHANGED], "small"))
        return shared

    def _entry_of(self, message_id: str) -> Entry | None:
        """None for one that the store keeps only as deleted, and that so has no place on a page."""
        wanted = threads.target(message_id)
        span = Span(wanted.sent, wanted.sent + 1)
        return next(self._table.in_channel(wanted.channel, span), None)

    def _mention(self, mention: nodes.Mention) -> nodes.Mention:
        return replace(mention, name=self.text(mention.name or mention.id))

    def _is_from_elsewhere(self, part: nodes.Shared | nodes.Card) -> bool:
        """A quotation must show that its channel is published. A card may preview any link."""
        if isinstance(part, nodes.Shared):
            return not (part.channel and part.channel.id in self._names.channels)
        urls = (link.url for link in nodes.walk(part.content) if isinstance(link, nodes.Link))
        return any(not self._has(found[1]) for found in map(_LINK_TO_CHANNEL.match, urls) if found)


def _all_names(channels: Iterable[Channel]) -> set[str]:
    return {name.lower() for row in channels for name in (row.name, *row.former_names) if name}


def _any_name(names: Iterable[str]) -> re.Pattern[str]:
    """The longest that fits. They are grouped by their first letter, since there can be many."""

    def choice(some: Iterable[str]) -> str:
        groups = groupby(sorted(some, key=lambda name: (name[0], -len(name))), lambda name: name[0])
        branches = (
            f"{re.escape(first)}(?:{'|'.join(re.escape(name[1:]) for name in its)})"
            for first, its in groups
        )
        return f"(?:{'|'.join(branches) or '(?!)'})"

    names = list(names)
    anywhere = choice(filter(_NO_WORD.fullmatch, names))
    pattern = rf"(?<![a-z0-9])(?:(?<=#){choice(names)}|{anywhere})(?![a-z0-9])"
    return re.compile(pattern, re.IGNORECASE)
