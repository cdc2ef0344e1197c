"""HTML as a document: a canvas, or the body of an email."""

import re
from itertools import groupby

from lxml import etree
from lxml.etree import _Element as Element

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.found import Found, clean
from protocol.patterns import lazy_pattern
from slackmodel.document.nodes import (
    Block,
    Cells,
    Code,
    Divider,
    Document,
    Emoji,
    Group,
    Image,
    Link,
    List,
    Mention,
    Paragraph,
    Quote,
    Style,
    Styled,
    Table,
    joined,
    paragraph,
)
from slackmodel.document.plain import PLAIN, hidden_addresses

_UNSEEN = ("script", "style", "template")
_STYLES: dict[str, Style] = {
    **dict.fromkeys(("b", "strong"), "bold"),
    **dict.fromkeys(("i", "em"), "italic"),
    **dict.fromkeys(("s", "del", "strike"), "strike"),
    **dict.fromkeys(("u", "ins"), "underline"),
    **dict.fromkeys(("code", "tt", "kbd"), "code"),
}
# These may stand inside a word. Any other element starts a new line.
_INLINE = {
    *_STYLES,
    *("a", "abbr", "bdi", "big", "cite", "control", "font", "lnk", "mark", "q", "small"),
    *("span", "sub", "sup", "time", "var", "wbr", "img", "br"),
}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# A canvas has only `ul`. The `data-section-style` of the element around it tells which list it is.
_NUMBERED, _CHECKLIST = "6", "7"
_MENTION = lazy_pattern(r"@[UW][A-Z0-9]{2,}|#[CGD][A-Z0-9]{2,}")
_SAFE_ADDRESS = lazy_pattern(r"(https?|mailto|tel):", re.IGNORECASE)
_SPACES = lazy_pattern(r"[ \t\r\n\f]+")
# A browser shows what follows these, and libxml2 may drop it.
_EARLY_END = lazy_pattern(r"</(html|body)\s*>", re.IGNORECASE)
# The most that one element adds: a table, a row, a cell, a paragraph and its text.
_LEVELS_OF_AN_ELEMENT = 5


def read(html: str, *, with_document: bool = False) -> Found:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(_EARLY_END.sub("", clean(html)).encode() or b" ", parser)
    if any(error.level_name == "FATAL" for error in parser.error_log):
        yield Reading(reason=reasons.CRASHED)
    document: Document = []
    if root is not None:
        etree.strip_elements(root, *_UNSEEN, with_tail=False)
        document = _blocks(_inside(root, 0))
    yield "\n".join([PLAIN.of(document), *hidden_addresses(document)])
    if with_document:
        yield Reading(document=document)


def words_not_in_source(html: str) -> Found:
    """Those that a browser shows, and that the source spells with entities or splits by tags."""
    known = set(re.findall(r"\w+", html))
    for piece in read(html):
        if isinstance(piece, str):
            shown = re.findall(r"\w+", re.sub(r"(?m)\[image[:\]]|^[ >]*\d+\. ", " ", piece))
            yield " ".join(word for word in dict.fromkeys(shown) if word not in known)
        else:
            yield piece


def _inside(element: Element, level: int) -> Document:
    parts: Document = [_SPACES.sub(" ", element.text or "")]
    for child in element:
        parts += _parts(child, level)
        parts.append(_SPACES.sub(" ", child.tail or ""))
    return [part for part in parts if part != ""]


def _parts(element: Element, level: int) -> Document:
    """`level` counts the nodes around it. Near the limit, only text and paragraphs are made."""
    tag = str(element.tag)
    has_room = level + _LEVELS_OF_AN_ELEMENT < limits.DOCUMENT_LEVELS
    if tag in _INLINE:
        return _inline(element, level, has_room)
    if tag == "pre" or _has_class(element, "prettyprint"):
        return [Code([_verbatim(element).strip("\n")])]
    if tag == "hr":
        return [Divider()]
    if has_room and tag == "blockquote":
        return [Quote(_blocks(_inside(element, level + 1)))]
    if has_room and tag in ("ul", "ol"):
        return [_list(element, level)]
    if has_room and tag == "table" and (table := _table(element, level)):
        return [table]
    shown_value = [element.get("value", "")] if _is_field(element) else []
    content = _blocks([*shown_value, *_inside(element, level)])
    if tag in _HEADINGS:
        return [Paragraph(it.content, "heading") if type(it) is Paragraph else it for it in content]
    # Even an empty one ends a line.
    return content or [Paragraph([])]


