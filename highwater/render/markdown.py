"""A channel as Markdown. Whatever people wrote stays text, and never becomes HTML or an image.

The only images are the kept files that an export has brought along. The only HTML is the empty
anchor of a message that another links to, since Markdown has no way to mark a place.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, tzinfo
from itertools import chain, groupby, pairwise
from typing import NamedTuple, TextIO
from urllib.parse import quote

from highwater import dates
from highwater.answers.files import FileInfo
from highwater.answers.messages import Message
from highwater.render.files import why_not_kept
from highwater.render.links import is_followable
from highwater.render.text import GONE, came_and_went, folded, reactions
from highwater.wording import count
from protocol.patterns import lazy_pattern
from slackmodel import emoji
from slackmodel.document import nodes
from slackmodel.document.nodes import Document, Part
from slackmodel.document.plain import PLAIN, PlainText, indented, markers, when

# An underscore inside a word is no emphasis, so identifiers stay readable.
_MARK = lazy_pattern(r"[\\`*~\[\]<]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = lazy_pattern(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=|-]|:-))")
_CONTROL = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_AUTOLINK = lazy_pattern(r"https?://[\w%/:?#@!$&+,;=.~-]+", re.ASCII)
_STYLES = {"bold": "**", "italic": "*", "strike": "~~"}


class Brought(NamedTuple):
    file: FileInfo
    # Where the export has it. None if it is not kept.
    address: str | None


class Markdown(PlainText):
    def __init__(
        self,
        place_of: Callable[[str], str | None] = lambda _: None,
        files: Mapping[str, Brought] | None = None,
    ) -> None:
        """`place_of` gives the address of a message that the export links to. `files` are by id."""
        super().__init__()
        self._place_of, self._files = place_of, {} if files is None else files

    def zone(self) -> tzinfo:
        return dates.zone()

    def anchors(self, *messages: Message) -> str:
        return "".join(f'<a id="{anchor(m.id)}"></a>' for m in messages if self._place(m.id))

    def of(self, blocks: Iterable[Part]) -> str:
        """Markdown would run two lists together, unless their markers differ."""
        texts, is_second = [], False
        for before, block in pairwise([None, *blocks]):
            is_second = isinstance(before, nodes.List) and not is_second
            texts.append(
                self._list(block, is_second)
                if isinstance(block, nodes.List)
                else self.part(block or "")
            )
        return self.stacked(texts)

    def stacked(self, texts: Iterable[str]) -> str:
        return "\n\n".join(filter(None, texts))

    def line(self, parts: Sequence[Part]) -> str:
        parts = [part for part in parts if not isinstance(part, nodes.Fallback)]
        texts = ["", *map(self.part, parts), ""]
        for n, part in enumerate(parts, 1):
            before = texts[n - 1]
            if isinstance(part, nodes.Styled) and part.style in _STYLES:
                texts[n] = _emphasised(texts[n], _STYLES[part.style], before[-1:], texts[n + 1][:1])
            # These two would make an image of a link, and one span of two.
            if before.endswith("!") and texts[n].startswith("["):
                texts[n - 1] = f"{before[:-1]}\\!"
            elif before.endswith("`") and texts[n].startswith("`"):
                texts[n - 1] += " "
            if isinstance(part, nodes.Mention) and re.match("[A-Za-z0-9]", texts[n + 1]):
                texts[n] += " "
        return "".join(texts)

    def part(self, part: Part) -> str:
        match part:
            case str():
                return _escaped(part)
            case nodes.Styled(style="code"):
                return "\n".join(map(_code_span, PLAIN.part(part).split("\n")))
            case nodes.Link():
                label = self.line(part.content) or _escaped(PLAIN.part(part))
                if place := self._place(part.message_id):
                    return _link(label, place)
                if not part.content and _AUTOLINK.fullmatch(part.url):
                    return f"<{part.url}>"
                if is_followable(part.url):
                    return _link(label, part.url)
                return f"{label} ({_escaped(part.url)})" if part.content else label
            case nodes.Emoji() if character := part.character or emoji.character(part.name):
                return _escaped(character)
            case nodes.Image() if part.url and is_followable(part.url):
                return _link(_escaped(PLAIN.part(part)), part.url)
            case nodes.Date():
                return _escaped(super().part(part))
            case nodes.Mention() | nodes.Emoji() | nodes.Image():
                return _escaped(PLAIN.part(part))
            case nodes.Button():
                return f"\\[{self.line(part.content)}\\]"
            case nodes.Paragraph():
                text = self.line(part.content)
                if part.size == "heading":
                    return "### " + re.sub("#$", r"\\#", _one_line(text))
                return "  \n".join(map(_kept_line, text.expandtabs(4).split("\n")))
            case nodes.Code():
                return _code_block(PLAIN.part(part))
            case nodes.Card():
                return super().part(nodes.Quote(part.content))
            case nodes.Table():
                return self._table([row for row in part.content if isinstance(row, nodes.Cells)])
            case nodes.Divider():
                return "***"
            case nodes.Shared():
                said = [self.part(nodes.Paragraph(self._source(part))), self.of(part.content)]
                return indented("\n\n".join(filter(None, said)), "> ", "> ")
            case nodes.Upload(file=nodes.SharedFile() as file):
                names = " | ".join(dict.fromkeys(filter(None, [file.title, file.name])))
                title = _file_line("File", names, self._files.get(file.id or ""))
                return f"{title}\n\n{_code_block(file.preview)}" if file.preview else title
        return super().part(part)

    def _source(self, shared: nodes.Shared) -> Document:
        time = when(shared, self.zone())
        link = nodes.Link([time], "", shared.message_id)
        pieces: list[Document] = [
            [nodes.Styled(shared.author, "bold")] if shared.author else [],
            ["in ", shared.channel] if shared.channel else [],
            [link if self._place(shared.message_id) else time] if shared.ts else [],
        ]
        return nodes.separated(pieces)

    def _list(self, items: nodes.List, is_second: bool) -> str:
        usual = (mark.replace("•", "-") for mark in markers(items))
        marks = [mark.replace("-", "+").replace(".", ")") if is_second else mark for mark in usual]
        pairs = zip(marks, map(self.part, items.content), strict=True)
        return "\n".join(indented(text, mark, " " * len(mark)) for mark, text in pairs)

    def _table(self, rows: list[nodes.Cells]) -> str:
        """A cell holds one line, and the head sets the number of columns."""
        cells = [[self._cell(cell) for cell in row.content] for row in rows]
        columns = max(map(len, cells))
        head = [*cells[0], *[""] * (columns - len(cells[0]))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * columns, *cells[1:]))

    def _cell(self, cell: Part) -> str:
        """In a table every pipe takes a backslash, even in code."""
        if any(isinstance(part, nodes.Code | nodes.Quote) for part in nodes.walk([cell])):
            cell = nodes.Group([nodes.Paragraph(line) for line in nodes.lines([cell])])
        return _one_line(self.part(cell)).replace("|", "\\|")

    def _place(self, message_id: str | None) -> str | None:
        return self._place_of(message_id) if message_id else None


def write_channel(
    label: str,
    about: Document,
    canvases: Iterable[Brought],
    messages: Iterable[Message],
    markdown: Markdown,
    file: TextIO,
) -> None:
    """`about` comes below the title. Replies are quoted below their parent."""
    file.write(f"# {_one_line(_escaped(label))}\n")
    file.write(f"\n{markdown.of(about)}\n" if about else "")
    file.write(f"\nDates and times are in {_escaped(dates.zone_name())}.\n")
    for canvas in canvases:
        file.write(f"\n{_file_line('Canvas', canvas.file.label, canvas)}\n")
    day = None
    for _, thread in groupby(folded(messages), lambda run: run[0].thread_ts or run[0].ts):
        first, *others = next(thread)
        if (its_day := dates.day(dates.micros_of(first.sent_at))) != day:
            day = its_day
            file.write(f"\n## {day}\n")
        if others:
            told = _one_line(_escaped(came_and_went([first, *others], len(others) + 1)))
            times = f"{_time(first, its_day)} to {_time(others[-1], its_day)}"
            file.write(f"\n{times}: {told}{markdown.anchors(first, *others)}\n")
            continue
        if first.is_reply:
            file.write("\n*Replies to a message that is not in this file:*\n")
        absent = first.reply_count or 0
        for message in chain([first], chain.from_iterable(thread)):
            mark = "> " if message.is_reply else ""
            file.write(f"\n{indented(_said(message, markdown, its_day), mark, mark)}\n")
            absent -= 1 if message.is_reply else 0
        if absent > 0:
            more = count(absent, "more reply is", "more replies are")
            file.write(f"\n*{more} not in this file.*\n")


def anchor(message_id: str) -> str:
    return message_id.lower().replace(":", "-").replace(".", "")


def of_canvas(title: str, document: Document) -> str:
    return f"# {_one_line(_escaped(title))}\n\n{Markdown().of(document)}\n"


def _file_line(kind: str, names: str, brought: Brought | None) -> str:
    label = _one_line(_escaped(names))
    if brought and brought.address:
        link = _link(label or _escaped(brought.file.label), brought.address)
        return f"!{link}" if brought.file.image_type else f"{kind}: {link}"
    why = brought and label and why_not_kept(brought.file)
    return f"{kind}: {label}. {_one_line(_escaped(why))}" if why else f"{kind}: {label or GONE}"


def _said(message: Message, markdown: Markdown, day: date) -> str:
    time = (
        _link(_time(message, day), message.permalink) if message.permalink else _time(message, day)
    )
    author = _one_line(_escaped(message.author))
    heading = f"**{author}** {time}{' (edited)' * bool(message.edited_ts)}"
    heading += markdown.anchors(message)
    notes = [
        *(f"Not in the archive: {kind}" for kind in message.lost_blocks),
        *(f"Reaction: {reaction}" for reaction in reactions(message)),
    ]
    document = [*message.document, *nodes.paragraph(["\n".join(notes)])]
    follows_on = document and isinstance(document[0], nodes.Paragraph)
    return ("  \n" if follows_on else "\n\n").join(filter(None, [heading, markdown.of(document)]))


def _time(message: Message, day: date) -> str:
    """With its date, unless that is `day`."""
    sent = dates.local(dates.micros_of(message.sent_at))
    return f"{sent:%Y-%m-%d %H:%M %Z}".removeprefix(f"{day} ")


def _escaped(text: str) -> str:
    return _MARK.sub(r"\\\g<0>", _CONTROL.sub(" ", text))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _kept_line(line: str) -> str:
    """Spaces that do not break keep an indent or an empty line from being Markdown's own."""
    indent = "\u00a0" * (len(line) - len(line.lstrip(" ")))
    return indent + _BLOCK_START.sub(r"\1\\", line.strip()) or "\u00a0"


