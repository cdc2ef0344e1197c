"""The query language: Slack's own, plus `OR`. Of the store, parsing needs only people's names."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from msgspec import Struct, field
from msgspec.structs import replace

from highwater import dates
from highwater.errors import InvalidRequest
from highwater.index import analyser, tags
from highwater.index.analyser import Phrase, Word
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import emoji
from slackmodel.document import markup

MAX_LENGTH, MAX_WORDS = 4_000, 300
DATE_FILTERS = ("before", "after", "on", "during")
PEOPLE_FILTERS = ("from", "to", "with", "mentions")
FILTERS = ("in", *PEOPLE_FILTERS, "is", "has", "filetype", *DATE_FILTERS)
CHOICES = {
    "is": ("thread", "dm", "private", "pinned", "edited", "deleted"),
    "has": ("link", "file", "pin", "reaction"),
}
# What other programs call the filters.
_OTHER_NAMES = {
    **dict.fromkeys(("by", "user", "author", "sender"), "from"),
    **dict.fromkeys(("type", "ext"), "filetype"),
    "channel": "in",
    "since": "after",
    "until": "before",
    "date": "on",
}
# A channel or a person, as Slack puts it on the clipboard.
MENTION = lazy_pattern(r"<([@#])([A-Z0-9]+)(?:\|[^>]*)?>")
REACTION = lazy_pattern(r":([^\s:]+(?:::skin-tone-\d)?):?|([^\x00-\x7f]\S*)")
_QUOTES = '"\u201c\u201d\u201e\uff02'
# A sentence can have `is: ` or `to: ` too, so after most names only a likely value counts.
_SPACE_BEFORE_VALUE = r"""(?<!is:)(?<!has:)(?<!on:)(?<!to:)(?<!with:)(?<!mentions:)\s
    | (?<=on:)\s(?=\d) | \s(?=[:@]|(?:thread|link|file|pin)\b)"""
_ITEM = lazy_pattern(
    rf"""(?: \(+ (?= -?\w+: | [@{_QUOTES}] ) )? (?P<minus>-(?![-\d]))?
    (?: (?P<name>(?i:{"|".join(FILTERS)})):(?:{_SPACE_BEFORE_VALUE})?(?=\S) )?
    (?: (?P<sign>[@#]?)[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]?(?P<star>\*?)
      | (?P<bare><[@#][A-Z0-9]+\|[^>]*>|\S+) )""",
    re.VERBOSE | re.ASCII,
)
_LIKE_A_FILTER = lazy_pattern(r"([a-zA-Z]+):([^/:].*)")
_BEFORE_HOST = lazy_pattern(r"\A[(<]*(?:(?:https?://)?www\.|https?://)(?=\w)", re.IGNORECASE)
_LABELLED_LINK = lazy_pattern(r"<(https?://[^\s|>]+)\|[^>]*>")
# An input method for Japanese or Chinese types `:`, `@` and `#` in full width.
_WIDE_SIGNS = lazy_pattern(
    rf"(?<![^\s(])-?(?:(?i:{'|'.join(FILTERS)})[:\uff1a][\uff20\uff03]?|\uff20)"
)
# What may follow a filter in a sentence.
_AFTER_A_VALUE = ",;!?)"
_MONTH = "|".join(f"{name}|{name[:3]}" for name in dates.MONTHS)
_WEEKDAY_AND_DATE = lazy_pattern(
    rf"(?:{'|'.join(dates.WEEKDAYS)}),? (?:(?:the )?\d\w* (?:of )?(?:{_MONTH})\b|(?:{_MONTH}) \d)",
    re.IGNORECASE,
)
_MORE_OF_A_DATE = lazy_pattern(
    rf" (?:(?:to|until|through|at|[-\u2013]) (?:\d|(?:{_MONTH})\b)|(?:{_MONTH}|'\d\d)\b)",
    re.IGNORECASE,
)


class Filter(Struct, frozen=True):
    """Its name is `@` for a bare `@name`."""

    name: str
    value: str
    is_negated: bool = False


Item = Phrase | Filter
# Tells how many of some words, from the first on, are one name.
NameLength = Callable[[Sequence[str]], int]


class Query(Struct):
    # A message must match every clause, and matches a clause if it matches any of its items.
    clauses: list[tuple[Item, ...]] = field(default_factory=list)
    # How each phrase was written, less its minus.
    written: dict[Phrase, str] = field(default_factory=dict)
    # Where it was read otherwise than it may have been meant.
    notes: list[str] = field(default_factory=list)
    # The filters that seem misspelt, and their right spellings.
    corrections: dict[str, str] = field(default_factory=dict)
    is_question: bool = False

    def items(self) -> Iterator[Item]:
        return (item for clause in self.clauses for item in clause)

    @property
    def is_about_the_past(self) -> bool:
        return any(Filter("is", value) in self.items() for value in ("edited", "deleted"))


def parse(text: str, name_length: NameLength = lambda words: 1) -> Query:
    """`OR` binds tighter than the space between two items."""
    if len(text) > MAX_LENGTH:
        raise InvalidRequest(f"A query can have {MAX_LENGTH:,} characters. Shorten it.")
    query, joins = Query(is_question=bool(re.search(r"\?(?!\S)|\uff1f", text))), False
    items = list(_Reader(query, name_length).items(tidy(text)))
    if "OR" in items and re.search(r"(?<!\S)-?\(", text):
        query.notes.append("Parentheses are ignored. OR joins only what stands on each side of it.")
    for item in _with_small_operators(items):
        if isinstance(item, str):
            joins = item == "OR" and bool(query.clauses)
        else:
            query.clauses.append((*(query.clauses.pop() if joins else ()), item))
            joins = False
    if sum(len(i.words) if isinstance(i, Phrase) else 1 for i in query.items()) > MAX_WORDS:
        raise InvalidRequest(f"A query can have {MAX_WORDS} words. Shorten it.")
    return query


def tidy(text: str) -> str:
    text = text.encode(errors="replace").decode().replace("\0", " ")
    text = _WIDE_SIGNS.sub(lambda its: unicodedata.normalize("NFKC", its[0]), text)
    text = _LABELLED_LINK.sub(r"\1", text)
    return " ".join(markup.plain_spaces(unicodedata.normalize("NFC", text)).split())


def phrase_of(text: str, *, is_quoted: bool = False) -> Phrase | None:
    """A link is the same without its scheme and `www.`."""
    text = _BEFORE_HOST.sub("", text)
    if not (found := list(analyser.words(text))):
        return None
    # `*bold*` is pasted markup, and no prefix.
    is_prefix = text[found[-1][1] :].startswith("*") and not text.startswith("*")
    return Phrase(tuple(word for *_, word in found), is_quoted, is_prefix)


class _Reader:
    def __init__(self, query: Query, name_length: NameLength) -> None:
        self._query, self._name_length = query, name_length

    def items(self, text: str) -> Iterator[Item | str]:
        """An operator comes as its name. By itself it is a word."""
        at = 0
        while match := _ITEM.search(text, at):
            at, is_negated = match.end(), bool(match["minus"])
            value = match["bare"] or f"{match['sign']}{match['quoted']}{match['star']}"
            if match[0] in ("OR", "AND") and match[0] != text:
                yield match[0]
            elif name := _name_of_filter(match, value):
                if match["bare"]:
                    words = [value, *text[at:].split(maxsplit=6)[:6]]
                    whole = " ".join(words[: self._length(name, words)])
                    at, value = at + len(whole) - len(value), _trimmed(name, whole)
                if name in DATE_FILTERS and _MORE_OF_A_DATE.match(text, at):
                    self._query.notes.append(
                        f"The date is only {quoted(value)}, and what follows was searched as "
                        "words. Put a longer date in quotes. For a range, use after: and before:."
                    )
                yield Filter(name, value.lower() if name in CHOICES else value, is_negated)
            else:
                written = match[0].lstrip("(").removeprefix("-" * is_negated)
                self._note(written)
                self._note_before(written, text[at:].strip().partition(" ")[0])
                for phrase, its in _phrases(written, is_quoted=not match["bare"]):
                    self._query.written.setdefault(
                        phrase := replace(phrase, is_negated=is_negated), its
                    )
                    yield phrase

    def _length(self, name: str, words: Sequence[str]) -> int:
        """A date or a person's name can be several words."""
        if name in DATE_FILTERS:
            skipped = 1 if _WEEKDAY_AND_DATE.match(" ".join(words)) else 0
            bare = [word.rstrip(";!?)") for word in words[skipped:]]
            return skipped + dates.length_of_date(bare)
        is_person = name in PEOPLE_FILTERS or words[0].startswith("@")
        return self._name_length(words) if is_person else 1

    def _note_before(self, written: str, following: str) -> None:
        """These are common in pasted text, as in `NOT NULL`, so they stay words."""
        if following and written == "NOT":
            how = f"To leave a word out, write -{following}."
        elif following and written.endswith(":") and written[:-1].lower() in FILTERS:
            how = "For the filter, leave out the space after it."
            self._query.corrections[f"{written} "] = written
        else:
            return
        self._note_as_word(written, how)

    def _note_as_word(self, written: str, how: str) -> None:
        self._query.notes.append(f"{quoted(written)} was searched as a word. {how}")

    def _note(self, written: str) -> None:
        if re.match(r"-\d", written):
            how = f'To leave it out, write -"{written[1:]}".'
            self._note_as_word(written, how)
        if re.match(r"[\u2013\u2014\u2212]\w", written):
            how = f"To leave it out, write -{written[1:]} with a plain minus."
            self._note_as_word(written, how)
        if not (match := _LIKE_A_FILTER.fullmatch(written)) or match[1].lower() == "mailto":
            return
        name, value = match[1].lower(), match[2]
        if name in CHOICES:
            near = [f"{name}:{v}" for v in get_close_matches(value.lower(), CHOICES[name], n=1)]
            hint = f" `{name}:` takes {', '.join(CHOICES[name])}."
        elif name in _OTHER_NAMES:
            near, hint = [f"{_OTHER_NAMES[name]}:{value}"], f" Try `{_OTHER_NAMES[name]}:`."
        else:
            names = get_close_matches(name, FILTERS, n=1, cutoff=0.5)
            is_likely = re.match(r"[@#]|(19|20)\d\d\b|me\Z", value)
            near = [f"{its}:{value}" for its in names if is_likely or value in CHOICES.get(its, ())]
            hint = ""
        self._query.notes.append(
            f"{quoted(written)} is no filter, and was searched as words.{hint}"
        )
        self._query.corrections |= dict.fromkeys([written], near[0]) if near else {}


def _with_small_operators(items: Sequence[Item | str]) -> Iterator[Item | str]:
    """Between two filters, `or` and `and` need no capitals."""
    for before, item, after in zip([None, *items], items, [*items[1:], None], strict=False):
        is_between = isinstance(before, Filter) and isinstance(after, Filter)
        if is_between and isinstance(item, Phrase) and not (item.is_quoted or item.is_negated):
            spelling = " ".join(word.spelling for word in item.words)
            yield spelling.upper() if spelling in ("or", "and") else item
        else:
            yield item


def _trimmed(name: str, value: str) -> str:
    """A person's name can end in punctuation, so that is left to the look-up."""
    is_person = name in (*PEOPLE_FILTERS, "@") or value.startswith("@")
    return value if is_person else value.rstrip(_AFTER_A_VALUE) or value


def _name_of_filter(match: re.Match[str], value: str) -> str | None:
    if name := (match["name"] or "").lower():
        value = _trimmed(name, value) if match["bare"] else value
        is_reaction = name == "has" and REACTION.fullmatch(value)
        return name if value.lower() in CHOICES.get(name, [value.lower()]) or is_reaction else None
    if MENTION.fullmatch(value):
        return "mentions"
    return "@" if (match["bare"] or match["sign"]) and re.match(r"@\w", value) else None


def _phrases(written: str, *, is_quoted: bool) -> Iterator[tuple[Phrase, str]]:
    """An emoji is a phrase of its own, unless it stands among words in quotes."""
    found = sorted(emoji.found_in(written))
    starts, ends = [start for start, *_ in found], [end for _, end, _ in found]
    between = [written[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True)]
    # In `a:b:c` the colons belong to no emoji.
    is_in_text = any(re.search("[a-zA-Z0-9]", rest) for rest in between) and written.isascii()
    if is_in_text or (is_quoted and any(map(phrase_of, between))):
        found, between = [], [written]
    for start, end, character in found:
        term = tags.emoji(character)
        yield Phrase((Word(term, term, ()),), is_quoted=True), written[start:end]
    for rest in between:
        words = re.sub(f"[{_QUOTES}]", "", rest)
        if phrase := phrase_of(words, is_quoted=is_quoted):
            yield phrase, words
