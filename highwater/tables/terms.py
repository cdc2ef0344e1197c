"""The terms by which one message is found."""

from collections.abc import Callable
from functools import lru_cache

from xxhash import xxh32_intdigest

from highwater.index import analyser, tags
from highwater.tables.rows import Contents, Details, File
from protocol.patterns import lazy_pattern
from slackmodel.document import markup, plain
from slackmodel.document.nodes import Fallback, Image, Link, List, Mention, Paragraph, Part, Shared
from slackmodel.document.plain import NameOf, PlainText
from slackmodel.records import JOINS_AND_LEAVES

_TAG_OF_SUBTYPE = {"thread_broadcast": tags.BROADCAST} | dict.fromkeys(
    JOINS_AND_LEAVES, tags.NOTICE
)
_TYPED_MENTION = lazy_pattern(r"@(?<![\w/.]@)(\w+(?:[.-]\w+)*)")
_author_tag = lru_cache(maxsize=10_000)(tags.author)


class Terms(PlainText):
    """While it walks a document, it gathers tags, and the words that are not in plain sight."""

    def __init__(self, name_of: NameOf, texts_of: Callable[[list[str]], dict[str, str]]) -> None:
        """`texts_of` gives what is inside some files."""
        super().__init__(name_of)
        self._texts_of = texts_of
        self._tags, self._hidden = list[str](), list[str]()
        # The people whose mentions have had a name in them, and that name.
        self.labels: set[tuple[str, str]] = set()

    def of_message(
        self, message: Details, contents: Contents | None, author: str | None, *more_tags: str
    ) -> tuple[str, int]:
        """The terms, and the count of its words."""
        self._tags = found = [*more_tags]
        text = message.text or ""
        if contents or not markup.is_plain(text):
            texts = self._texts(text, contents)
        else:
            texts = [markup.plain_spaces(self.part(text))]
        if "?" in text[-3:] or "? " in text or "\uff1f" in text:
            found.append(tags.QUESTION)
        if contents and contents.author_name:
            found.append(tags.posted_as(contents.author_name))
        if author:
            found.append(_author_tag(author))
        if message.is_thread_parent or message.thread_ts not in (None, message.ts):
            found.append(tags.THREAD)
        if message.subtype in _TAG_OF_SUBTYPE:
            found.append(_TAG_OF_SUBTYPE[message.subtype])
        if message.file_count or (contents and contents.files):
            found.append(tags.FILE)
        if message.is_pinned:
            found.append(tags.PIN)
        if message.reaction_count:
            with_and_without_tone = {
                n for e in message.reactions for n in (e, e.partition("::")[0])
            }
            found += tags.REACTION, *map(tags.reaction, sorted(with_and_without_tone))
        if not xxh32_intdigest(message.id.encode()) % tags.ONE_IN:
            found.append(tags.SAMPLE)
        terms, count = analyser.terms(texts, dict.fromkeys(found))
        ids = [file.id for file in contents.files if file.id] if contents else None
        # What is inside files is not counted, so that a long one does not sink its message.
        if ids and (inside := self._texts_of(ids)):
            texts += map(markup.plain_spaces, inside.values())
            terms, _ = analyser.terms(texts, dict.fromkeys(found))
        return terms, count

    def _texts(self, text: str, contents: Contents | None) -> list[str]:
        self._hidden, written = [], markup.parse(text)
        texts = [self.of(contents.document if contents else written)]
        if contents:
            self._hidden.append(self.of(plain.adding_words(written, contents.document)))
            for words in (words for file in contents.files for words in file.words()):
                # They are plain text, but one that mentions a channel may have to be withheld.
                texts.append(self.line(markup.unformatted(words)) if "<#" in words else words)
            texts.append(contents.author_name or "")
        return list(map(markup.plain_spaces, texts + self._hidden))

    def part(self, part: Part) -> str:
        if isinstance(part, str):
            if "@" in part:
                self._tags += map(tags.typed, _TYPED_MENTION.findall(part))
            return part
        match part:
            case Paragraph():
                return self.line(part.content)
            case Link():
                self._tags.append(tags.LINK)
                self._hidden += plain.hidden_addresses([part])
            case Mention() if stream := markup.NAMED_IN.get(part.sign):
                self._tags.append(tags.mention(stream, part.id))
                self._tags += [tags.unnamed(stream)] * (not self._name_of(part.sign, part.id))
                if part.name and part.sign == "@":
                    self.labels.add((part.id, part.name))
            case Mention():
                self._tags.append(tags.typed(part.id))
            case Image():
                self._hidden.append(part.url or "")
                return part.description
            case List():
                return self.of(part.content)
            case Fallback():
                self._hidden.append(self.of(part.content))
        return super().part(part)

    def source(self, shared: Shared) -> str:
        return f"{self.line(shared.author)} in {self.part(shared.channel or '')}"


def terms_of_file(file: File, text: str) -> str:
    """Of one that no message has shared."""
    texts = map(markup.plain_spaces, [file.title or "", file.name or "", text])
    return analyser.terms(texts, [tags.FILE, tags.author(file.uploader_id or "")])[0]
