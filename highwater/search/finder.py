"""Carrying out a search: which messages match, a page at a time."""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from connector.interface import Gap
from highwater.errors import InvalidRequest
from highwater.search import analyser, filters, keywords, masking, order, paging, query, ranking
from highwater.search.doubts import Doubts
from highwater.search.index import conditions, tags
from highwater.search.index.conditions import Condition
from highwater.search.index.reader import Index
from highwater.search.names import Names
from highwater.search.order import Bookmark, Number
from highwater.search.people import People
from highwater.search.query import Clause, Item, Phrase
from runner.store import Store

Sort = Literal["relevance", "newest"]
Match = Literal["all_words", "some_words"]
# With more partial matches than this, only those with one of the rarer words are shortlisted.
_MANY_MATCHES = 1_200
_QUESTION_MARK = re.compile(r"\?(?!\S)|\uff1f")


class _Position(Struct, array_like=True):
    """A cursor. It holds all that the order depends on, so that a run cannot change that."""

    # Hashes of the request, and of when the index was built.
    request: int
    index: int
    last_id: Number
    has_all_words: bool
    # The tags of the people whom the words name.
    authors: Annotated[list[Annotated[str, Meta(pattern=r"^[=a-z0-9]+\Z")]], Meta(max_length=200)]
    total: Number = 0
    # About how many documents have each keyword, and how many there are.
    counts: list[Number] = []
    among: Number = 1
    bookmark: Bookmark | None = None


class Page(Struct):
    keys: list[str]
    total: int
    match: Match
    next_cursor: str | None
    # What to highlight.
    phrases: Sequence[Phrase]
    doubts: Doubts


