"""Slack's markup as HTML."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highwater.render.html import html as render
from slackmodel import markup as slack_markup


def html(text):
    named = slack_markup.with_names(text, lambda sign, key: {"U1": "<b>ada", "C1": "ops"}.get(key))
    return str(render(named, lambda channel: f"/ui/{channel}"))


def link(address, label):
    return f'<a href="{address}" title="{address}" rel="noopener noreferrer nofollow">{label}</a>'


@pytest.mark.parametrize(
    ("text", "made"),
    [
        ("*a* _b_ ~c~", "<strong>a</strong> <em>b</em> <del>c</del>"),
        ("*a _b_*", "<strong>a <em>b</em></strong>"),
        ("*a _b* c_", "<strong>a _b</strong> c_"),
        ("snake_case_name 2*3*4", "snake_case_name 2*3*4"),
        ("`*a* &lt;i&gt; :tada:`", "<code>*a* &lt;i&gt; :tada:</code>"),
        ("a\n```\nb <https://x.test>\n```\nc", 'a<pre tabindex="0">b https://x.test</pre>c'),
        ("&gt; a\n&gt; *b*\nc", "<blockquote>a\n<strong>b</strong></blockquote>c"),
        ("a\n&gt;&gt;&gt;b\nc", "a<blockquote>b\nc</blockquote>"),
        ("<https://x.test/?a=1&amp;b|it>", link("https://x.test/?a=1&amp;b", "it")),
        ("*<mailto:a@x.test>*", f"<strong>{link('mailto:a@x.test', 'a@x.test')}</strong>"),
        ("<@U1>", '<span class="mention">@&lt;b&gt;ada</span>'),
        ("<#C1|old>", '<a class="mention" href="/ui/C1">#ops</a>'),
        (":+1::skin-tone-3:", '<span title=":+1::skin-tone-3:">👍🏼</span>'),
        (":flag-jp: 10:30:15 :our-own:", '<span title=":flag-jp:">🇯🇵</span> 10:30:15 :our-own:'),
        ("<javascript:alert(1)|click>", "click (javascript:alert(1))"),
        ("<script>alert(1)</script>", "&lt;script&gt;alert(1)&lt;/script&gt;"),
        ('<https://x.test/"onclick="a>', link(*["https://x.test/&#34;onclick=&#34;a"] * 2)),
    ],
)
def test_as_slack_shows_it(text, made):
    assert html(text) == made


class Checked(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = []

    def handle_starttag(self, tag, attributes):
        assert tag in {"a", "span", "strong", "em", "del", "code", "pre", "blockquote"}
        assert dict(attributes).keys() <= {"href", "title", "rel", "class", "tabindex"}
        assert dict(attributes).get("href", "/ui/").lower().startswith(("https:", "/ui/"))
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag


PIECES = [
    *"*_~`<>|\"' \n\0:a0",
    *("```", "&gt;", "&lt;", "&amp;", "<@U1>", "<#C1>", "<#..|", ":tada:", "<img src=x>", "</pre>"),
    *("<https://x.test|", "<javascript:a|", "<data:text/html,a>", "<!date^1^{date}^javascript:a|"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_only_our_own_tags_come_out_and_they_nest(text):
    (checked := Checked()).feed(made := html(text))
    assert (checked.open, "\0" in made) == ([], False)
