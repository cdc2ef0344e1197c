"""How relevant a match is. Nothing here reads the store.

It is BM25, in which a word also counts a little if the conversation around a message has it: an
answer seldom repeats the words of its question.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from highwater.dates import Period
from highwater.search.index import tags
from highwater.search.index.documents import Document
from slackmodel import timestamps

# BM25's constants, and a typical message's length.
_SATURATION, _LENGTH_EFFECT, _USUAL_WORDS = 0.9, 0.4, 20
# What a word counts for in the messages before a match and after it, nearest first.
_BEFORE, _AFTER = (0.45, 0.3, 0.2), (0.25, 0.15, 0.1)
_IN_PARENT, _IN_SAME_DAY = 0.35, 0.1
# A question before it counts for more. All of them together count for less than its own word.
_QUESTION_FACTOR, _MOST_FROM_OTHERS = 1.6, 0.9
# Messages further apart than this are not one conversation, unless they share a thread.
_LULL = timestamps.DAY
PAIR_SHARE = 0.25
_AUTHOR_FACTOR, _DATE_FACTOR, _NOTICE_FACTOR = 2.2, 1.8, 0.3
# A message that asks something is less likely to be the answer to a question.
_ASKING_FACTOR = 0.75
_ASKS = f" {tags.QUESTION} "


class Signals(Struct, frozen=True):
    """What a query looks for."""

    # The weight of each piece of a document's terms.
    words: Mapping[str, int]
    pairs: Mapping[str, int]
    has_all_words: bool
    # The tags of the people that it names, and the times that it may mean.
    authors: Collection[str]
    periods: Sequence[Period]


def weight(having: int, among: int) -> int:
    """In hundredths. The fewer documents have a word, the more it says."""
    return max(round(100 * math.log(1 + (max(among - having, 0) + 0.5) / (having + 0.5))), 1)


class Surroundings:
    """Some messages, by key, and how they stand to each other."""

    def __init__(
        self, documents: Mapping[str, Document], conversations: Iterable[Sequence[str]]
    ) -> None:
        """Each conversation has the keys of some messages in a row, in any order."""
        self.documents = documents
        # For each message, how much the words of some others count for it.
        self.shares = defaultdict[str, dict[str, float]](dict)
        # Each message with one that comes straight after it, or replies in its thread.
        self._responses: set[tuple[str, str]] = set()
        for keys in conversations:
            self._add(sorted((documents[key].sent, key) for key in keys if key in documents))
        for key, document in documents.items():
            if document.parent and (parent := parent_key(document)) in documents:
                self.shares[key][parent] = max(self.shares[key].get(parent, 0), _IN_PARENT)
                self._responses.add((parent, key))

    def responses_to(self, keys: Collection[str]) -> set[str]:
        return {response for key, response in self._responses if key in keys}

    def _add(self, row: Sequence[tuple[int, str]]) -> None:
        documents, shares = self.documents, self.shares
        for place, (sent, key) in enumerate(row, 1):
            factor = _QUESTION_FACTOR if _ASKS in documents[key].terms else 1
            for (then, later), before, after in zip(row[place:], _BEFORE, _AFTER, strict=False):
                if then - sent < _LULL or documents[later].parent:
                    shares[later][key], shares[key][later] = before * factor, after
            if row[place:] and (following := row[place][1]) in shares[key]:
                self._responses.add((key, following))


def scores(signals: Signals, keys: Iterable[str], around: Surroundings) -> dict[str, int]:
    counts = {key: _counts(signals.words, document) for key, document in around.documents.items()}
    of_day = defaultdict[tuple[str, int], set[str]](set)
    for key, document in around.documents.items():
        of_day[_day(document)].update(counts[key])
    found = {}
    for key in keys:
        document = around.documents[key]
        nearby = dict.fromkeys(sorted(of_day[_day(document)]), _IN_SAME_DAY)
        for other, share in around.shares[key].items():
            for needle, count in counts[other].items():
                nearby[needle] = nearby.get(needle, 0) + share * min(count, 1)
        total = defaultdict(float, counts[key])
        for needle, count in nearby.items():
            total[needle] += min(count, _MOST_FROM_OTHERS)
        score = sum(signals.words[needle] * _saturated(count) for needle, count in total.items())
        score += sum(value for pair, value in signals.pairs.items() if pair in document.terms)
        found[key] = round(1_000 * score * _factor(signals, document))
    return found


def parent_key(reply: Document) -> str:
    return f"{reply.channel_id}:{timestamps.text(reply.parent)}"


def _counts(needles: Iterable[str], document: Document) -> dict[str, float]:
    """A word counts for less in a long message, and no more in a short one."""
    length = 1 + _LENGTH_EFFECT * max(document.word_count / _USUAL_WORDS - 0.5, 0)
    terms = document.terms
    # Two in a row share a space, so `count` sees only every other.
    return {
        needle: (terms.count(needle) + terms.count(needle + needle[1:])) / length
        for needle in needles
        if needle in terms
    }


def _day(document: Document) -> tuple[str, int]:
    return document.channel_id, document.sent // timestamps.DAY


def _saturated(count: float) -> float:
    return count * (_SATURATION + 1) / (count + _SATURATION)


def _factor(signals: Signals, document: Document) -> float:
    factor = _NOTICE_FACTOR if f" {tags.NOTICE} " in document.terms else 1.0
    if any(f" {tag} " in document.terms for tag in signals.authors):
        factor *= _AUTHOR_FACTOR
    if any(period.since <= document.sent < period.until for period in signals.periods):
        factor *= _DATE_FACTOR
    if not signals.has_all_words and _ASKS in document.terms:
        factor *= _ASKING_FACTOR
    return factor
