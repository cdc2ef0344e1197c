"""The query language: Slack's own, plus `OR`. Parsing looks nothing up."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from highwater.errors import InvalidRequest
from highwater.index import analyser
from highwater.index.analyser import Phrase
from protocol.errors import quoted
from slackmodel.document import markup

MAX_LENGTH, MAX_WORDS = 4_000, 300
DATE_FILTERS = ("before", "after", "on", "during")
FILTERS = ("in", "from", "is", "has", *DATE_FILTERS)
# Slack has these too. Taken as words they would find nothing, and hide why.
_UNSUPPORTED = ("to", "with", "creator", "hasmy")
_QUOTES = '"\u201c\u201d\u201e\uff02'
# A sentence can have `is: ` or `on: ` too, so after those only a likely value counts.
_SPACE_BEFORE_VALUE = r"(?<!is:)(?<!has:)(?<!on:)\s|\s(?=\d|:|(?:thread|link|file|pin)\b)"
_LIKE_A_FILTER = re.compile(r"([a-zA-Z]{2,8}):(?:[@#]|(?:19|20)\d\d\b|me$)")
# A channel or a person, as Slack puts it on the clipboard.
MENTION = re.compile(r"<([@#])([A-Z0-9]+)(?:\|[^>]*)?>")
_ITEM = re.compile(
    rf"""(?P<minus>-(?!-))?
    (?: (?P<name>(?i:{"|".join(FILTERS)})):(?:{_SPACE_BEFORE_VALUE})?(?=\S)
      | (?P<unsupported>(?i:{"|".join(_UNSUPPORTED)})):(?=[@#:<]|me\b) )?
    (?: (?P<sign>[@#]?)[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]?(?P<star>\*?)
      | (?P<bare>\S+) )""",
    re.VERBOSE | re.ASCII,
)


class Filter(Struct, frozen=True):
    name: str
    value: str
    is_negated: bool = False


Item = Phrase | Filter
# A message must match every clause, and matches a clause if it matches any of its items.
Clause = tuple[Item, ...]


def parse(text: str) -> list[Clause]:
    """`OR` binds tighter than the space between two items."""
    if len(text) > MAX_LENGTH:
        raise InvalidRequest(f"A query can have {MAX_LENGTH:,} characters. Shorten it.")
    clauses: list[Clause] = []
    joins = False
    for item in _items(text):
        if isinstance(item, str):
            joins = item == "OR" and bool(clauses)
        else:
            clauses.append((*(clauses.pop() if joins else ()), item))
            joins = False
    if not clauses:
        raise InvalidRequest(
            "The query has no word and no filter. For punctuation, use `highwater messages --grep`."
        )
    items = (item for clause in clauses for item in clause)
    if sum(len(item.words) if isinstance(item, Phrase) else 1 for item in items) > MAX_WORDS:
        raise InvalidRequest(f"A query can have {MAX_WORDS} words. Shorten it.")
    return clauses


def _items(text: str) -> Iterator[Item | str]:
    """An operator comes as its name. By itself it is a word."""
    text = text.encode(errors="replace").decode().replace("\0", " ")
    text = " ".join(markup.plain_spaces(unicodedata.normalize("NFC", text)).split())
    for match in _ITEM.finditer(text):
        value = match["bare"] or f"{match['sign']}{match['quoted']}{match['star']}"
        is_negated = bool(match["minus"])
        if match["unsupported"]:
            raise InvalidRequest(
                f"`{match['unsupported']}:` is not supported. The filters are "
                f"{', '.join(f'{name}:' for name in FILTERS)}"
            )
        if not match["name"] and match["bare"]:
            _refuse_misspelt_filter(value)
        if match["name"]:
            yield Filter(match["name"].lower(), value, is_negated)
        elif MENTION.fullmatch(value):
            yield Filter("mentions", value, is_negated)
        elif match[0] in ("OR", "AND") and match[0] != text:
            yield match[0]
        elif found := list(analyser.words(value)):
            phrase = Phrase(tuple(word for *_, word in found), is_quoted=not match["bare"])
            # `*bold*` is pasted markup, and no prefix.
            is_prefix = value[found[-1][1] :].startswith("*") and not value.startswith("*")
            yield replace(phrase, is_prefix=is_prefix, is_negated=is_negated)


def _refuse_misspelt_filter(word: str) -> None:
    """Taken as words, it would widen the search unseen."""
    match = _LIKE_A_FILTER.match(word)
    if near := match and get_close_matches(match[1].lower(), FILTERS, n=1, cutoff=0.5):
        raise InvalidRequest(
            f"There is no filter in {quoted(word)}. Did you mean {near[0]}:? To search for it as "
            "text, put it in double quotes."
        )
