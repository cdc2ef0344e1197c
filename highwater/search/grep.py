"""Finding the newest messages that have some literal text. It reads the records, and no index."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from connector.interface import Gap
from highwater.dates import END, Period
from highwater.search import analyser, paging, stored
from highwater.search.doubts import Doubts
from highwater.search.matching import Matcher
from highwater.search.names import NAMED_IN, Names
from runner.store import Store
from slackmodel import markup, timestamps
from slackmodel.records import ContentRecord


class Found(Struct):
    # Oldest first.
    keys: Iterator[str]
    # It leads to older ones.
    next_cursor: str | None
    doubts: Doubts


class Grep:
    def __init__(self, store: Store, connection: str, names: Names, texts: Sequence[str]) -> None:
        """A message matches if it has all of `texts`."""
        self._records, self._connection, self._names = store.records, connection, names
        self._matcher, self._doubts = Matcher(texts, self._name_of), Doubts()
        if any(map(analyser.has_emoji, texts)):
            self._doubts.gaps.append(Gap(None, "emoji_searched"))

    def newest(
        self, channels: Sequence[str], period: Period, limit: int, cursor: str | None
    ) -> Found:
        ordered, matcher, window = sorted(channels), self._matcher, period.window
        before = (END, "") if cursor is None else paging.position_in(cursor, tuple[int, str])
        if 0 < before[0] < period.until - 1_000:  # the store has times in milliseconds
            window = replace(window, until=timestamps.iso(before[0] + 1_000) or "~")
        # A message's time and its channel's place make one number, of which millions fit in
        # memory. One more than the limit tells whether there are more.
        newest: list[int] = []
        for place, channel in enumerate(ordered):
            lacking, with_lost_words = self._search_beside_text(channel)
            unsearched = []
            rows = self._records.newest_first(self._connection, "messages", channel, window, "text")
            for _, key, text in rows:
                sent = timestamps.parse(key.partition(":")[2]) or 0
                if len(newest) > limit and sent < newest[0] // len(ordered):
                    break
                if (sent, channel) >= before:
                    continue
                needles = lacking.get(key, matcher.needles)
                if not needles or not matcher.lacking(needles, self._names.masked(text or "")):
                    keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
                    keep(newest, sent * len(ordered) + place)
                elif key in with_lost_words:
                    unsearched.append(sent)
            if unsearched:
                gap = Gap(channel, "words_lost", min(unsearched), max(unsearched) + 1)
                self._doubts.gaps.append(gap)
            if len(newest) > limit:
                window = replace(window, since=timestamps.iso(newest[0] // len(ordered)) or "")
        newest.sort()
        has_more = len(newest) > limit
        del newest[:has_more]
        pairs = (divmod(number, len(ordered)) for number in newest)
        keys = (f"{ordered[place]}:{timestamps.text(sent)}" for sent, place in pairs)
        sent, place = divmod(newest[0], len(ordered)) if has_more else (0, 0)
        next_cursor = paging.cursor_of((sent, ordered[place])) if has_more else None
        return Found(keys, next_cursor, self._doubts)

    def _search_beside_text(self, channel: str) -> tuple[dict[str, Iterable[str]], set[str]]:
        """By message id, the needles that its other parts lack. And those with lost blocks."""
        lacking: dict[str, Iterable[str]] = {}
        with_lost_words: set[str] = set()
        if not self._matcher.needles:
            return lacking, with_lost_words
        for row in self._records.all(self._connection, ContentRecord.stream, f"{channel}:"):
            content = stored.decode_content(row.key, row.json)
            lacking[content.message_id] = self._lacking(_searchable(content))
            if content.lost_blocks:
                with_lost_words.add(content.message_id)
        # Attachments stand in for contents that are not collected yet.
        attached = defaultdict(list)
        for row in self._records.all(self._connection, "message_attachments", f"{channel}:"):
            attachment = stored.decode_attachment(row.key, row.json)
            if attachment.shown and attachment.message_id not in lacking:
                attached[attachment.message_id].append(attachment.shown)
        lacking |= {key: self._lacking(texts) for key, texts in attached.items()}
        return lacking, with_lost_words

    def _lacking(self, texts: Iterable[str]) -> Iterable[str]:
        needles: Iterable[str] = self._matcher.needles
        for text in texts:
            needles = self._matcher.lacking(needles, self._names.masked(text))
        return needles

    def _name_of(self, sign: str, key: str) -> str | None:
        if not (name := self._names.behind_mention(sign, key)) and sign != "^":
            self._doubts.streams.add(NAMED_IN[sign])
        return name


def _searchable(content: ContentRecord) -> Iterator[str]:
    """All of it, in Slack's markup."""
    yield from content.block_texts
    yield from content.attachment_texts
    plain = [content.author_name, *(words for file in content.files for words in file.words())]
    yield from map(markup.escaped, filter(None, plain))
