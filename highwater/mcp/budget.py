"""Keeping a result small. No model's tokeniser is at hand, so the counts err on the high side."""

import re

from protocol.patterns import lazy_pattern

# For the text and for the structured content, each. Hosts show the model one, or both.
RESULT_TOKENS, FEWEST_TOKENS, MOST_TOKENS = 5_000, 2_000, 20_000
# A few lower-case letters, up to three digits, or any one other character but a single space.
_TOKEN = lazy_pattern(r" ?[A-Z]?[a-z]{1,4}|\d{1,3}|[^ ]|  {0,7} ", re.ASCII)
_INVISIBLE = lazy_pattern(
    r"[^\S ]|[\x00-\x1f\x7f-\x9f\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\u3164\ufeff"
    r"\U000e0000-\U000e01ef]"
)


def tokens(text: str) -> int:
    """Outside ASCII a character can take a token for each byte."""
    return len(_TOKEN.findall(text)) + (len(text.encode(errors="replace")) - len(text)) * 2 // 3


def fitting(text: str, most: int) -> str:
    """Its beginning, within that many tokens once it is quoted."""
    text = text[: most * 5]
    while (count := tokens(quoted(text))) > most:
        text = text[: len(text) * most // count - 1]
    return text


def cut(text: str, most: int) -> str:
    """The same, with a mark if that is not all of it."""
    beginning = fitting(text, most)
    return beginning if beginning == text else f"{beginning}… [cut]"


def clipped(text: str, length: int) -> str:
    """One short line. It loses its middle, because a sentence ends with its dates."""
    text = _INVISIBLE.sub(" ", text)
    while len(text.encode(errors="replace")) > length:
        half = min(len(text) * 9 // 20, length // 2 - 2)
        text = f"{text[:half]}…{text[-half:]}"
    return text


def quoted(text: str) -> str:
    """In quotes and on one line, with nothing hidden in it."""
    plain = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{_INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], plain)}"'
