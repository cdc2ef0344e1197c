"""Slack's markup as HTML. All text is escaped first, and only the tags made here are added."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby

from markupsafe import Markup, escape

from slackmodel import markup
from slackmodel.records import CHANNEL_ID

_LINKABLE = re.compile(r"(?:https?://|mailto:|tel:)[^\s\0]+", re.IGNORECASE)
_EMOJI = re.compile(r":([a-z0-9_+'-]{1,80}):(?::skin-tone-([2-6]):)?")
_EMPHASIS = {"*": "strong", "_": "em", "~": "del"}
_QUOTE = re.compile(r"(?:&gt;|>) ?")
# What is already HTML stands aside under a number, so that no later step can reach into it.
_HELD = re.compile(r"\0(\d+)\0")
# Where Slack's name is neither Unicode's nor GitHub's.
_OTHER_NAMES = {
    "face_palm": "person_facepalming",
    "mostly_sunny": "sun_behind_small_cloud",
    "rain_cloud": "cloud_with_rain",
    "simple_smile": "slightly_smiling_face",
    "smiling_face_with_3_hearts": "smiling_face_with_hearts",
    "snow_cloud": "cloud_with_snow",
    "spock_hand": "vulcan_salute",
    "the_horns": "sign_of_the_horns",
}
ChannelLink = Callable[[str], str]


def html(text: str, channel_link: ChannelLink) -> Markup:
    """`text` has its labels, as in `MarkedUp`."""
    held: list[Markup] = []

    def hold(made: Markup) -> str:
        held.append(made)
        return f"\0{len(held) - 1}\0"

    def protected(match: re.Match[str]) -> str:
        if block := match[1]:
            return hold(Markup('<pre tabindex="0">{}</pre>').format(_code(block.strip("\n"))))
        return hold(
            Markup("<code>{}</code>").format(_code(match[2]))
            if match[2]
            else _token(match[0], channel_link)
        )

    def with_emoji(match: re.Match[str]) -> str:
        return hold(emoji(match[0][1:-1])) if _character(match[1]) else match[0]

    text = markup.PROTECTED.sub(protected, text.replace("\0", "\ufffd"))
    text = _EMOJI.sub(with_emoji, text)
    made = "".join(_lines(text))
    made = _HELD.sub(lambda match: held[int(match[1])], made)
    # A block ends its line by itself.
    return Markup(made.replace("</pre>\n", "</pre>").replace("\n<pre ", "<pre "))


def emoji(name: str) -> Markup:
    """Of a name like `wave::skin-tone-3`. A workspace's own emoji stays a name."""
    base, _, tone = name.partition("::skin-tone-")
    if not (character := _character(base)):
        return Markup('<span class="own-emoji">:{}:</span>').format(name)
    if tone in ("2", "3", "4", "5", "6"):
        character = character[0] + chr(0x1F3F9 + int(tone)) + character[1:].removeprefix("\ufe0f")
    return Markup('<span title=":{}:">{}</span>').format(name, character)


def highlighted(text: str, ranges: Sequence[tuple[int, int]]) -> Markup:
    parts, at = list[Markup](), 0
    for start, end in ranges:
        parts += _plain(text[at:start]), Markup("<mark>{}</mark>").format(text[start:end])
        at = end
    return Markup().join([*parts, _plain(text[at:])])


def _plain(text: str) -> Markup:
    return escape(_EMOJI.sub(lambda match: _character(match[1]) or match[0], text))


def _lines(text: str) -> Iterator[str]:
    """`>` quotes a line, and `>>>` all the rest."""
    lines = text.split("\n")
    whole = next((n for n, line in enumerate(lines) if line.startswith("&gt;&gt;&gt;")), len(lines))
    rest = [line.removeprefix("&gt;&gt;&gt;") for line in lines[whole : whole + 1]] + lines[
        whole + 1 :
    ]
    lines = [*lines[:whole], *(f"&gt;{line}" for line in rest)]
    for is_quoted, group in groupby(lines, lambda line: bool(_QUOTE.match(line))):
        inner = "\n".join(
            _emphasised(_QUOTE.sub("", line, 1) if is_quoted else line) for line in group
        )
        yield f"<blockquote>{inner}</blockquote>" if is_quoted else inner


def _emphasised(line: str, marks: str = "*_~") -> str:
    """The leftmost mark is the outermost, so tags always nest."""
    parts, at = list[str](), 0
    ahead = {mark: markup.emphasis(mark).search(line) for mark in marks if mark in line}
    while found := [(match.start(), mark, match) for mark, match in ahead.items() if match]:
        start, mark, match = min(found)
        tag, inner = _EMPHASIS[mark], _emphasised(match[1], marks.replace(mark, ""))
        parts += _escaped(line[at:start]), f"<{tag}>{inner}</{tag}>"
        at = match.end()
        for other, its_match in ahead.items():
            if its_match and its_match.start() < at:
                ahead[other] = markup.emphasis(other).search(line, at)
    return "".join([*parts, _escaped(line[at:])])


def _escaped(text: str) -> str:
    return str(escape(markup.unescaped(text)))


def _code(text: str) -> str:
    return markup.unescaped(markup.TOKENS.sub(lambda match: match[0][1:-1].partition("|")[2], text))


def _token(token: str, channel_link: ChannelLink) -> Markup:
    target, _, label = map(markup.unescaped, token[1:-1].partition("|"))
    if _LINKABLE.fullmatch(target):
        link = Markup('<a href="{0}" title="{0}" rel="noopener noreferrer nofollow">{1}</a>')
        return link.format(target, label or target)
    if target.startswith("#") and CHANNEL_ID.fullmatch(target[1:]):
        return Markup('<a class="mention" href="{}">{}</a>').format(channel_link(target[1:]), label)
    if target[0] in "@#!":
        kind = "date" if target.startswith("!date") else "mention"
        return Markup('<span class="{}">{}</span>').format(kind, label)
    # Any other scheme could run something, so it is shown and not linked.
    return escape(label if label in ("", target) else f"{label} ({target})")


@cache
def _characters() -> dict[str, str]:
    from emoji import EMOJI_DATA, STATUS

    return {
        name.strip(":").lower().replace("-", "_"): character
        for character, facts in EMOJI_DATA.items()
        if facts["status"] <= STATUS["fully_qualified"]
        for name in (facts["en"], *facts.get("alias", ()))
    }


def _character(name: str) -> str | None:
    if country := re.fullmatch(r"flag-([a-z]{2})", name):
        return "".join(chr(0x1F1E6 + ord(letter) - ord("a")) for letter in country[1])
    name = name.replace("-", "_")
    if found := _characters().get(_OTHER_NAMES.get(name, name)):
        return found
    usual = re.sub(r"^large_", "", re.sub(r"^male_", "man_", re.sub(r"^female_", "woman_", name)))
    return _characters().get(usual)