def _inline(element: Element, level: int, has_room: bool) -> Document:
    tag, address = str(element.tag), element.get("href", "").strip()
    if tag == "br":
        return ["\n"]
    if tag == "img":
        return _image(element)
    is_link = bool(_SAFE_ADDRESS.match(address))
    content = _inside(element, level + (is_link or tag in _STYLES))
    if tag in ("a", "control") and (mention := _mention(content)):
        return [mention]
    if not has_room:
        return [*content, f" ({address}) "] if is_link else content
    if any(isinstance(part, Block) for part in content):
        return [*content, Link([], address)] if is_link else content
    if is_link:
        return [Link([] if content == [address] else joined(content), address)]
    return [Styled(joined(content), _STYLES[tag])] if tag in _STYLES and content else content


def _mention(content: Document) -> Mention | None:
    match content:
        case ["@here" | "@channel" | "@everyone" as text]:
            return Mention("!", text[1:])
        case [str(text)] if _MENTION.fullmatch(text):
            return Mention("@" if text[0] == "@" else "#", text[1:])
    return None


def _image(element: Element) -> Document:
    description, address = element.get("alt", ""), element.get("src", "")
    is_emoji = "data-is-slack" in element.attrib or bool([*element.iterancestors("control")])
    if is_emoji and description:
        # A canvas repeats the name after the picture.
        name = description.strip(":")
        element.tail = (element.tail or "").removeprefix(f":{name}:")
        return [Emoji(name)]
    return [Image(description, address if _SAFE_ADDRESS.match(address) else None)]


def _blocks(parts: Document) -> Document:
    """With what stands between blocks made into paragraphs."""
    blocks: Document = []
    for is_block, run in groupby(parts, lambda part: isinstance(part, Block)):
        for block in run if is_block else paragraph(_trimmed(joined(run))):
            if isinstance(block, Code) and blocks and isinstance(blocks[-1], Code):
                # A canvas has an element for each line of code.
                blocks[-1].content = joined([*blocks[-1].content, "\n", *block.content])
            elif block != Paragraph([]):
                blocks.append(block)
    return blocks


def _trimmed(line: Document) -> Document:
    if line and isinstance(line[0], str):
        line[0] = line[0].lstrip()
    if line and isinstance(line[-1], str):
        line[-1] = line[-1].rstrip()
    return line


def _list(element: Element, level: int) -> List:
    around = (it.get("data-section-style") for it in element.iterancestors())
    style = next(filter(None, around), None)
    items = [Group(paragraph([(element.text or "").strip()]))]
    for child in element:
        content = _blocks(_parts(child, level + 2))
        if child.tag == "li":
            items.append(Group(_boxed(child, content) if style == _CHECKLIST else content))
        else:
            # In a canvas, an inner list follows its item.
            items[-1].content += content
        items[-1].content += paragraph([(child.tail or "").strip()])
    start = element.get("start") or next((it.get("value", "") for it in element), "")
    first = int(start) if start.isdecimal() and len(start) < 10 else 1
    is_numbered = element.tag == "ol" or style == _NUMBERED
    return List([item for item in items if item.content], first if is_numbered else None)


def _boxed(item: Element, content: Document) -> Document:
    box = "☑ " if _has_class(item, "checked") else "☐ "
    if content and isinstance(content[0], Paragraph):
        return [*paragraph([box, *content[0].content]), *content[1:]]
    return [*paragraph([box]), *content]


def _table(element: Element, level: int) -> Table | None:
    """None if it has words outside its cells, which a table of rows would lose."""
    sections = [element, *element.iterchildren("thead", "tbody", "tfoot")]
    rows = [[*row.iterchildren("td", "th")] for it in sections for row in it.iterchildren("tr")]
    if not rows or sum(_letters(cell) for row in rows for cell in row) != _letters(element):
        return None
    return Table([Cells([Group(_blocks(_inside(it, level + 3))) for it in row]) for row in rows])


def _letters(element: Element) -> int:
    return sum(len("".join(str(text).split())) for text in element.itertext())


def _verbatim(element: Element) -> str:
    inner = (_verbatim(child) + (child.tail or "") for child in element)
    ends_a_line = element.tag == "br" or element.tag not in _INLINE
    return (element.text or "") + "".join(inner) + "\n" * ends_a_line


def _is_field(element: Element) -> bool:
    return element.tag == "input" and element.get("type") not in ("hidden", "checkbox", "radio")


def _has_class(element: Element, name: str) -> bool:
    return name in element.get("class", "").split()
