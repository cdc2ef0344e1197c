"""What a query's filters mean in one store. A name that it does not know is an error."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from msgspec import Struct

from highwater import dates
from highwater.dates import END, Period
from highwater.errors import InvalidRequest
from highwater.search.index import conditions, tags
from highwater.search.index.conditions import Condition
from highwater.search.names import Names
from highwater.search.people import People
from highwater.search.query import DATE_FILTERS, MENTION, Clause, Filter, Item, Phrase
from protocol.errors import quoted

_KINDS = {
    "is": {"thread": tags.THREAD},
    "has": {"link": tags.LINK, "file": tags.FILE, "pin": tags.PIN, "reaction": tags.REACTION},
}
_EMOJI = re.compile(r":([^\s:\0]+)(::skin-tone-\d)?:?")
_SAME_EMOJI = ({"+1", "thumbsup"}, {"-1", "thumbsdown"}, {"poop", "hankey", "shit"})


class Scope(Struct, frozen=True):
    """The part of the workspace that a query is about, and so its coverage."""

    # Empty for all channels.
    channels: list[str]
    left_out: list[str]
    period: Period


class Filters:
    def __init__(self, names: Names, people: People) -> None:
        self._names, self._people = names, people

    def condition(self, clause: Clause) -> Condition:
        return conditions.any_of(list(map(self._of_item, clause)))

    def scope(self, clauses: Sequence[Clause]) -> Scope:
        channels, left_out, since, until = list[str](), [], 0, END
        for clause in clauses:
            if named := _only(clause, "in"):
                channels += map(self._channel, named)
            elif periods := [_period(item) for item in _only(clause, *DATE_FILTERS)]:
                since = max(since, min(period.since for period in periods))
                until = min(until, max(period.until for period in periods))
            elif isinstance(item := clause[0], Filter) and item.name == "in" and not clause[1:]:
                left_out.append(self._channel(item))
        if since >= until:
            raise InvalidRequest(
                "The dates leave no time to search. `after:` and `before:` leave out the day that "
                "they name; for one day, use `on:`."
            )
        if left_out and set(channels or self._names.channels) <= set(left_out):
            raise InvalidRequest("`-in:` leaves no channel to search. Drop one.")
        return Scope(list(dict.fromkeys(channels)), left_out, Period(since, until))

    def _of_item(self, item: Item) -> Condition:
        condition = conditions.phrase(item) if isinstance(item, Phrase) else self._of_filter(item)
        return conditions.negated(condition) if item.is_negated else condition

    def _of_filter(self, item: Filter) -> Condition:
        if item.name == "in":
            return conditions.one_of("channel_id", [self._channel(item)])
        if item.name == "from":
            return conditions.any_of(list(map(conditions.term, self._people.authors(_name(item)))))
        if item.name == "mentions":
            is_channel = item.value.startswith("<#")
            record = ("channels", self._channel(item)) if is_channel else ("users", _name(item))
            return conditions.term(tags.mention(*record))
        if item.name in DATE_FILTERS:
            period = _period(item)
            return conditions.between(period.since, period.until)
        known, value = _KINDS[item.name], item.value.lower()
        if item.name == "has" and (emoji := _EMOJI.fullmatch(value)):
            names = next((names for names in _SAME_EMOJI if emoji[1] in names), {emoji[1]})
            tone = emoji[2] or ""
            return conditions.any_of([conditions.reaction(name + tone) for name in sorted(names)])
        if value in known:
            return conditions.term(known[value])
        choices = get_close_matches(value, known) or (
            [*known, ":emoji:"] if item.name == "has" else known
        )
        raise InvalidRequest(
            f"There is no filter {quoted(f'{item.name}:{item.value}')}. Did you mean "
            f"{' or '.join(f'{item.name}:{choice}' for choice in choices)}?"
        )

    def _channel(self, item: Filter) -> str:
        return self._names.resolve(_name(item), may_be_new=False)


def merged(clauses: Sequence[Clause]) -> list[Clause]:
    """A message has one channel and one author, so several `in:` or `from:` mean any of them."""
    kept = [clause for clause in clauses if not (_only(clause, "in") or _only(clause, "from"))]
    for name in ("in", "from"):
        if items := tuple(item for clause in clauses for item in _only(clause, name)):
            kept.append(items)
    return kept


def reads_text(item: Item) -> bool:
    """Whether it asks for something that a block can hold: words, a mention or a link."""
    if isinstance(item, Phrase):
        return True
    return item.name == "mentions" or (item.name, item.value.lower()) == ("has", "link")


def _only(clause: Clause, *names: str) -> list[Filter]:
    """Its items, if they are all filters of these kinds and none is negated."""
    found = [i for i in clause if isinstance(i, Filter) and i.name in names and not i.is_negated]
    return found if len(found) == len(clause) else []


def _name(item: Filter) -> str:
    mention = MENTION.fullmatch(item.value)
    return mention[2] if mention else item.value


def _period(item: Filter) -> Period:
    named = dates.span(f"{item.name}:", item.value)
    if item.name in ("before", "after"):
        return Period(until=named.since) if item.name == "before" else Period(since=named.until)
    if named.until - named.since > 1:
        return named
    midnight = named.since - named.since % dates.DAY
    return Period(midnight, midnight + dates.DAY) if item.name == "on" else Period(named.since)
