"""From text to terms. The index, the query and the snippets all go through here.

A term is a word without its case, accents and ending. In scripts that put no spaces between words
each character is a term, and a word is asked for as a phrase.
"""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations
from operator import itemgetter

import Stemmer
from msgspec import Struct

from highwater.index.tags import emoji as emoji_tag
from protocol.patterns import lazy_pattern
from slackmodel import emoji

# A longer word is compared by its beginning.
MAX_TERM_LENGTH = 100
END_OF_TERMS = "/"
# Most stems are a word less its ending, and some then get a letter: `making` and `make`.
_SHORTEST_STEM, _LONGEST_ENDING, _LAST_LETTERS = 4, 7, ("", "e", "i")

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
    "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9d"  # kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff\uac00-\ud7af"  # Han and Hangul
)
_EMOJI = "\u2600-\u27bf\u2b50\U0001f000-\U0001faff"
# With the vowel points of Hebrew and Arabic, which are mostly left out too.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
_INDIC = "\u0900-\u0963\u0966-\u0dff"
# At the ends of a piece of text, these change none of its terms.
_PUNCTUATION = '.,;?!()[]{}"'
_VOICING = "\u3099\u309a\uff9e\uff9f"
_LANGUAGE = r"(?:[cCgG]\+\+|[cCfF]#)(?![a-zA-Z])"
_POSSESSIVE = r"(?:['\u2019][sS](?![a-zA-Z0-9]))?"
_ASCII_WORD = lazy_pattern(rf"({_LANGUAGE}|[a-zA-Z0-9]+){_POSSESSIVE}")
_LETTER = rf"[^\W_{_UNSPACED}]|[{_ACCENTS}{_INDIC}]"
_SINGLE = f"[{_UNSPACED}{_EMOJI}][{_VOICING}]?"
_ANY_WORD = lazy_pattern(rf"({_SINGLE}|{_LANGUAGE}|(?:{_LETTER})+){_POSSESSIVE}")
_IDENTIFIER_PART = lazy_pattern(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_MAX_IDENTIFIER_PARTS = 8
# The stemmer leaves the s of PRs and GPUs. Some short names end in one that is their own.
_SHORT_PLURAL = lazy_pattern(
    r"([b-df-hj-np-tv-xz]{1,2}[b-df-hj-np-rtv-xz]|[cgnt]pu|sku|[a-z]?[ua]i)s"
)
_NOT_PLURAL = lazy_pattern("(cm|dn|fp|gc|gp|km|nf|qp|rd|rp|sm|sn|sq|tl|vc|vp|zf)s")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "\u0131": "i"}
    | {"+": "plus", "#": "sharp"}
)
_STEMMERS = {name: Stemmer.Stemmer(name, 0) for name in ("english", "greek", "russian")}
_STEMMING = threading.Lock()


class Word(Struct, frozen=True, gc=False):
    term: str
    # As it was written, less its case and accents.
    spelling: str
    # What else finds it: its spelling, for a prefix, and the parts of `getUserName`.
    other_terms: tuple[str, ...]


class Phrase(Struct, frozen=True):
    """One word, or several in a row."""

    words: tuple[Word, ...]
    is_quoted: bool = False
    # Whether its last word may go on.
    is_prefix: bool = False
    is_negated: bool = False
    # After other words, the spellings that the index has for a prefix. The search fills them in.
    completions: tuple[str, ...] = ()
    # For a mention. A message then matches by one of these, and the words are only highlighted.
    tags: tuple[str, ...] = ()


def words(text: str) -> Iterator[tuple[int, int, Word]]:
    """Each with its start and end. The text must be in NFC."""
    for match in (_ASCII_WORD if text.isascii() else _ANY_WORD).finditer(text):
        for word in _analysed(match[1]):
            yield *match.span(1), word


def terms(texts: Iterable[str], tags: Iterable[str] = ()) -> tuple[str, int]:
    """All that finds these texts, and the count of their words.

    Every term has a space on both sides. Only one space lies between those that make a phrase.
    After `END_OF_TERMS` come the spellings that only a prefix needs, which no engine is given.
    """
    in_order = others = spellings = ""
    for text in texts:
        if pieces := text.split():
            # Of a single piece it gives a string, which joins to itself.
            parts = "".join(itemgetter(*pieces)(_TERMS)).split("\0")
            in_order += f" {''.join(parts[::3])}"
            others += "".join(parts[1::3])
            spellings += "".join(parts[2::3])
    return f"{in_order}{others} {' '.join(tags)} {END_OF_TERMS}{spellings}", in_order.count(" ")


def stem(word: str) -> str:
    """The term of a spelling."""
    if len(word) < 5 and _SHORT_PLURAL.fullmatch(word) and not _NOT_PLURAL.fullmatch(word):
        return word[:-1]
    script = "greek" if "\u0370" <= word < "\u0400" else "english"
    with _STEMMING:
        found: str = _STEMMERS["russian" if "\u0400" <= word < "\u0530" else script].stemWord(word)
    return found or word


