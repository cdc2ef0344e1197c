"""The document: what a message shows, as a tree. docs/documents.md describes its JSON.

Text in it is plain text, never markup. A node that has children has them in `content`.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

Style = Literal["bold", "italic", "strike", "underline", "code"]


class Node(Struct, tag_field="type", tag=str.lower, omit_defaults=True, gc=False):
    pass


class Parent(Node):
    content: "Document"


# Inside a line


class Styled(Parent):
    style: Style


class Link(Parent):
    """Without content, it shows its address."""

    url: str
    # In an answer: the message that it leads to, if the store has that.
    message_id: str | None = None


class Mention(Node):
    # A person, a channel, a user group, or everyone, as in @here.
    sign: Literal["@", "#", "^", "!"]
    id: str
    # As the payload has it. In an answer, it is the current name.
    name: str | None = None


class Emoji(Node):
    # Like `wave::skin-tone-3`.
    name: str
    # If the payload says which it is.
    character: str | None = None


class Date(Node):
    seconds: int
    # Like `{date_short} at {time}`.
    format: str


class Button(Parent):
    """Or a menu's option, or any other control. It does nothing."""


class Image(Node):
    description: str
    url: str | None = None


# Below one another


class Paragraph(Parent):
    size: Literal["normal", "heading", "small"] = "normal"


class Code(Parent):
    """Its text is kept character for character."""


class Quote(Parent):
    pass


class Group(Parent):
    """An item of a list, a cell, a field, or an attachment with the lines that introduce it."""


class List(Parent):
    """Of groups."""

    # The number of its first item; None if it has bullets.
    start: int | None = None


class Cells(Parent, tag="row"):
    """A row of a table. Each cell is a group."""


class Table(Parent):
    """Of rows. The first is its head."""


class Fields(Parent):
    """Of groups, which stand side by side."""


class Divider(Node):
    pass


class Card(Parent):
    """A link preview or an app's attachment."""

    # Like `#36a64f`.
    colour: str | None = None


class Shared(Parent):
    """Another message, which this one quotes."""

    author: "Document"
    channel: Mention | None = None
    ts: str | None = None
    # In an answer: that message, if the store has it.
    message_id: str | None = None


class SharedFile(Struct, gc=False):
    id: str | None
    name: str | None
    title: str | None
    # The start of a snippet or a post, an email, a clip's transcript, or an image's description.
    preview: str | None

    def words(self) -> list[str]:
        """Empty for a file that Slack hides."""
        return list(dict.fromkeys(filter(None, [self.title, self.name, self.preview])))


class Upload(Node):
    """The place of one of the message's `files`."""

    index: int
    # In an answer: that file.
    file: SharedFile | None = None


class Fallback(Parent):
    """Words that can be found, though Slack shows something else in their place."""


Inline = str | Styled | Link | Mention | Emoji | Date | Button | Image
Block = Paragraph | Code | Quote | Group | List | Cells | Table | Fields | Divider | Card | Shared
Part = Inline | Block | Upload | Fallback
Document = list[Part]
# At the top of a document, these are the message's attachments.
ATTACHMENTS = (Group, Card, Shared)


def walk(parts: Iterable[Part]) -> Iterator[Part]:
    """Each part, and then all that is inside it."""
    for part in parts:
        yield part
        if isinstance(part, Parent):
            if isinstance(part, Shared):
                yield from walk(filter(None, [*part.author, part.channel]))
            yield from walk(part.content)


def lines(parts: Iterable[Part]) -> Iterator[Document]:
    """The content of each paragraph and each block of code that is shown."""
    for part in parts:
        if isinstance(part, (Paragraph, Code)):
            yield part.content
        elif isinstance(part, Parent) and not isinstance(part, Fallback):
            yield from lines(part.content)


def joined(parts: Iterable[Part]) -> Document:
    """With neighbours of one style made one, so that the same line is always the same tree."""
    if len(parts := list(filter(None, parts))) < 2:
        return parts
    runs: list[Document] = []
    last = None
    for part in parts:
        style = "plain" if type(part) is str else part.style if type(part) is Styled else None
        if style and style == last:
            runs[-1].append(part)
        else:
            runs.append([part])
        last = style
    return [_as_one(run) if len(run) > 1 else run[0] for run in runs]


def paragraph(
    parts: Iterable[Part], size: Literal["normal", "heading", "small"] = "normal"
) -> Document:
    """One paragraph without empty lines at its ends, or none if it would be blank."""
    content = joined(parts)
    if content and isinstance(content[0], str):
        content[0] = content[0].lstrip("\n")
    if content and isinstance(content[-1], str):
        content[-1] = content[-1].rstrip("\n")
    if not content or (len(content) == 1 and type(content[0]) is str and not content[0].strip()):
        return []
    return [Paragraph(list(filter(None, content)), size)]


def separated(pieces: Iterable[Document], separator: str = " ") -> Document:
    return [part for piece in filter(None, pieces) for part in (separator, *piece)][1:]


def _as_one(run: Document) -> Part:
    if isinstance(first := run[0], Styled):
        inner = (part for each in run if isinstance(each, Styled) for part in each.content)
        return Styled(joined(inner), first.style)
    return "".join(map(str, run))
