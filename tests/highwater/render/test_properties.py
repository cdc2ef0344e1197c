"""Random payloads: no word is lost or doubled, and what people wrote stays text."""

import json
import random
import re
from html.parser import HTMLParser

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fixtures.archive import blob, msg, number, ts
from highwater.render.html import Html
from highwater.render.markdown import Markdown
from highwater.render.text import TerminalText, Text
from highwater.tables.rows import Contents, Details
from highwater.tables.terms import Terms
from protocol import lines
from slackmodel.document import content, markup
from slackmodel.document.nodes import Document, Paragraph, Upload, walk
from slackmodel.document.plain import MARKUP, PLAIN
from slackmodel.messages import message_with_content

WORD = re.compile(r"w\d+x")
NOISE = [
    *"*_~`|\"'\\#![]() \n\n:>+-=",
    "```",
    "1. ",
    "<img src=x>",
    "</pre>",
    "&",
    "](javascript:a)",
]
TAGS = {
    *("a", "span", "strong", "em", "del", "s", "u", "code", "pre", "blockquote", "p", "br", "bdi"),
    *(
        "ol",
        "ul",
        "li",
        "div",
        "hr",
        "h3",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "svg",
        "rect",
    ),
}


class Author:
    """Every word that it writes is new. It repeats them only where Slack does, in fallbacks."""

    def __init__(self, seed):
        self.random, self.words = random.Random(seed), []

    def some(self, make, least=1, most=3):
        return [make() for _ in range(self.random.randint(least, most))]

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def word(self):
        self.words.append(f"w{len(self.words)}x")
        return self.words[-1]

    def text(self):
        noise = self.random.choices(NOISE, k=4)
        # A word that is repeated is no reason to drop it.
        self.words.append("w0x") if (again := self.random.random() < 0.2 and self.words) else None
        return f"{noise[0]}{noise[1]} {'w0x ' * bool(again)}{self.word()} {noise[2]}{noise[3]}"

    def markup(self):
        def piece():
            return self.one_of(
                lambda: markup.escaped(self.text()),
                lambda: "{0}{1}{0}".format(
                    self.random.choice(["*", "_", "~", "`", "```"]), self.word()
                ),
                lambda: f"<https://x.test|{self.word()}>",
                lambda: f"<@U9|{self.word()}> :tada:",
            )

        return " ".join(self.some(piece))

    def run(self):
        style = dict.fromkeys(self.random.sample(["bold", "italic", "strike", "code"], 2), True)
        kind = self.random.choice([{"type": "text"}, {"type": "link", "url": "https://x.test"}])
        return kind | {"text": self.text(), "style": self.random.choice([{}, style])}

    def section(self, kind="section"):
        return {"type": f"rich_text_{kind}", "elements": self.some(self.run)}

    def rich_text(self):
        def items():
            style, indent = self.random.choice(["bullet", "ordered"]), self.random.randint(0, 3)
            return {
                "type": "rich_text_list",
                "style": style,
                "indent": indent,
                "elements": self.some(self.section),
            }

        def element():
            kind = self.random.choice(["section", "quote", "preformatted"])
            return self.one_of(items, lambda: self.section(kind))

        return {"type": "rich_text", "elements": self.some(element)}

    def label(self):
        return self.one_of(
            lambda: {"type": "plain_text", "text": self.text()},
            lambda: {"type": "mrkdwn", "text": self.markup()},
        )

    def block(self):
        def cell():
            return self.one_of(self.rich_text, lambda: {"type": "raw_text", "text": self.text()})

        def button():
            return {"type": "button", "text": self.label(), "value": "unseen"}

        return self.one_of(
            self.rich_text,
            lambda: {"type": "header", "text": self.label()},
            lambda: {
                "type": "section",
                "text": self.label(),
                "fields": self.some(self.label, 0),
                "accessory": button(),
            },
            lambda: {"type": "context", "elements": self.some(self.label)},
            lambda: {"type": "actions", "elements": self.some(button)},
            lambda: {"type": "image", "title": self.label(), "alt_text": self.text()},
            lambda: {"type": "table", "rows": self.some(lambda: self.some(cell))},
            lambda: {"type": "markdown", "text": f"- **{self.word()}**\n\n> {self.word()}"},
            lambda: {"type": "novel", "parts": [{"caption": self.text()}, self.label()]},
        )

    def said(self):
        """With blocks, the text is their fallback."""
        if self.random.random() < 0.3:
            return {"text": self.markup()}
        before, blocks = len(self.words), self.some(self.block)
        return {"text": " ".join(self.words[before:]), "blocks": blocks}

    def attachment(self):
        if self.random.random() < 0.5:
            author, said = self.word(), self.said()
            blocks = [{"message": {"blocks": said.get("blocks")}}]
            parts = {"text": said["text"], "fallback": said["text"], "message_blocks": blocks}
            return {"is_share": True, "author_name": author, "author_subname": author, **parts}
        card = {key: self.markup() for key in ("pretext", "author_name", "title", "text")}
        fields = self.some(lambda: {"title": self.markup(), "value": self.markup()}, 0)
        return card | {"fields": fields, "footer": self.markup(), "fallback": card["title"]}

    def message(self):
        said, attachments = self.said(), self.some(self.attachment, 0, 2)
        files = self.some(lambda: {"name": self.text(), "preview": self.text()}, 0, 2)
        return said | {"attachments": attachments, "files": files}


