"""The words of a question that are worth looking for by themselves."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

from highwater import dates
from highwater.index import analyser
from highwater.index.analyser import Phrase, Word
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.spans import Span

# They count in a phrase, and wherever all words must match.
_FILLERS = """
    a about after again all also am an and any anyone anything are aren as at be been before being
    both but by can could couldn d did didn do does doesn doing don done during each else for from
    get got had has hasn have haven having he her here hers him his how i if in into is isn it its
    just kind likely ll m many me mention mentioned might much my no nor not of on one onto or other
    our out over re s said say says she should so some someone something such t tell than that the
    their them then there these they this those to told too type up us ve very was wasn we were
    weren what when where whether which while who whom whose why will with won would you your
"""
FILLERS = frozenset(_FILLERS.split())
# The forms of one word that the stemmer cannot join.
_FORMS = """
    begin began begun, break broke broken, bring brought, build built, buy bought, child children,
    choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten, feel felt,
    find found, fly flew flown, give gave given, go went gone, grow grew grown, hear heard,
    hold held, keep kept, know knew known, lead led, leave left, lose lost, make made, meet met,
    pay paid, person people, run ran, see saw seen, sell sold, send sent, speak spoke spoken,
    spend spent, take took taken, teach taught, think thought, win won, write wrote written
"""
_IRREGULAR = [forms.split() for forms in _FORMS.split(",")]
_OF_TIME = (
    *("yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "recently"),
    *("morning", "weekend", "week", "month", "year", *dates.WEEKDAYS),
    *(month for month in dates.MONTHS if month != "may"),
)
_SLACK_BEGAN = 2013
_YEAR = lazy_pattern("20[0-9]{2}")
_BESIDE_A_MONTH = lazy_pattern("^(in|of|during|since|last|early|late) |[0-9]")


def keywords(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Where there is nothing but fillers, those. Among several, `buy` brings `bought` along."""
    pieces = list(dict.fromkeys(piece for phrase in phrases for piece in _pieces(phrase)))
    found = [piece for piece in pieces if not _is_filler(piece)] or pieces
    plain = {p.words[0].spelling for p in found if not (p.is_quoted or p.is_prefix or p.words[1:])}
    forms = (form for forms in _IRREGULAR if found[1:] and plain & set(forms) for form in forms)
    others = (Phrase((word,)) for form in forms for *_, word in analyser.words(form))
    return list(dict.fromkeys([*found, *others]))


def words_of_time(phrases: Sequence[Phrase]) -> list[str]:
    """If the words ask when something was, the terms of which its answer is likely to have one."""
    start = [word.spelling for phrase in phrases[:2] for word in phrase.words]
    is_asked = start[:1] == ["when"] or start == ["how", "long"]
    return [f" {analyser.stem(word)} " for word in _OF_TIME if is_asked]


def pairs(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Each two words that follow each other, unless both are fillers."""
    found = (
        Phrase((first.words[-1], second.words[0]))
        for first, second in pairwise(phrases)
        if not (first.is_prefix or second.is_prefix or (_is_filler(first) and _is_filler(second)))
    )
    return list(dict.fromkeys(found))


def spans(phrases: Sequence[Phrase]) -> list[Span]:
    """The year or the month that the words name. A month without a year is that of any year."""
    words = ["", *(word.spelling for phrase in phrases for word in phrase.words), ""]
    year = next(filter(_YEAR.fullmatch, words), None)
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        is_verb = word == "may" and not _BESIDE_A_MONTH.search(f"{before} {after}")
        if word in dates.MONTHS and not is_verb:
            this_year = dates.day(timestamps.now()).year
            years = [int(year)] if year else range(_SLACK_BEGAN, this_year + 1)
            return [dates.months(each, dates.MONTHS.index(word) + 1, 1) for each in years]
    return [dates.named("year", year)] if year else []


def _pieces(phrase: Phrase) -> Iterator[Phrase]:
    """Text without spaces is cut where its script changes. A run of kana is then about one word,
    and in the other scripts so are two characters."""
    if phrase.is_quoted or phrase.is_prefix:
        yield phrase
        return
    for script, group in groupby(phrase.words, _script):
        run = tuple(group)
        yield from map(Phrase, pairwise(run)) if script == "unspaced" and run[1:] else [Phrase(run)]


def _script(word: Word) -> Literal["spaced", "hiragana", "katakana", "unspaced"]:
    if not analyser.is_unspaced(word.term):
        return "spaced"
    if "\u3041" <= word.term <= "\u30ff":
        return "hiragana" if word.term < "\u30a0" else "katakana"
    return "unspaced"


def _is_filler(phrase: Phrase) -> bool:
    """In Japanese the grammar is written in hiragana."""
    return not (phrase.is_quoted or phrase.is_prefix) and all(
        word.spelling in FILLERS or _script(word) == "hiragana" for word in phrase.words
    )