def shorter_stems(prefix: str) -> list[str]:
    """A word that begins so gives the engine a term that does too, or else one of these."""
    cuts = range(max(len(prefix) - _LONGEST_ENDING, _SHORTEST_STEM), len(prefix))
    return [prefix[:cut] + letter for cut in cuts for letter in _LAST_LETTERS]


def is_unspaced(term: str) -> bool:
    return len(term) == 1 and term > "\u0dff" and bool(re.match(f"[{_UNSPACED}]", term))


def has_emoji(text: str) -> bool:
    """Slack stores those by name. So in a phrase, one matches only in code."""
    return not text.isascii() and bool(re.search(f"[{_EMOJI}]", text))


class _TermsOfPieces(dict[str, str]):
    """For what lies between spaces. Looking up its terms is far quicker than finding its words.

    A value is one text, because each further object costs a wait for memory. It has the terms in
    order. If it has other terms or spellings, those two follow, and a NUL ends each of the three.
    """

    def __missing__(self, piece: str) -> str:
        bare = piece.strip(_PUNCTUATION)
        if bare.istitle() and bare.isalpha() and bare.isascii():
            bare = bare.lower()
        value = self[bare] if bare != piece else _terms_of_piece(piece)
        if len(self) >= 130_000:
            self.clear()
        if len(piece) <= 32:
            self[piece] = value
        return value


_TERMS = _TermsOfPieces()


def _terms_of_piece(piece: str) -> str:
    text = unicodedata.normalize("NFC", piece)
    written = (_ASCII_WORD if text.isascii() else _ANY_WORD).findall(text)
    found = [word for each in written for word in _analysed(each)]
    in_order = others = spellings = ""
    for word in found:
        in_order += f"{word.term} "
        for other in word.other_terms:
            if other == word.spelling and _leads_to(other, word.term):
                spellings += f" {other}{END_OF_TERMS}"
            else:
                others += f" {other} "
    if others:
        others += "".join([f" {phrase} " for phrase in _from_last_parts(found)])
    if ":" in piece or not piece.isascii():
        others += "".join([_of_emoji(character) for _, _, character in emoji.found_in(piece)])
    return f"{in_order}\0{others}\0{spellings}\0" if others or spellings else in_order


@cache
def _of_emoji(character: str) -> str:
    names = (" ".join(word.term for *_, word in words(n)) for n in emoji.short_names(character))
    return "".join(f" {term} " for term in [emoji_tag(character), *names] if term)


def _leads_to(spelling: str, term: str) -> bool:
    """Whether every prefix of the spelling begins the term, or has it among its `shorter_stems`."""
    kept = term if spelling.startswith(term) else term[:-1]
    is_regular = spelling.startswith(kept) and term[len(kept) :] in _LAST_LETTERS
    return is_regular and len(kept) >= max(len(spelling) - _LONGEST_ENDING, _SHORTEST_STEM)


def _from_last_parts(found: Sequence[Word]) -> Iterator[str]:
    """The phrase `header py`, for `parseHeader.py`."""
    for place, word in enumerate(found[:-1]):
        for part in word.other_terms:
            if part != word.spelling and word.spelling.endswith(part):
                yield " ".join([stem(part), *(w.term for w in found[place + 1 : place + 3])])


@lru_cache(maxsize=8_000)
def _analysed(written: str) -> tuple[Word, ...]:
    if written.isascii() and written.isalpha() and (written.islower() or written.istitle()):
        term = stem(spelling := written.lower()[:MAX_TERM_LENGTH])
        return (Word(term, spelling, () if term == spelling else (spelling,)),)
    # Full-width letters, ligatures and the like. One of those can be several words.
    if (plain := unicodedata.normalize("NFKC", written)) != written:
        return tuple(word for *_, word in words(plain))
    if not (spelling := _folded(written)):
        return ()
    term = stem(spelling)
    others = [spelling, *(form for part in _parts(written) for form in (stem(part), part))]
    return (Word(term, spelling, tuple(dict.fromkeys(t for t in others if t != term))),)


def _folded(word: str) -> str:
    if not word.isascii():
        # A Russian short i is a letter of its own, which the stemmer needs.
        apart = unicodedata.normalize("NFD", word.casefold()).replace("и\u0306", "й")
        word = unicodedata.normalize("NFC", re.sub(f"[{_ACCENTS}]", "", apart))
    return word.lower().translate(_PLAIN_LETTERS)[:MAX_TERM_LENGTH]


def _parts(identifier: str) -> list[str]:
    """Each run of its parts. A hash has too many parts for any of them to mean something."""
    if not identifier.isascii():
        identifier = re.sub(f"[{_ACCENTS}]", "", unicodedata.normalize("NFD", identifier))
    parts = _IDENTIFIER_PART.findall(identifier) if identifier.isascii() else []
    if len(parts) < 2 or len(parts) > _MAX_IDENTIFIER_PARTS or sum(map(str.isdigit, parts)) > 2:
        return []
    runs = ("".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2))
    return [_folded(run) for run in runs if len(run) > 1]
