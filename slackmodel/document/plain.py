"""A document as plain text. The other walks that give text are subclasses of this one."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, tzinfo
from urllib.parse import unquote

from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.document import markup
from slackmodel.document.nodes import (
    Button,
    Card,
    Cells,
    Code,
    Date,
    Divider,
    Document,
    Emoji,
    Fallback,
    Fields,
    Image,
    Link,
    List,
    Mention,
    Paragraph,
    Parent,
    Part,
    Quote,
    Shared,
    Styled,
    Upload,
    lines,
    walk,
)

# Gives the name behind a mention's sign and id, or None.
NameOf = Callable[[str, str], str | None]
# Two of them, in scripts that put spaces between words.
_LETTERS = lazy_pattern(r"[^\W\u2e80-\U0010ffff]{2}")
_WORD = lazy_pattern(r"\w+")
_DATE_PARTS = {
    "time": "{0:%H:%M %Z}",
    "time_secs": "{0:%H:%M:%S %Z}",
    "date_num": "{0:%Y-%m-%d}",
    "date_short": "{0:%b} {0.day}, {0.year}",
    "date_long": "{0:%A}, {0:%B} {0.day}, {0.year}",
    "date": "{0:%B} {0.day}, {0.year}",
}


class PlainText:
    """Names for mentions, labels for links, and no marks for styles or code."""

    def __init__(self, name_of: NameOf = lambda sign, id: None) -> None:
        self._name_of = name_of

    def zone(self) -> tzinfo:
        """In which it gives times."""
        return UTC

    def of(self, blocks: Iterable[Part]) -> str:
        return self.stacked(map(self.part, blocks))

    def stacked(self, texts: Iterable[str]) -> str:
        return "\n".join(filter(None, texts))

    def line(self, parts: Sequence[Part]) -> str:
        """Slack sets a mention, a link or code off by its colour. Here it takes a space."""
        if len(parts) == 1:
            return self.part(parts[0])
        texts = list(map(self.part, parts))
        for n in range(1, len(texts)):
            is_touching = _LETTERS.fullmatch(texts[n - 1][-1:] + texts[n][:1])
            if is_touching and any(map(_is_set_off, walk(parts[n - 1 : n + 1]))):
                texts[n - 1] += " "
        return "".join(texts)

    def code(self, parts: Iterable[Part]) -> str:
        return "".join(map(self.part, parts))

    def part(self, part: Part) -> str:
        if isinstance(part, str):
            return part
        match part:
            # The commonest come first.
            case Paragraph():
                return self.line(part.content)
            case Card():
                return self.of(part.content)
            case Code() | Styled(style="code"):
                return self.code(part.content)
            case Styled():
                return self.line(part.content)
            case Link():
                return self.line(part.content) or re.sub("^(mailto|tel):", "", part.url)
            case Mention():
                name = self._name_of(part.sign, part.id) if part.sign != "!" else None
                return ("#" if part.sign == "#" else "@") + (name or part.name or part.id)
            case Emoji():
                return f":{part.name}:"
            case Date():
                return date(part, self.zone())
            case Button():
                return f"[{self.line(part.content)}]"
            case Image():
                return f"[image: {part.description}]" if part.description else "[image]"
            case Quote():
                return indented(self.of(part.content), "> ", "> ")
            case List():
                items = zip(markers(part), map(self.part, part.content), strict=True)
                return "\n".join(indented(text, mark, " " * len(mark)) for mark, text in items)
            case Cells():
                return " | ".join(self.part(cell).replace("\n", " ") for cell in part.content)
            case Fields():
                return self.stacked(map(self._field, part.content))
            case Divider():
                return "———"
            case Shared():
                said = self.of(part.content)
                return self.stacked([self.source(part), said and indented(said, "> ", "> ")])
            case Upload() | Fallback():
                return ""
            case Parent():
                return self.of(part.content)

    def source(self, shared: Shared) -> str:
        """Who said it, where and when."""
        where = f"in {self.part(shared.channel)}" if shared.channel else ""
        who = " ".join(filter(None, [self.line(shared.author), where]))
        return ", ".join(filter(None, [who, when(shared, self.zone())]))

    def _field(self, field: Part) -> str:
        """A name and a short value share a line."""
        text = self.part(field)
        if len(rows := [row for row in map(str.strip, text.split("\n")) if row]) != 2:
            return text
        return (" " if rows[0].rstrip("*").endswith(":") else ": ").join(rows)


class AsMarkup(PlainText):
    """In Slack's markup, for the fields that have that. Links and mentions get their labels."""

    def part(self, part: Part) -> str:
        if isinstance(part, str):
            return markup.escaped(part)
        match part:
            case Styled():
                mark = {"bold": "*", "italic": "_", "strike": "~", "code": "`"}.get(part.style, "")
                return f"{mark}{self.line(part.content)}{mark}"
            case Code():
                return f"```{self.code(part.content)}```"
            case Link():
                label = markup.escaped(PLAIN.line(part.content))
                return f"<{markup.escaped(part.url)}{label and '|'}{label}>"
            case Mention():
                label = f"|{markup.escaped(part.name)}" if part.name else ""
                return f"<{'!subteam^' if part.sign == '^' else part.sign}{part.id}{label}>"
            case Date():
                return markup.escaped(date(part))
            case Image():
                return markup.escaped(part.description)
            case Button():
                return self.line(part.content)
        return super().part(part)


