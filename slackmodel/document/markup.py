"""Slack's markup, which it calls mrkdwn, as a document."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, cast

from protocol.patterns import lazy_pattern
from slackmodel.document.nodes import (
    Code,
    Date,
    Document,
    Emoji,
    Fallback,
    Link,
    Mention,
    Paragraph,
    Part,
    Quote,
    Style,
    Styled,
    joined,
    paragraph,
)

# A longer text has its links and mentions, but no other formatting. Slack stops at 40,000.
MAX_FORMATTED = 100_000
# The stream that has the name behind each sign.
NAMED_IN = {"@": "users", "#": "channels", "^": "user_groups"}

_EVERYONE = ("here", "channel", "group", "everyone")
_TARGET = (
    r"@[\w.-]+|#[A-Z0-9]*(?=[|>])|[A-Za-z][A-Za-z0-9+.-]*:[^<>|]+"
    rf"|!(?:{'|'.join(_EVERYONE)}|(?:subteam|date)\^[^<>|]*|[^<>|]+(?=\|))"
)
_TOKEN = rf"<(?P<target>{_TARGET})(?:\|(?P<label>[^<>]*))?>"
_NAME = r"(?:100|1234|[0-9]*[a-z_+'-][a-z0-9_+'-]{0,80})"
# Not in `10:30:15` or `std::vector::size`. A pattern that begins with a character is much quicker.
_EMOJI = rf":(?<!::){_NAME}:(?::{_NAME}:)*(?!:)(?P<is_touched>(?=[A-Za-z0-9]))?"
_ONE_EMOJI = lazy_pattern(r":([^:]+(?:::skin-tone-[2-6])?):")
_TOKENS = lazy_pattern(_TOKEN)
_ASCII_LETTER = lazy_pattern("[A-Za-z0-9]")
_EMOJI_ALONE = lazy_pattern(_EMOJI)
# Emphasis does not reach into any of these.
_ATOMS = lazy_pattern(rf"`(?P<code>[^`\n]+)`|{_TOKEN}|{_EMOJI}")
_CODE_BLOCK = lazy_pattern(r"```\n?(.+?)\n?```", re.DOTALL)
_QUOTE = lazy_pattern(r"(?:&gt;|>) ?")
_QUOTED_LINE = lazy_pattern(r"\n(?:&gt;|>)")
_QUOTE_TO_THE_END = lazy_pattern(r"^(?:&gt;|>){3} ?", re.MULTILINE)
_STYLES: dict[str, Style] = {"*": "bold", "_": "italic", "~": "strike"}
# A mark inside a word is no emphasis, except in scripts that put no spaces between words.
_LETTER = r"[^\W\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]"
_INSIDES = {"_": r"(?:[^_\n]|(?<=[^\W_])_(?=[^\W_]))", "*": r"[^*\n]", "~": r"[^~\n]"}
_MARKED = "|".join(rf"\{mark}(?=\S){inside}+(?<=\S)\{mark}" for mark, inside in _INSIDES.items())
# The backslash is for the arms of a shrug.
_EMPHASIS = lazy_pattern(rf"(?<!{_LETTER})(?<!\\)(?:{_MARKED})(?!{_LETTER})")
_MAY_BE_EMOJI = lazy_pattern(r":[a-z0-9_+'-]+:")
_INVISIBLE = lazy_pattern("[\u00ad\u200b\u2060\ufeff]")
_ODD_SPACE = lazy_pattern("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")


def parse(text: str, *, is_formatted: bool = True) -> Document:
    """Text that is not formatted still has links, mentions and emoji."""
    if is_plain(text):
        return [Paragraph([text.strip("\n")])] if text.strip() else []
    if not is_formatted or len(text) > MAX_FORMATTED:
        return paragraph(unformatted(text))
    if "```" not in text and not _QUOTED_LINE.search(f"\n{text}"):
        return paragraph(_line(text))
    whole_quote = _QUOTE_TO_THE_END.search(_blanked(_CODE_BLOCK, text))
    if not whole_quote:
        return _blocks(text)
    return [*_blocks(text[: whole_quote.start()]), Quote(_blocks(text[whole_quote.end() :]))]


def is_plain(text: str) -> bool:
    """Whether it reads just as it is written."""
    # `in` is many times as quick as a pattern.
    if "<" in text or ">" in text or "&" in text or "`" in text:
        return False
    if "*" in text or "_" in text or "~" in text:
        return False
    return ":" not in text or not _MAY_BE_EMOJI.search(text)


def inline(text: str) -> Document:
    """For the inside of one paragraph."""
    return joined(_line(text)) if text else []


def unformatted(text: str) -> Document:
    if is_plain(text):
        return [text] if text else []
    pieces = _pieces(_TOKENS, text)
    return joined(
        p for piece in pieces for p in (with_emoji(piece) if isinstance(piece, str) else [piece])
    )


def with_emoji(text: str) -> Document:
    """Of plain text, in which only the names of emoji mean something."""
    return joined(_pieces(_EMOJI_ALONE, escaped(text)))


def date(seconds: object, format: object, url: str, fallback: str) -> Document:
    """The fallback shows only if the date cannot."""
    if not (re.fullmatch(r"\d{1,11}", str(seconds)) and format):
        return [fallback or str(seconds or "")]
    shown: Document = [Date(int(str(seconds)), str(format))]
    shown = [Link(shown, url)] if url else shown
    return [*shown, Fallback([fallback])] if fallback else shown


def plain_spaces(text: str) -> str:
    # None of those characters is printable, and asking that is far quicker than a pattern.
    if text.isascii() or text.replace("\n", "").isprintable():
        return text
    return _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))


def escaped(text: str) -> str:
    """Plain text as markup."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescaped(text: str) -> str:
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _blocks(text: str) -> Document:
    found: Document = []
    for is_code, piece in enumerate(_CODE_BLOCK.split(text)):
        if is_code % 2:
            found.append(Code(joined(_pieces(_TOKENS, piece))))
            continue
        for is_quoted, lines in groupby(piece.split("\n"), lambda line: bool(_QUOTE.match(line))):
            if not is_quoted:
                found += paragraph(_line("\n".join(lines)))
            elif inner := paragraph(_line("\n".join(_QUOTE.sub("", line, 1) for line in lines))):
                found.append(Quote(inner))
    return found


