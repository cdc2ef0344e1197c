"""Answers about messages. Each is made together with its coverage."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from highwater import paging
from highwater.answers import threads
from highwater.answers.channels import ChannelInfo, info
from highwater.answers.files import FileAnswers, FileInfo
from highwater.answers.messages import Message, MessageReader
from highwater.answers.stretches import AROUND, Stretches
from highwater.answers.threads import Missing
from highwater.coverage.judge import Judge
from highwater.coverage.reports import CoverageSummary
from highwater.dates import exactly, spoken_span
from highwater.errors import Refused
from highwater.gaps import Gap
from highwater.index.analyser import Phrase
from highwater.search import snippets
from highwater.search.filters import Filters, Selection
from highwater.search.finder import Finder, Match, Sort
from highwater.tables.messages import Entry
from slackmodel import timestamps
from slackmodel.document.plain import PLAIN, fallbacks
from slackmodel.permalinks import Target
from slackmodel.spans import ALL_TIME, Span


class MessagesAnswer(Struct):
    data: list[Message]
    has_more: bool
    coverage: CoverageSummary
    # It leads to older messages.
    next_cursor: str | None = None


class MessageStream(Struct):
    """Like a `MessagesAnswer`, but its messages are read as they are used."""

    data: Iterator[Message]
    has_more: bool
    coverage: CoverageSummary
    next_cursor: str | None


class Hit(Message):
    snippet: str = ""
    # Where the query's words are in the snippet: each a start and an end, in characters.
    highlights: tuple[snippets.Range, ...] = ()
    # The file that the snippet is from, if it is not from the message. Its name comes first.
    file_id: str | None = None


class FileHit(Struct):
    """A file that no message has shared, such as a channel's canvas."""

    file: FileInfo
    snippet: str
    highlights: list[snippets.Range]


class SearchAnswer(Struct):
    data: list[Hit]
    total: int
    # `some_words` if no message has them all.
    match: Match
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary
    # Only on the first page. They have all the words, and are not counted in `total`.
    files: list[FileHit] = field(default_factory=list)


class ThreadAnswer(Struct):
    # Oldest first.
    data: list[Message]
    has_more: bool
    next_cursor: str | None
    coverage: CoverageSummary
    # The message that was asked for. If it is in no thread, these are the messages `around` it.
    message_id: str
    kind: Literal["thread", "around"]
    missing: list[Missing]


class ChannelPage(Struct):
    channel: ChannelInfo
    # Oldest first: the messages outside threads, and replies whose parent is missing.
    data: list[Message]
    # By id, how many replies a message has. Its own count can be older than some of them.
    replies: dict[str, int]
    # The `until` for the page before, and the `since` for the page after; None where it ends.
    older: str | None
    newer: str | None
    # Its `since` and `until` are those of the page.
    coverage: CoverageSummary


