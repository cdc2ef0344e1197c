"""The order of a search's matches, and the place in it at which a page ends.

The database gives every match a quick score. The best by that, with their neighbours, are the
**shortlist**, which is scored with BM25 and comes first. All others follow by their quick score.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from highwater.index import conditions
from highwater.index.conditions import Condition, Sql
from highwater.index.reader import Index, MatchPlace
from highwater.search import ranking
from highwater.search.ranking import Signals

SHORTLIST = 50
# A response that has none of the words is a result only if it is among so many of the best.
_RESPONSES_AMONG = 10
_AUTHOR_WEIGHT = 200
Number = Annotated[int, Meta(ge=0, lt=2**53)]


class Bookmark(Struct, array_like=True, frozen=True):
    """Where a page ended."""

    place: tuple[Number, Number, str]
    is_shortlisted: bool
    # The quick place of the last match that made the shortlist, so that it stays the same list.
    cut_off: tuple[Number, Number, str] | None = None


class Found(NamedTuple):
    id: int
    bookmark: Bookmark


def newest(index: Index, matches: Condition, count: int, after: Bookmark | None) -> list[Found]:
    best = index.best(matches, Sql("0"), count, MatchPlace(*after.place) if after else None)
    return [Found(id, Bookmark(place, is_shortlisted=False)) for place, id in best]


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
        top = self._index.best(candidates, self._quick_score, 2 * SHORTLIST)
        cut_off = after.cut_off if after else top[:SHORTLIST][-1][0] if top else None
        shortlist = self._scored([id for place, id in top if cut_off and place >= cut_off])
        is_past_it = after is not None and not after.is_shortlisted
        found = [
            Found(id, Bookmark(place, True, cut_off))
            for place, id in shortlist
            if not is_past_it and (after is None or place < after.place)
        ]
        if len(found) < count and self.total > len(shortlist):
            listed = {id for _, id in shortlist}
            below = MatchPlace(*after.place) if after and is_past_it else None
            rest = self._index.best(self._matches, self._quick_score, count + len(listed), below)
            found += [
                Found(id, Bookmark(at, False, cut_off)) for at, id in rest if id not in listed
            ]
        return found[:count]

    def _scored(self, ids: Sequence[int]) -> list[tuple[MatchPlace, int]]:
        """Those matches, the matches among their neighbours and the best responses, best first."""
        index, last_id = self._index, self._matches.last_id or 0
        conversations = index.conversations(ids, last_id)
        nearby = {id for conversation in conversations for id in conversation}
        parents = index.parents(nearby, last_id)
        messages = index.among([*nearby, *parents.values()])
        around = ranking.Surroundings(messages, conversations, parents)
        matches, responses = set(index.among(messages, self._matches)), set[int]()
        if self._responses:
            responses = set(index.among(around.responses_to(matches) - matches, self._responses))
        scores = ranking.scores(self._signals, matches | responses, around).items()
        places = [
            (MatchPlace(n, messages[id].sent, messages[id].channel_id), id) for id, n in scores
        ]
        places.sort(reverse=True)
        responses.intersection_update(id for _, id in places[:_RESPONSES_AMONG])
        self.total += len(responses)
        return [(place, id) for place, id in places if id in matches or id in responses]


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
    in_time = conditions.any_of(list(map(conditions.within, signals.spans))).sql
    factor = f"CASE WHEN {in_time.text} THEN 400 ELSE 200 END"
    return Sql(f"({total.text}) * {factor} / (180 + {length})", (*total.values, *in_time.values))