class Finder:
    def __init__(self, store: Store, connection: str, names: Names, text: str, sort: Sort) -> None:
        self._visible = (
            [conditions.one_of("channel_id", list(names.channels))] if names.is_limited else []
        )
        self._index = Index(store, connection)
        self._people = People(store, connection, self._visible)
        self._names, self._text, self._sort = names, text, sort
        clauses = [tuple(map(self._completed, c)) for c in filters.merged(query.parse(text))]
        self._filters = filters.Filters(names, self._people)
        self.scope = self._filters.scope(clauses)
        # Filters and exclusions always hold. Only the words may match in part.
        self._wanted = [clause for clause in clauses if _has_only_words(clause)]
        self._limits = [self._filters.condition(c) for c in clauses if not _has_only_words(c)]
        self._all_phrases = [i for clause in clauses for i in clause if isinstance(i, Phrase)]
        self._reads_text = any(filters.reads_text(item) for clause in clauses for item in clause)
        self._phrases = [phrase for phrase in self._all_phrases if not phrase.is_negated]
        self._keywords = keywords.keywords(self._phrases)
        self._limits += self._visible
        self._index.masked = masking.masked_terms(store, connection, names, self._all_phrases)

    def page(self, limit: int, cursor: str | None) -> Page:
        with self._index.searching():
            at = self._beginning() if cursor is None else self._resumed(cursor)
            doubts = self._doubts()
        found, total = self._results(at, limit + 1) if at.total else ([], 0)
        keys, next_cursor = [match.key for match in found[:limit]], None
        if len(found) > limit:
            next_cursor = paging.cursor_of(replace(at, bookmark=found[limit - 1].bookmark))
        if at.has_all_words:
            return Page(keys, total, "all_words", next_cursor, self._phrases, doubts)
        return Page(keys, total, "some_words", next_cursor, self._keywords, doubts)

    def _completed(self, item: Item) -> Item:
        if isinstance(item, Phrase) and item.is_prefix and item.words[1:]:
            return replace(item, completions=self._index.completions(item))
        return item

    def _beginning(self) -> _Position:
        built_at, last_id = self._index.state()
        is_one_word = len(self._phrases) < 2 and len(self._keywords) < 2
        authors = [] if is_one_word else self._people.named_in(self._keywords)
        at = _Position(self._request, _hash(built_at), last_id, True, authors)
        at.total = self._index.count(self._condition(at))
        if not at.total and self._can_match_in_part:
            partly = replace(at, has_all_words=False)
            partly.total = self._index.count(self._condition(partly))
            at = partly if partly.total else at
        # With one keyword there is nothing to weigh it against.
        at.counts = [0] * len(self._keywords)
        if at.total and self._keywords[1:] and self._sort == "relevance":
            # The counts go into the cursor, so they must tell nothing of what is withheld.
            tallies = self._index.tallies().items()
            at.among = sum(tally.documents for c, tally in tallies if self._names.is_visible(c))
            each = ([conditions.phrase(word), *self._visible] for word in self._keywords)
            at.counts = self._index.rough_counts(list(map(conditions.all_of, each)))
        return at

    def _resumed(self, cursor: str) -> _Position:
        at = paging.position_in(cursor, _Position)
        if at.request != self._request or len(at.counts) != len(self._keywords):
            raise paging.not_a_cursor()
        if at.index != _hash(self._index.state()[0]):
            raise InvalidRequest("The search index has been built anew. Search without a cursor.")
        return at

    def _condition(self, at: _Position) -> Condition:
        if at.has_all_words:
            words = list(map(self._filters.condition, self._wanted))
        else:
            some = [*map(conditions.phrase, self._keywords), *map(conditions.term, at.authors)]
            words = [conditions.any_of(some)]
        return conditions.up_to(at.last_id, conditions.all_of([*words, *self._limits]))

    def _results(self, at: _Position, count: int) -> tuple[list[order.Found], int]:
        """The next ones, and how many there are in all."""
        matches = self._condition(at)
        if self._sort == "newest" or not self._keywords:
            return order.newest(self._index, matches, count, at.bookmark), at.total
        has_too_many = not at.has_all_words and at.total > _MANY_MATCHES and not self._limits
        candidates = self._with_a_rarer_word(at) if has_too_many else matches
        # The answer to a question may have none of its words.
        is_question = not at.has_all_words and bool(_QUESTION_MARK.search(self._text))
        no_notice = conditions.negated(conditions.term(tags.NOTICE))
        responses = conditions.all_of([no_notice, *self._limits]) if is_question else None
        relevance = order.Relevance(self._index, matches, at.total, self._signals(at), responses)
        return relevance.best(candidates, count, at.bookmark), relevance.total

    def _with_a_rarer_word(self, at: _Position) -> Condition:
        rarer, having = [], 0
        for count, keyword in sorted(
            zip(at.counts, self._keywords, strict=True), key=itemgetter(0)
        ):
            if having < order.SHORTLIST or having + count <= _MANY_MATCHES:
                rarer.append(conditions.phrase(keyword))
                having += count
        return conditions.up_to(at.last_id, conditions.any_of(rarer))

    def _signals(self, at: _Position) -> ranking.Signals:
        weights = [ranking.weight(count, at.among) for count in at.counts]
        words = dict(zip(map(conditions.needle, self._keywords), weights, strict=True))
        pairs = map(conditions.needle, keywords.pairs(self._phrases))
        pair_weight = round(ranking.PAIR_SHARE * sum(weights) / len(weights))
        return ranking.Signals(
            words,
            dict.fromkeys(pairs, pair_weight),
            at.has_all_words,
            at.authors,
            keywords.periods(self._phrases),
        )

    def _doubts(self) -> Doubts:
        doubts = Doubts()
        if any(analyser.has_emoji(word.term) for p in self._all_phrases for word in p.words):
            doubts.gaps.append(Gap(None, "emoji_searched"))
        if not self._reads_text:
            return doubts
        scope = self.scope
        within = [conditions.between(scope.period.since, scope.period.until), *self._visible]
        if scope.channels:
            within.append(conditions.one_of("channel_id", scope.channels))
        within += [conditions.negated(conditions.one_of("channel_id", scope.left_out))]
        for stream in ("users", "channels") if self._all_phrases else ():
            if self._index.exists(
                conditions.all_of([conditions.term(tags.unnamed(stream)), *within])
            ):
                doubts.streams.add(stream)
        matches = conditions.all_of([*map(self._filters.condition, self._wanted), *self._limits])
        lost = [conditions.term(tags.LOST_WORDS), conditions.negated(matches), *within]
        for channel, first, last in self._index.spans(conditions.all_of(lost)):
            doubts.gaps.append(Gap(channel, "words_lost", first, last + 1))
        return doubts

    @property
    def _can_match_in_part(self) -> bool:
        """Not if that would ask for the same again, or if a word is an alternative to a filter."""
        wanted = [item for clause in self._wanted for item in clause]
        return wanted == self._phrases and (len(self._wanted) > 1 or self._keywords != wanted)

    @property
    def _request(self) -> int:
        return _hash(f"{self._sort} {self._text}")


def _has_only_words(clause: Clause) -> bool:
    return all(isinstance(item, Phrase) and not item.is_negated for item in clause)


def _hash(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))