class Answers:
    """For one answer, while the store is open."""

    def __init__(self, judge: Judge, *, with_markup: bool = False) -> None:
        self._judge, self._tables, self._table = judge, judge.tables, judge.tables.messages
        self._reader = MessageReader(judge.tables, judge.names, with_markup=with_markup)

    def messages(
        self, given: Sequence[str], span: Span, grep: Sequence[str], limit: int, cursor: str | None
    ) -> MessageStream:
        selection = Selection(self._judge.names.resolve_all(given) or None, span, literals=grep)
        finder = Finder(self._tables, self._judge.names, selection, "newest", repr([given, grep]))
        page, coverage = finder.page(limit, cursor), self._coverage(finder, selection)
        data = self._reader.read(reversed(page.ids))
        return MessageStream(data, bool(page.next_cursor), coverage, page.next_cursor)

    def search(self, query: str, sort: Sort, limit: int, cursor: str | None) -> SearchAnswer:
        selection = Filters(self._tables, self._judge.names).selection(query)
        finder = Finder(self._tables, self._judge.names, selection, sort, query)
        page, coverage = finder.page(limit, cursor), self._coverage(finder, selection)
        hits = [Hit(*astuple(message)) for message in self._reader.read(page.ids)]
        for hit in hits:
            files = (words for file in hit.files for words in file.words())
            parts = [hit.display_text, *hit.attachment_texts, *files]
            unseen = [
                *hit.links,
                PLAIN.of([*fallbacks(hit.document), *self._reader.parsed(hit.text)]),
            ]
            hit.snippet, ranges = snippets.snippet(parts, unseen, page.phrases)
            hit.highlights = tuple(ranges)
            self._look_inside_files(hit, page.phrases)
        has_more, lone = page.next_cursor is not None, []
        for id, file in (
            FileAnswers(self._judge).among([] if cursor else finder.lone_files(limit)).items()
        ):
            text = self._judge.names.masked(self._tables.files.texts([id]).get(id, ""))
            lone.append(FileHit(file, *snippets.inside(f"{file.label}: {text}", page.phrases)[1:]))
        return SearchAnswer(
            hits, page.total, page.match, has_more, page.next_cursor, coverage, lone
        )

    def thread(self, message: str, limit: int, cursor: str | None) -> ThreadAnswer:
        wanted = threads.target(message)
        [channel] = self._judge.channels([wanted.channel])
        own = self._table.at(channel, wanted.sent)
        began = (own[0].parent if own else wanted.parent) or wanted.sent
        first, replies = (
            self._table.at(channel, began),
            list(self._table.replies(channel, ALL_TIME, began)),
        )
        parent = next(iter(self._read(first)), None)
        is_thread = bool(replies or (parent and parent.reply_count))
        if is_thread:
            entries, span = [*first, *replies], Span(began)
        elif own:
            entries, span = Stretches(self._table, channel, "timeline").around(wanted.sent)
        else:
            raise self._not_found(wanted)

        # Other threads are not shown, and whether this one is whole can be seen directly.
        self._judge.disregard(channel, "replies_missing")
        self._judge.consider_only(entries)
        missing = threads.missing(parent, replies, self._judge.gaps(channel, span))
        self._judge.add(
            [Gap(channel, "replies_missing", Span(began))] if missing or not own else []
        )
        coverage = self._judge.summary([channel], span)
        if coverage.verdict == "complete":
            whole = "the thread is" if is_thread else "the messages outside threads are"
            coverage.message = f"{whole} complete {spoken_span(coverage.since, coverage.until)}"
        by_time = {f"{entry.sent:016d}": entry for entry in entries}
        shown, next_cursor = paging.page((channel, began), sorted(by_time), limit, cursor)
        data = self._read(map(by_time.__getitem__, shown))
        places = {message.id for message in data} | (set() if cursor else {None})
        return ThreadAnswer(
            data=data,
            has_more=next_cursor is not None,
            next_cursor=next_cursor,
            coverage=coverage,
            message_id=wanted.key,
            kind="thread" if is_thread else "around",
            missing=[mark for mark in missing if mark.after in places],
        )

    def channel(self, given: str, asked: Span, around: str | None, limit: int) -> ChannelPage:
        [channel] = self._judge.channels([given])
        stretches = Stretches(self._table, channel, "readable")
        if around:
            entries, span = stretches.beginning_at(threads.target(around).sent, limit, AROUND)
        elif asked.since:
            entries, span = stretches.beginning_at(asked.since, limit)
        else:
            entries, span = stretches.ending_at(asked.until, limit)
        data, stored = self._read(entries), self._table.reply_counts(channel, span)
        sent_at = {message.id: timestamps.parse(message.ts) or 0 for message in data}
        counts = {m.id: max(m.reply_count or 0, stored.get(sent_at[m.id], 0)) for m in data}
        self._judge.consider_only(entries)
        coverage = self._judge.summary([channel], span)
        replies = {key: count for key, count in counts.items() if count}
        about = info(self._judge, channel, coverage.verdict)
        return ChannelPage(about, data, replies, exactly(span.since), exactly(span.until), coverage)

    def message(self, message: str) -> MessagesAnswer:
        wanted = threads.target(message)
        [channel] = self._judge.channels([wanted.channel])
        if not (found := self._read(self._table.at(channel, wanted.sent))):
            raise self._not_found(wanted)
        return MessagesAnswer(found, False, self._coverage_at(wanted))

    def _look_inside_files(self, hit: Hit, phrases: Sequence[Phrase]) -> None:
        """If the message's own snippet lacks a phrase, the file that has the most gives it."""
        most = snippets.inside(hit.snippet, phrases)[0] if hit.files else 0
        names = {file.id: file.title or file.name for file in hit.files if file.id}
        for id, text in self._tables.files.texts(names if most < len(phrases) else ()).items():
            found, snippet, ranges = snippets.inside(self._judge.names.masked(text), phrases)
            if found > most or (found and not hit.file_id):
                lead = f"{' '.join(str(names[id] or id).split())[:80]}: "
                hit.highlights = tuple(
                    (start + len(lead), end + len(lead)) for start, end in ranges
                )
                most, hit.snippet, hit.file_id = found, lead + snippet, id

    def _coverage(self, finder: Finder, selection: Selection) -> CoverageSummary:
        self._judge.add(finder.unsearched())
        for stream in finder.streams_without_names():
            self._judge.depend_on(stream)
        asked_for = (
            self._judge.channels(selection.channels or ()) if selection.channels != [] else []
        )
        channels = [channel for channel in asked_for if channel not in selection.left_out]
        if selection.kinds:
            self._judge.channels()  # one that is withheld or unlisted may be of that kind
        return self._judge.summary(channels, selection.span)

    def _read(self, entries: Iterable[Entry]) -> list[Message]:
        return list(self._reader.read(entry.id for entry in entries))

    def _coverage_at(self, wanted: Target) -> CoverageSummary:
        return self._judge.summary([wanted.channel], Span(wanted.sent, wanted.sent + 1))

    def _not_found(self, wanted: Target) -> Refused:
        coverage, absent = self._coverage_at(wanted), f"The store has no message {wanted.key}"
        if coverage.verdict == "complete":
            return Refused(404, "not_found", f"{absent}, and no gap is known there. Check the id.")
        fix = next((channel.fix for channel in coverage.channels), None)
        advice = f" To mend that, run `{fix}`." if fix else ""
        return Refused(404, "not_found", f"{absent}, but {coverage.message}.{advice}")
