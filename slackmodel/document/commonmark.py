"""A `markdown` block, which has ordinary Markdown and not Slack's."""

from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from slackmodel.document import markup
from slackmodel.document.nodes import (
    Cells,
    Code,
    Divider,
    Document,
    Group,
    Image,
    Link,
    List,
    Quote,
    Style,
    Styled,
    Table,
    joined,
    paragraph,
)

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
# It drops what is nested more deeply.
_MAX_NESTING = 50
# Without references, each of which could repeat a long address many times.
_PARSER = MarkdownIt("js-default", {"maxNesting": _MAX_NESTING}).disable("reference")
# The parser fills up short rows, so a small table can stand for many cells.
_MAX_CELLS = 10_000


def parse(text: str) -> Document:
    cells = (text.count("\n") + 1) * max(row.count("|") for row in text.split("\n"))
    is_small = len(text) <= markup.MAX_FORMATTED and cells <= _MAX_CELLS
    tokens = _PARSER.parse(text) if is_small else None
    inner = (child for token in tokens or () for child in (token, *(token.children or ())))
    if tokens is None or any(token.level >= _MAX_NESTING - 1 for token in inner):
        return paragraph(markup.unformatted(text))
    return _parts(SyntaxTreeNode(tokens).children)


def _parts(nodes: Iterable[SyntaxTreeNode]) -> Document:
    return joined(part for node in nodes for part in _part(node))


def _part(node: SyntaxTreeNode) -> Document:
    inner = _parts(node.children)
    match node.type:
        case "text":
            return markup.unformatted(node.content.replace("&", "&amp;"))
        case "link" if node.markup == "autolink" and "|" in (written := node.children[0].content):
            return markup.unformatted(f"<{written}>")
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "strong" | "em" | "s":
            return [Styled(inner, _STYLES[node.type])]
        case "code_inline":
            return [Styled([node.content], "code")]
        case "link":
            url = str(node.attrs["href"])
            return [Link([] if inner == [url] else inner, url)]
        case "image":
            return [Image(node.content, str(node.attrs["src"]))]
        case "paragraph" | "heading":
            return paragraph(inner, "heading" if node.type == "heading" else "normal")
        case "fence" | "code_block":
            return [Code([node.content.removesuffix("\n")])]
        case "blockquote":
            return [Quote(inner)]
        case "bullet_list" | "ordered_list":
            is_ordered = node.type == "ordered_list"
            return [List(inner, int(node.attrs.get("start", 1)) if is_ordered else None)]
        case "list_item":
            return [Group(inner)]
        case "table":
            return [Table(inner)]
        case "tr":
            return [Cells(inner)]
        case "th" | "td":
            return [Group(paragraph(inner))]
        case "hr":
            return [Divider()]
    return inner
