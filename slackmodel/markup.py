"""Slack's markup as a person reads it. Answers use this for display and for matching alike."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from urllib.parse import unquote

# Gives the name behind an id, or None. The sign is `@` for a person, `#` for a channel and `^`
# for a user group.
NameOf = Callable[[str, str], str | None]

# The stream that has the name behind each sign.
NAMED_IN = {"@": "users", "#": "channels", "^": "user_groups"}
LINK = re.compile(r"<([A-Za-z][A-Za-z0-9+.-]*:[^<>|]+)(\|?)")
_TOKEN = r"<(?:[@#!]|[A-Za-z][A-Za-z0-9+.-]*:)[^<>]+>"
TOKENS = re.compile(_TOKEN)
WEB_LINK = re.compile(r"<(https?://[^<>|\s]+)\|[^<>]+>")
# Emphasis does not reach into code, a link or a mention.
PROTECTED = re.compile(rf"```(.+?)```|`([^`\n]+)`|{_TOKEN}", re.DOTALL)
# A mark inside a word is no emphasis, except in scripts that put no spaces between words.
_LETTER = r"[^\W\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]"
_INSIDE_MARKS = {"_": r"(?:[^_\n]|(?<=[^\W_])_(?=[^\W_]))", "*": r"[^*\n]", "~": r"[^~\n]"}
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_ODD_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_ANY_MARKUP = re.compile("[<&`*_~\u00a0\u00ad\u1680\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
_DATE_PARTS = {"time": "%H:%M UTC", "time_secs": "%H:%M:%S UTC", "date_num": "%Y-%m-%d"}


def no_names(sign: str, key: str) -> None:
    return None


def readable(text: str, name_of: NameOf = no_names) -> str:
    """Names for mentions, labels for links, no marks for emphasis or code, and plain spaces."""
    if not _ANY_MARKUP.search(text):
        return text
    held: list[str] = []

    def hold(match: re.Match[str]) -> str:
        code = match[1] or match[2]
        held.append(_without_tokens(code.strip("\n") if code else match[0], name_of))
        return "\0"

    text = PROTECTED.sub(hold, plain_spaces(text).replace("\0", "\ufffd"))
    # Twice, because emphasis nests in any order.
    for mark in [*_INSIDE_MARKS] * 2:
        if mark in text:
            text = emphasis(mark).sub(r"\1", text)
    first, *rest = unescaped(text).split("\0")
    return first + "".join(piece + after for piece, after in zip(held, rest, strict=True))


def with_names(text: str, name_of: NameOf) -> str:
    """Still markup, in which each link, mention and date has what it shows as its label."""

    def labelled(match: re.Match[str]) -> str:
        token = match[0][1:-1]
        return f"<{token.partition('|')[0]}|{_token(token, name_of)}>"

    return TOKENS.sub(labelled, text)


def with_channel_as_mention(footer: str, channel: str) -> str:
    """Of a shared message, like `Posted in #ops`. The name may be plain, or the label of a link."""
    unlinked = re.sub(r"<https?://[^<>|]*\|(#[^<>]*)>", r"\1", footer)
    return re.sub(r"(?<![<|&])#([^\s<>|]+)", lambda name: f"<#{channel}|{name[1]}>", unlinked)


def link_addresses(text: str) -> list[str]:
    """Those that a label or percent signs hide from a reader."""
    found = []
    for address, has_label in LINK.findall(text):
        address = unescaped(address)
        if has_label:
            found.append(address)
        if "%" in address:
            found.append(unquote(address).replace("\0", " "))
    return found


def plain_spaces(text: str) -> str:
    return text if text.isascii() else _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))


def escaped(text: str) -> str:
    """Plain text as markup."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def linked(label: str, address: object) -> str:
    """A label, in markup, as a link. It stays as it is if the two cannot make one."""
    link = f"<{address}|{label}>"
    return link if WEB_LINK.fullmatch(link) else label


def unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


@cache
def emphasis(mark: str) -> re.Pattern[str]:
    """Slow to compile, so a run that meets no mark does not."""
    inside = _INSIDE_MARKS[mark]
    return re.compile(rf"(?<!{_LETTER})\{mark}(?=\S)({inside}+)(?<=\S)\{mark}(?!{_LETTER})")


def _without_tokens(text: str, name_of: NameOf) -> str:
    return unescaped(TOKENS.sub(lambda match: _token(match[0][1:-1], name_of), text))


def _token(token: str, name_of: NameOf) -> str:
    """What `<target|label>` shows, still escaped."""
    target, _, label = token.partition("|")
    sign, key = target[0], target[1:]
    if sign in "@#":
        return sign + (escaped(name_of(sign, key) or "") or label.removeprefix(sign) or key)
    if sign != "!":
        return label or target.removeprefix("mailto:").removeprefix("tel:")
    command, _, argument = key.partition("^")
    if command == "subteam":
        return "@" + (escaped(name_of("^", argument) or "") or label.removeprefix("@") or argument)
    if command == "date":
        return label or _date(*[*argument.split("^"), ""][:2])
    if command in ("here", "channel", "group", "everyone"):
        return f"@{command}"
    return label or f"@{command}"


def _date(seconds: str, form: str) -> str:
    """In UTC, because the reader's own time zone is not known."""
    try:
        moment = datetime.fromtimestamp(int(seconds), UTC)
    except (ValueError, OverflowError, OSError):
        return seconds

    def part(match: re.Match[str]) -> str:
        return moment.strftime(_DATE_PARTS.get(match[1], f"%B {moment.day}, %Y"))

    return re.sub(r"\{(\w+)\}", part, form or "{date}")
