"""The order of a search's matches, and the place in it at which a page ends.

The database gives every match a quick score. The best by that, with their neighbours, are the
**shortlist**, which is scored with BM25 and comes first. All others follow by their quick score.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import astuple

from highwater.search import ranking
from highwater.search.index import conditions
from highwater.search.index.conditions import Condition, Sql
from highwater.search.index.reader import Index, Place
from highwater.search.ranking import Signals

SHORTLIST = 50
# A response that has none of the words is a result only if it is among so many of the best.
_RESPONSES_AMONG = 10
_AUTHOR_WEIGHT = 200
Number = Annotated[int, Meta(ge=0, lt=2**53)]


class Bookmark(Struct, array_like=True, frozen=True):
    """Where a page ended."""

    place: tuple[Number, Number, Number]
    is_shortlisted: bool
    # The quick place of the last match that made the shortlist, so that it stays the same list.
    cut_off: tuple[Number, Number, Number] | None = None


class Found(NamedTuple):
    key: str
    bookmark: Bookmark


def newest(index: Index, matches: Condition, count: int, after: Bookmark | None) -> list[Found]:
    best = index.best(matches, Sql("0"), count, Place(*after.place) if after else None)
    return [Found(key, Bookmark(place, is_shortlisted=False)) for place, key in best]


class Relevance:
    def __init__(
        self,
        index: Index,
        matches: Condition,
        total: int,
        signals: Signals,
        responses: Condition | None,
    ) -> None:
        """A message that follows a match can be a result without one, if it meets `responses`."""
        self._index, self._matches, self._signals = index, matches, signals
        self._responses, self._quick_score = responses, _quick_score(signals)
        # `best` adds the responses that it takes.
        self.total = total

    def best(self, candidates: Condition, count: int, after: Bookmark | None) -> list[Found]:
        """`candidates` are the matches from which the shortlist is drawn."""
        # Twice as many, in case edits have lifted others above the cut-off since the first page.
        top = self._index.best(candidates, self._quick_score, 2 * SHORTLIST, None)
        cut_off = after.cut_off if after else top[:SHORTLIST][-1][0] if top else None
        shortlist = self._scored([place.id for place, _ in top if cut_off and place >= cut_off])
        is_past_it = after is not None and not after.is_shortlisted
        found = [
            Found(key, Bookmark(place, True, cut_off))
            for place, key in shortlist
            if not is_past_it and (after is None or place < after.place)
        ]
        if len(found) < count and self.total > len(shortlist):
            listed = {key for _, key in shortlist}
            below = Place(*after.place) if after and is_past_it else None
            rest = self._index.best(self._matches, self._quick_score, count + len(listed), below)
            found += [
                Found(k, Bookmark(place, False, cut_off)) for place, k in rest if k not in listed
            ]
        return found[:count]

    def _scored(self, ids: Sequence[int]) -> list[tuple[Place, str]]:
        """Those matches, the matches among their neighbours and the best responses, best first."""
        index, last_id = self._index, self._matches.last_id or 0
        conversations = index.conversations(ids, last_id)
        by_id = index.documents(key for keys in conversations for key in keys)
        parents = {ranking.parent_key(document) for document in by_id.values() if document.parent}
        parents.difference_update(*conversations)
        by_id |= {id: parent for id, parent in index.documents(parents).items() if id <= last_id}
        id_of = {document.record_key: id for id, document in by_id.items()}
        around = ranking.Surroundings({key: by_id[id] for key, id in id_of.items()}, conversations)

        def meeting(condition: Condition, keys: Iterable[str]) -> set[str]:
            found = index.matching(condition, [id_of[key] for key in keys])
            return {by_id[id].record_key for id in found}

        matches, responses = meeting(self._matches, id_of), set[str]()
        if self._responses:
            responses = meeting(self._responses, around.responses_to(matches) - matches)
        scores = ranking.scores(self._signals, matches | responses, around)
        places = [(Place(n, by_id[id_of[key]].sent, id_of[key]), key) for key, n in scores.items()]
        places.sort(reverse=True)
        responses.intersection_update(key for _, key in places[:_RESPONSES_AMONG])
        self.total += len(responses)
        return [(place, key) for place, key in places if key in matches or key in responses]


def _quick_score(signals: Signals) -> Sql:
    """The weights of what it has: less if it is long, and double if it is of the time named.

    It is a whole number in both stores.
    """
    needles = {**signals.pairs, **signals.words} if signals.has_all_words else signals.words
    weighed = [([needle], weight) for needle, weight in needles.items()]
    if signals.authors:
        weighed.append(([f" {tag} " for tag in signals.authors], _AUTHOR_WEIGHT))
    total = conditions.weighed(weighed) if len(weighed) > 1 else Sql("100")
    length = "CASE WHEN word_count > 20 THEN word_count ELSE 20 END"
    in_time = conditions.any_of([conditions.between(*astuple(p)) for p in signals.periods]).sql
    factor = f"CASE WHEN {in_time.text} THEN 400 ELSE 200 END"
    return Sql(f"({total.text}) * {factor} / (180 + {length})", (*total.values, *in_time.values))
