"""Carrying out a search: which messages match, in which order, and a page at a time."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from connector.interface import Gap
from highwater import dates
from highwater.errors import InvalidRequest
from highwater.search import analyser, filters, keywords, masking, paging, query, ranking
from highwater.search.doubts import Doubts
from highwater.search.index import conditions, tags
from highwater.search.index.conditions import Condition, Sql
from highwater.search.index.reader import Index, Place
from highwater.search.names import Names
from highwater.search.people import People
from highwater.search.query import Clause, Phrase
from runner.store import Store

Sort = Literal["relevance", "newest"]
Match = Literal["all_words", "some_words"]
_MANY_MATCHES = 2_500
_Number = Annotated[int, Meta(ge=0, lt=2**53)]
_Place = tuple[_Number, _Number, _Number]


class _Position(Struct, array_like=True):
    """A cursor. It holds all that the order depends on, so that a run cannot change that."""

    # Hashes of the request, and of when the index was built.
    request: int
    index: int
    last_id: _Number
    has_all_words: bool
    total: _Number
    # How many documents have each keyword, and how many there are.
    counts: list[_Number]
    among: _Number = 1
    # The rough place of the last match that is scored finely.
    edge: _Place | None = None
    # The place of the last match so far, and whether that is a rough one.
    place: _Place | None = None
    is_rough: bool = False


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
        self._visible = [conditions.one_of("channel_id", list(names.channels))] * names.is_limited
        self._index, self._people = (
            Index(store, connection),
            People(store, connection, self._visible),
        )
        self._names, self._text, self._sort = names, text, sort
        clauses = filters.merged(query.parse(text))
        self._filters = filters.Filters(names, self._people)
        self.scope = self._filters.scope(clauses)
        # Filters and exclusions always hold. Only the words may match in part.
        self._wanted = [clause for clause in clauses if _has_only_words(clause)]
        self._limits = [self._filters.condition(c) for c in clauses if not _has_only_words(c)]
        self._all_phrases = [i for clause in clauses for i in clause if isinstance(i, Phrase)]
        self._phrases = [phrase for phrase in self._all_phrases if not phrase.is_negated]
        self._keywords = keywords.keywords(self._phrases)
        self._limits += self._visible
        self._index.masked = masking.masked_terms(store, connection, names, self._all_phrases)

    def page(self, limit: int, cursor: str | None) -> Page:
        at = self._beginning() if cursor is None else self._resumed(cursor)
        found = self._matches(at, limit + 1) if at.total else []
        next_cursor = None
        if found[limit:]:
            is_rough, place, _ = found[limit - 1]
            next_cursor = paging.cursor_of(replace(at, place=tuple(place), is_rough=is_rough))
        keys = [key for *_, key in found[:limit]]
        if at.has_all_words:
            return Page(keys, at.total, "all_words", next_cursor, self._phrases, self._doubts())
        return Page(keys, at.total, "some_words", next_cursor, self._keywords, self._doubts())

    def _beginning(self) -> _Position:
        built_at, last_id = self._index.state()
        at = _Position(self._request, _hash(built_at), last_id, True, 0, [])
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
            at.counts = [self._index.count(conditions.all_of(parts)) for parts in each]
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
            some = [*map(conditions.phrase, self._keywords), *map(conditions.term, self._authors)]
            words = [conditions.any_of(some)]
        return conditions.up_to(at.last_id, conditions.all_of([*words, *self._limits]))

    def _promising(self, at: _Position) -> Condition:
        """Of very many partial matches, those that have one of the rarer words."""
        if at.has_all_words or at.total <= _MANY_MATCHES or self._limits:
            return self._condition(at)
        ranked = sorted(zip(at.counts, range(len(at.counts)), strict=True))
        sums = accumulate(count for count, _ in ranked)
        rarer = [
            self._keywords[place]
            for (count, place), so_far in zip(ranked, sums, strict=True)
            if so_far <= _MANY_MATCHES or so_far - count < ranking.FINELY_SCORED
        ]
        return conditions.up_to(at.last_id, conditions.any_of(list(map(conditions.phrase, rarer))))

    def _matches(self, at: _Position, count: int) -> list[tuple[bool, Place, str]]:
        """From a position on. Each with whether its place is a rough one, and its key."""
        condition, after = self._condition(at), Place(*at.place) if at.place else None
        if self._sort == "newest" or not self._keywords:
            return [(True, *m) for m in self._index.best(condition, Sql("0"), count, after)]
        signals = self._signals(at)
        rough = _rough_score(signals if at.has_all_words else replace(signals, pairs={}))
        best = self._index.best(self._promising(at), rough, 2 * ranking.FINELY_SCORED, None)
        if best and not at.edge:
            score, sent, number = best[: ranking.FINELY_SCORED][-1][0]
            at.edge = score, sent, number
        best = [match for match in best if at.edge and match[0] >= at.edge]
        fine = self._finely(signals, condition, best, at.last_id)
        found = [(False, *m) for m in fine if not at.is_rough and (not after or m[0] < after)]
        if len(found) < count and at.total > len(fine):
            seen = {key for _, key in fine}
            below = after if at.is_rough else None
            rest = self._index.best(condition, rough, count + len(fine), below)
            found += [(True, *match) for match in rest if match[1] not in seen]
        return found[:count]

    def _finely(
        self,
        signals: ranking.Signals,
        condition: Condition,
        best: Sequence[tuple[Place, str]],
        last_id: int,
    ) -> list[tuple[Place, str]]:
        """Those matches, and the matches among their neighbours."""
        conversations = self._index.conversations([place.id for place, _ in best], last_id)
        numbered = self._index.documents({key for row in conversations for key in row if key})
        parents = {ranking.parent_key(d) for d in numbered.values() if d.parent}
        numbered |= {n: d for n, d in self._index.documents(parents).items() if n <= last_id}
        by_key = {document.record_key: document for document in numbered.values()}
        scores = ranking.scores(signals, by_key, conversations)
        matching = ((n, numbered[n]) for n in self._index.matching(condition, list(numbered)))
        places = [(Place(scores[d.record_key], d.sent, n), d.record_key) for n, d in matching]
        return sorted(places, reverse=True)

    def _signals(self, at: _Position) -> ranking.Signals:
        weights = [ranking.weight(count, at.among) for count in at.counts]
        words = dict(zip(map(conditions.needle, self._keywords), weights, strict=True))
        pairs = map(conditions.needle, keywords.pairs(self._phrases))
        pair_weight = round(ranking.PAIR_SHARE * sum(weights) / len(weights))
        spellings = [word.spelling for phrase in self._keywords for word in phrase.words]
        months = (n for n, month in enumerate(dates.MONTHS, 1) if month in spellings)
        years = (int(s) for s in spellings if len(s) == 4 and s.isdecimal() and s[:2] == "20")
        return ranking.Signals(
            words,
            dict.fromkeys(pairs, pair_weight),
            self._authors,
            next(months, None),
            next(years, None),
        )

    def _doubts(self) -> Doubts:
        doubts = Doubts()
        if any(analyser.has_emoji(word.term) for p in self._all_phrases for word in p.words):
            doubts.gaps.append(Gap(None, "emoji_searched"))
        if not self._all_phrases:
            return doubts
        scope = self.scope
        within = [conditions.between(scope.period.since, scope.period.until), *self._visible]
        within += [conditions.one_of("channel_id", scope.channels)] * bool(scope.channels)
        within += [conditions.negated(conditions.one_of("channel_id", scope.left_out))]
        for stream in ("users", "channels"):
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

    @cached_property
    def _authors(self) -> list[str]:
        return (
            self._people.named_in(self._keywords) if self._phrases[1:] or self._keywords[1:] else []
        )

    @property
    def _request(self) -> int:
        return _hash(f"{self._sort} {self._text}")


def _has_only_words(clause: Clause) -> bool:
    return all(isinstance(item, Phrase) and not item.is_negated for item in clause)


def _rough_score(signals: ranking.Signals) -> Sql:
    """The weights of what it has, and less if it is long. It is a whole number in both stores."""
    weighed = [([needle], weight) for needle, weight in {**signals.pairs, **signals.words}.items()]
    if signals.authors:
        weighed.append(([f" {tag} " for tag in signals.authors], ranking.AUTHOR_WEIGHT))
    total = conditions.weighed(weighed) if weighed[1:] else Sql("100")
    length = "CASE WHEN word_count > 20 THEN word_count ELSE 20 END"
    return Sql(f"({total.text}) * 200 / (180 + {length})", total.values)


def _hash(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))