def _line(text: str) -> Iterator[Part]:
    if "*" in text or "_" in text or "~" in text:
        return _styled(text, _blanked(_ATOMS, text))
    return _pieces(_ATOMS, text)


def _styled(text: str, blanked: str) -> Iterator[Part]:
    """The leftmost mark is the outermost. No mark is found inside its own, so this ends."""
    at = 0
    for match in _EMPHASIS.finditer(blanked) if any(m in blanked for m in _STYLES) else ():
        inside = slice(match.start() + 1, match.end() - 1)
        yield from _pieces(_ATOMS, text[at : match.start()])
        yield Styled(joined(_styled(text[inside], blanked[inside])), _STYLES[match[0][0]])
        at = match.end()
    yield from _pieces(_ATOMS, text[at:])


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Of the same length, and with nothing left of the matches that another pattern could see."""
    return pattern.sub(lambda match: "\0" * len(match[0]), text)


def _pieces(pattern: re.Pattern[str], text: str) -> Iterator[Part]:
    at = 0
    for match in pattern.finditer(text):
        yield unescaped(text[at : match.start()])
        found, at = match.groupdict(), match.end()
        if found.get("code"):
            yield Styled(joined(_pieces(_TOKENS, found["code"])), "code")
        elif found.get("target"):
            yield from _token(unescaped(found["target"]), unescaped(found["label"] or ""))
        elif found["is_touched"] is not None and _ASCII_LETTER.match(
            text, max(match.start() - 1, 0)
        ):
            yield match[0]
        else:
            yield from map(Emoji, _ONE_EMOJI.findall(match[0]))
    yield unescaped(text[at:])


def _token(target: str, label: str) -> Document:
    """What `<target|label>` stands for."""
    if target != target.rstrip():  # as apps write it: `<address | label>`
        target, label = target.rstrip(), label.strip()
    sign, key = target[0], target[1:]
    if sign in "@#":
        return [Mention(cast(Literal["@", "#"], sign), key, label.removeprefix(sign) or None)]
    if sign != "!":
        return [Link([label] if label and label != target else [], target)]
    command, first, second, third, *_ = *key.split("^"), "", "", ""
    if command == "subteam":
        return [Mention("^", first, label.removeprefix("@") or None)]
    if command == "date":
        return date(first, second, third, label)
    return [Mention("!", command) if command in _EVERYONE else label]
