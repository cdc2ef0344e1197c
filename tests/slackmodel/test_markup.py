import pytest
from hypothesis import given
from hypothesis import strategies as st

from slackmodel.document.markup import parse
from slackmodel.document.plain import PLAIN, PlainText

NAMES = {("@", "U1"): "ada_l_", ("#", "C1"): "R&D", ("^", "S1"): "oncall"}


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("<@U1> <@U1|old> <@U2|bob> <@W3>", "@ada_l_ @ada_l_ @bob @W3"),
        ("<#C1> <#C2|ops> <#C3|>", "#R&D #ops #C3"),
        ("<!here> <!here|here> <!channel> <!everyone|@everyone>", "@here @here @channel @everyone"),
        ("<!subteam^S1> <!subteam^S2|@db> <!subteam^S3>", "@oncall @db @S3"),
        ("<!date^1700000000^{date_num}|14 Nov>", "2023-11-14"),
        (
            "<!date^1700000000^{date_long} at {time}^https://x.y>",
            "Tuesday, November 14, 2023 at 22:13 UTC",
        ),
        ("<!date^soon> <!date>", "soon <!date>"),
        ("<https://x.y/a_b_?c=1&amp;d|the *runbook*>", "the *runbook*"),
        ("<https://x.y/_a_?c=1&amp;d> <mailto:a@x.y>", "https://x.y/_a_?c=1&d a@x.y"),
        ("*bold*, _it_ and ~gone~", "bold, it and gone"),
        ("_*~all three~*_ *_both_* *<@U1>*", "all three both @ada_l_"),
        (
            "_an odd_name_ snake_case_name 2*3*4 a * b * c",
            "an odd_name snake_case_name 2*3*4 a * b * c",
        ),
        ("これは*重要*です", "これは重要です"),
        ("use `*gf*` to ```\nx = _y_ &lt; <@U1>\n```", "use *gf* to \nx = _y_ < @ada_l_"),
        ("&gt; a &amp;lt; b <not a link>", "> a &lt; b <not a link>"),
    ],
)
def test_what_a_person_reads(text, read):
    assert PlainText(lambda sign, key: NAMES.get((sign, key))).of(parse(text)) == read


@given(st.text("ab <>|@#!^&;`*_~:\n\0"))
def test_any_text_can_be_read_and_loses_no_letter_outside_a_link(text):
    read = PLAIN.of(parse(text))
    assert "<" in text or read.count("b") == text.count("b")