PLAIN, MARKUP = PlainText(), AsMarkup()


def indented(text: str, first: str, others: str) -> str:
    """With one prefix for its first line, and one for the others."""
    head, *rest = text.split("\n")
    return "\n".join([first + head, *(others + row if row else others.rstrip() for row in rest)])


def markers(items: List) -> list[str]:
    start, count = items.start, len(items.content)
    return ["• "] * count if start is None else [f"{start + n}. " for n in range(count)]


def when(shared: Shared, zone: tzinfo = UTC) -> str:
    sent = timestamps.parse(shared.ts)
    return f"{timestamps.moment(sent).astimezone(zone):%Y-%m-%d %H:%M %Z}" if sent else ""


def date(shown: Date, zone: tzinfo = UTC) -> str:
    """`{date_pretty}` and the like say "today" in Slack, which would not stay true."""
    moment = timestamps.moment(min(shown.seconds * timestamps.SECOND, timestamps.END))
    moment = moment.astimezone(zone)

    def piece(match: re.Match[str]) -> str:
        return _DATE_PARTS.get(match[1].removesuffix("_pretty"), _DATE_PARTS["date"]).format(moment)

    return re.sub(r"\{(\w+)\}", piece, shown.format)


def hidden_addresses(document: Document) -> list[str]:
    """Those that a label or percent signs hide from a reader."""
    found = []
    for link in (part for part in walk(document) if isinstance(part, Link)):
        found += [link.url] * bool(link.content)
        if "%" in link.url:
            found.append(unquote(link.url).replace("\0", " "))
    return list(dict.fromkeys(found))


def fallbacks(document: Document) -> Document:
    return [
        block for part in walk(document) if isinstance(part, Fallback) for block in part.content
    ]


def adding_words(other: Document, shown: Document) -> Document:
    """The other, if it has a word, a mention or an address that is not shown. Else nothing."""
    if other == shown[: len(other)]:
        return []
    own, theirs = _text(other), _text(shown)
    # Splitting at spaces is far quicker than finding words, and mostly leaves none to find.
    more = set(_WORD.findall(" ".join(set(own.split()).difference(theirs.split()))))
    if more and more.difference(_WORD.findall(theirs)):
        return other
    return other if (urls := _addresses(other)) and urls - _addresses(shown) else []


def _is_set_off(part: Part) -> bool:
    return isinstance(part, Mention | Link | Date) or (
        isinstance(part, Styled) and part.style == "code"
    )


def _text(document: Document) -> str:
    return " ".join(map(_WITH_IDS.line, lines(document))).casefold()


def _addresses(document: Document) -> set[str]:
    return {part.url for part in walk(document) if isinstance(part, Link)}


_WITH_IDS = PlainText(lambda sign, id: id)