def _emphasised(text: str, mark: str, before: str, after: str) -> str:
    """Line by line. Emphasis cannot begin or end at other marks, or between a letter and a sign."""

    def marked(line: str) -> str:
        core, start = line.strip(), line[: len(line) - len(line.lstrip())]
        end = line[len(start) + len(core) :]
        edges = (start or before, core[:1]), (end or after, core[-1:])
        is_blocked = any(o in ("*", "~") or (o.isalnum() and not i.isalnum()) for o, i in edges)
        return f"{start}{mark}{core}{mark}{end}" if core and not is_blocked else line

    return "\n".join(map(marked, text.split("\n")))


def _link(label: str, url: str) -> str:
    address = quote(url, safe="%/:?#@!$&'+,;=", errors="replace")
    return f"[{_one_line(label)}]({re.sub(r'&(?=#?[a-zA-Z0-9]+;)', '&amp;', address)})"


def _code_span(text: str) -> str:
    fence = "`" * (_most_backticks(text) + 1)
    space = " " * (fence != "`" or text != text.strip())
    return f"{fence}{space}{_CONTROL.sub(' ', text)}{space}{fence}" if text.strip() else text


def _code_block(text: str) -> str:
    fence = "`" * max(_most_backticks(text) + 1, 3)
    return f"{fence}\n{_CONTROL.sub(' ', text.replace(chr(13), ''))}\n{fence}"


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