class Page(HTMLParser):
    """The text of some HTML, which must have only our own tags, properly nested."""

    def __init__(self, html):
        super().__init__()
        self.open, self.text = [], ""
        self.feed(html)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS
        assert not [name for name, _ in attributes if name.startswith(("on", "style", "src"))]
        assert dict(attributes).get("href", "/").lower().startswith(("https:", "/"))
        self.open += [tag] * (self.get_starttag_text() != "<hr>")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


def shown(payload):
    """As the store has it: after it has been a line of the protocol."""
    last = message_with_content("T0001", "C1", number(ts(1)), blob(msg(1, **payload))).records[-1]
    if last.stream != "message_contents":
        return Contents(markup.parse(last.text))
    record = {"type": "RECORD", "stream": "s", "key": "k", "emitted_at": "2026-01-01T00:00:00Z"}
    lines.decode(msgspec.json.encode(record | {"data": last}))
    document = msgspec.json.decode(msgspec.json.encode(last.document), type=Document)
    for upload in (part for part in walk(document) if isinstance(part, Upload)):
        upload.file = last.files[upload.index]
    return Contents(document, last.files, None, last.lost_blocks)


def renderings(document):
    commonmark = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return {
        "agent": Text().of(document),
        "terminal": TerminalText().of(document),
        "page": Page(Html(lambda *_: "/").of(document)).text,
        "markdown": Page(commonmark.render(Markdown().of(document))).text,
    }


def terms(payload, contents):
    record = Details("k", text=payload["text"])
    return (
        Terms(lambda *_: None, lambda _: {}).of_message(record, contents, None)[0].partition("/")[0]
    )


def test_no_word_is_lost_or_doubled():
    for seed in range(400):
        payload = (author := Author(seed)).message()
        contents = shown(payload)
        for name, text in renderings(contents.document).items():
            assert sorted(WORD.findall(text)) == sorted(author.words), (seed, name)
        assert set(WORD.findall(terms(payload, contents))) == set(author.words), seed


PIECES = [
    *NOISE,
    *(
        "a",
        "0",
        "\0",
        "<",
        "&gt;",
        "&lt;",
        "&amp;",
        "<@U1>",
        "<#C1>",
        "<#..|",
        ":tada:",
        "\r",
        "\t",
    ),
    *("<https://x.test|", "<javascript:a|", "<data:text/html,a>", "<!date^1^{date}^javascript:a|"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(texts, texts)
def test_any_markup_gives_only_our_own_tags_and_keeps_its_letters(before, after):
    document = markup.parse(f"{before}> w1x <{after}")
    assert all(text.count("w1x") >= 1 for text in renderings(document).values())


@given(st.text("ab <>|@#!&;lt"))
def test_escaped_text_reads_as_it_was(text):
    assert (
        PLAIN.line(markup.inline(markup.escaped(text)))
        == text
        == PLAIN.line(markup.inline(MARKUP.part(text)))
    )


KEYS = ["type", "text", "elements", "rows", "fields", "style", "indent", "url", "title", "blocks"]
TYPES = [
    "rich_text",
    "rich_text_list",
    "text",
    "emoji",
    "date",
    "table",
    "section",
    "image",
    "button",
]
anything = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "", *TYPES]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@given(anything)
def test_a_payload_of_any_shape_is_shown(odd):
    card = dict.fromkeys(
        ("blocks", "fields", "actions", "attachments", "files", "message_blocks"), odd
    )
    contents = shown(
        {"text": "", "blocks": odd, "room": odd, "attachments": [card, {"text": "w1x"}]}
    )
    assert all("w1x" in text for text in renderings(contents.document).values())


def nested(key, levels, **fields):
    inner = {"text": "w1x <@U9|w2x>", **fields}
    for _ in range(levels):
        inner = {key: [inner], **fields}
    return inner


@pytest.mark.parametrize(
    "payload",
    [
        {"blocks": [nested("elements", 200, type="rich_text_quote")]},
        {"blocks": [{"type": "markdown", "text": "> " * 30 + "w1x w2x"}]},
        {"blocks": [{"type": "markdown", "text": "> " * 300 + "w1x w2x"}]},
        {
            "blocks": [
                {
                    "type": "markdown",
                    "text": "w1x w2x" + "|a" * 250 + "\n" + "|-" * 250 + "\nb" * 250,
                }
            ]
        },
        {"attachments": [nested("attachments", 200, is_share=True)]},
        {"blocks": [{"type": "header", "text": "w1x w2x" + " a" * content.MAX_BYTES}]},
        {"text": "*w1x* <@U9|w2x>" + " a" * markup.MAX_FORMATTED},
    ],
    ids=lambda payload: json.dumps(payload)[:50],
)
def test_a_message_past_a_limit_is_plain_text(payload):
    contents = shown({"text": "", "replace_original": None} | payload)
    assert {(type(part), part.size) for part in contents.document} == {(Paragraph, "normal")}
    assert (WORD.findall(PLAIN.of(contents.document)), contents.lost_blocks) == (["w1x", "w2x"], [])
