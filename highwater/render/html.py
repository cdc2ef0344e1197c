"""A document as HTML. All text is escaped, and only the tags made here are added."""

from collections.abc import Callable, Iterable, Sequence

from markupsafe import Markup, escape

from highwater.render import emoji as emoji_characters
from highwater.render.links import is_followable
from highwater.render.text import GONE
from slackmodel.document import markup, nodes
from slackmodel.document.nodes import Part
from slackmodel.document.plain import PLAIN, when
from slackmodel.records import CHANNEL_ID

_STYLES = {"bold": "strong", "italic": "em", "strike": "del", "underline": "u", "code": "code"}
_OUTWARD = '<a href="{0}" title="{0}" rel="noopener noreferrer nofollow">{1}</a>'
# The content security policy allows no `style`, so a card's colour is the fill of a shape.
_BAR = '<svg class="bar" aria-hidden="true"><rect width="100%" height="100%" fill="{}"/></svg>'


class Html:
    def __init__(self, to: Callable[[str, str], str]) -> None:
        """`to` gives the address of one of the `channels` or `messages`, from its id."""
        self._to = to

    def of(self, parts: Iterable[Part]) -> Markup:
        return Markup().join(map(self._part, parts))

    def _part(self, part: Part) -> Markup:
        if isinstance(part, str):
            return escape(part)
        match part:
            case nodes.List():
                items = self._each("<li>{}</li>", part)
                numbered = _made('<ol start="{}">{}</ol>', part.start, items)
                return _made("<ul>{}</ul>", items) if part.start is None else numbered
            case nodes.Table():
                return self._table(part)
            case nodes.Fields():
                return _made('<div class="fields">{}</div>', self._each("<div>{}</div>", part))
            case nodes.Fallback():
                return Markup()
        return self._around(part, self.of(part.content if isinstance(part, nodes.Parent) else ()))

    def _around(self, part: nodes.Node, inner: Markup) -> Markup:
        match part:
            case nodes.Styled():
                return _made("<{0}>{1}</{0}>", _STYLES[part.style], inner)
            case nodes.Link():
                return self._link(part, inner or escape(PLAIN.part(part)))
            case nodes.Mention() if part.sign == "#" and CHANNEL_ID.fullmatch(part.id):
                address = self._to("channels", part.id)
                return _made('<a class="mention" href="{}">{}</a>', address, PLAIN.part(part))
            case nodes.Mention():
                return _made('<span class="mention">{}</span>', PLAIN.part(part))
            case nodes.Emoji():
                return emoji(part.name, part.character)
            case nodes.Date():
                return _made('<span class="date">{}</span>', PLAIN.part(part))
            case nodes.Button():
                return _made('<span class="button">{}</span>', inner)
            case nodes.Image():
                # The page asks no other host for anything.
                label = _made('<span class="image">{}</span>', part.description or "Image")
                return _made(_OUTWARD, part.url, label) if is_followable(part.url) else label
            case nodes.Paragraph():
                return _made('<p class="{}" dir="auto">{}</p>', part.size, inner)
            case nodes.Code():
                # A browser drops the line break that comes first.
                return _made('<pre tabindex="0">\n{}</pre>', inner)
            case nodes.Quote():
                return _made("<blockquote>{}</blockquote>", inner)
            case nodes.Divider():
                return Markup("<hr>")
            case nodes.Card():
                bar = _made(_BAR, part.colour) if part.colour else ""
                return _made('<div class="attachment">{}{}</div>', bar, inner)
            case nodes.Shared():
                source = _made('<p class="source">{}</p>', self._source(part))
                return _made('<blockquote class="shared">{}{}</blockquote>', source, inner)
            case nodes.Upload() if part.file:
                return _file(part.file)
        return inner

    def _link(self, link: nodes.Link, label: Markup) -> Markup:
        if link.message_id:
            return _made('<a href="{}">{}</a>', self._to("messages", link.message_id), label)
        if is_followable(link.url):
            return _made(_OUTWARD, link.url, label)
        return _made("{} ({})", label, link.url) if link.content else label

    def _table(self, table: nodes.Table) -> Markup:
        rows = (
            _made("<tr>{}</tr>", self._each("<td>{}</td>" if n else '<th scope="col">{}</th>', row))
            for n, row in enumerate(table.content)
            if isinstance(row, nodes.Cells)
        )
        return _made('<div class="table" tabindex="0"><table>{}</table></div>', Markup().join(rows))

    def _source(self, shared: nodes.Shared) -> Markup:
        author = _made('<bdi class="author">{}</bdi>', self.of(shared.author))
        where = _made("in {}", self._part(shared.channel)) if shared.channel else ""
        time = when(shared)
        if shared.message_id:
            time = _made('<a href="{}">{}</a>', self._to("messages", shared.message_id), time)
        return Markup(" ").join(filter(None, [author, where, time]))

    def _each(self, form: str, parent: nodes.Parent) -> Markup:
        return Markup().join(_made(form, self._part(child)) for child in parent.content)


def emoji(name: str, character: str | None = None) -> Markup:
    """A workspace's own emoji stays a name."""
    if character := character or emoji_characters.character(name):
        return _made('<span title=":{}:">{}</span>', name, character)
    return _made('<span class="own-emoji">:{}:</span>', name)


def highlighted(text: str, ranges: Sequence[tuple[int, int]]) -> Markup:
    parts, at = list[Markup](), 0
    for start, end in ranges:
        parts += _with_emoji(text[at:start]), _made("<mark>{}</mark>", text[start:end])
        at = end
    return Markup().join([*parts, _with_emoji(text[at:])])


def _with_emoji(text: str) -> Markup:
    parts = markup.with_emoji(text)
    return Markup().join(emoji(p.name) if isinstance(p, nodes.Emoji) else str(p) for p in parts)


def _file(file: nodes.SharedFile) -> Markup:
    title = file.title or file.name or f"A file that was {GONE}"
    parts = [
        _made("<strong><bdi>{}</bdi></strong>", _with_emoji(title)),
        _made(' <bdi class="quiet">{}</bdi>', file.name) if file.name not in (None, title) else "",
        _made('<pre tabindex="0">\n{}</pre>', file.preview) if file.preview else "",
    ]
    return _made('<div class="file">{}</div>', Markup().join(parts))


def _made(form: str, *values: object) -> Markup:
    """Values that are not `Markup` are escaped."""
    return Markup(form).format(*values)
