"""The stream `message_contents`."""

import json

import jsonschema
import pytest

from fixtures.archive import Archive, blob, fetch, msg, number, ts
from slackmodel.messages import message_with_content
from tests.support import FAMILY, MANIFEST

STREAMS = (*FAMILY, "message_contents")


def content(text="", **extra):
    data = blob(msg(1, text, **extra))
    last = message_with_content("T0001", "C1", number(ts(1)), data).records[-1]
    return last if last.stream == "message_contents" else None


def plain(text):
    return {"type": "plain_text", "text": text}


def rich(*runs, kind="rich_text_section"):
    runs = [{"type": "text", "text": run} if isinstance(run, str) else run for run in runs]
    return {"type": "rich_text", "block_id": "x", "elements": [{"type": kind, "elements": runs}]}


@pytest.mark.parametrize(
    ("block", "texts"),
    [
        ({"type": "header", "text": plain("R&D")}, ["R&amp;D"]),
        (
            {"type": "section", "fields": [{"type": "mrkdwn", "text": "*a*"}, plain("b")]},
            ["*a*", "b"],
        ),
        (
            {"type": "context", "elements": [{"type": "image", "image_url": "u", "alt_text": "a"}]},
            ["a"],
        ),
        ({"type": "actions", "elements": [{"text": plain("Go"), "value": "secret"}]}, ["Go"]),
        (
            {"type": "input", "element": {"options": [{"text": plain("One"), "value": "1"}]}},
            ["One"],
        ),
        ({"type": "table", "rows": [[{"type": "raw_text", "text": "a"}, rich("b")]]}, ["a", "b"]),
        ({"type": "markdown", "text": "see [it](https://x.y)"}, ["see <https://x.y|it>"]),
        ({"type": "novel", "block_id": "x", "any": [{"key": "a", "value": "b"}]}, ["a", "b"]),
        (
            rich("hi ", {"type": "user", "user_id": "U1"}, {"type": "emoji", "name": "x"}),
            ["hi <@U1>:x:"],
        ),
        (rich("a ", {"type": "canvas", "Raw": json.dumps({"file_id": "F", "text": "b"})}), ["a b"]),
    ],
)
def test_all_text_of_a_block_wherever_it_is_nested(block, texts):
    found = content("zzz", blocks=[block])
    assert (found.block_texts, found.lost_blocks) == (texts, [])


@pytest.mark.parametrize(
    ("text", "block"),
    [
        ("a &lt; b", rich("a < b")),
        (
            "a *b* `_c_`",
            rich(
                "a ",
                {"type": "text", "text": "b", "style": {"bold": True}},
                " ",
                {"type": "text", "text": "_c_", "style": {"code": True}},
            ),
        ),
        ("<#C1|ops> hi", rich({"type": "channel", "channel_id": "C1"}, " hi")),
        ("<https://x.y|it>", rich({"type": "link", "url": "https://x.y", "text": "it"})),
        (":+1::skin-tone-2: ok", rich({"type": "emoji", "name": "+1", "skin_tone": 2}, " ok")),
        ("&gt; one\n&gt; two", rich("one\ntwo", kind="rich_text_quote")),
        ("hello", {"type": "section", "text": {"type": "mrkdwn", "text": "hello"}}),
    ],
)
def test_a_block_that_repeats_the_text_adds_nothing(text, block):
    assert content(text, blocks=[block]) is None


def test_emphasis_inside_a_word_is_found_as_the_block_shows_it():
    assert content("un*real*ly", blocks=[rich("un", "real", "ly")]).block_texts == ["unreally"]


def test_what_slackdump_did_not_keep_is_named():
    table = {"type": "table", "rows": [[{"type": "raw_text", "elements": []}]]}
    blocks = [{"type": "novel", "block_id": "x"}, table]
    assert content("text", blocks=blocks).lost_blocks == ["novel", "table"]


def test_every_text_part_of_an_attachment():
    card = dict.fromkeys(("pretext", "author_name", "title", "text", "footer"))
    card = {name: f"its {name}" for name in card} | {
        "fields": [{"title": "Price", "value": 39.99}],
        "actions": [{"name": "unseen", "text": "Buy"}],
        "blocks": [{"type": "header", "text": plain("in a block")}],
        "fallback": "title its",
    }
    shared = {
        "text": "said",
        "message_blocks": [{"message": {"blocks": [rich("said"), rich("more")]}}],
        "files": [{"name": "a<b"}],
        "attachments": [{"fallback": "only a fallback"}],
    }
    assert [
        text.split("\n") for text in content(attachments=[card, None, shared]).attachment_texts
    ] == [
        [
            *("its pretext", "its author_name", "*its title*", "its text", "in a block"),
            *("*Price*: 39.99", "Buy", "its footer"),
        ],
        ["> said", "> more", "> only a fallback"],
    ]


def test_the_files_of_a_shared_message_are_its_files():
    shared = {"attachments": [{"files": [{"id": "F1", "name": "a", "title": "R&amp;D"}]}]}
    assert [file.words() for file in content(attachments=[shared]).files] == [["R&D", "a"]]


def test_files_old_and_new():
    email = {
        "id": "F1",
        "name": "n",
        "title": "t",
        "subject": "s",
        "plain_text": "ab",
        "preview": "a",
    }
    [file] = content(files=[email]).files
    assert (file.id, file.words()) == ("F1", ["t", "n", "Subject: s\nab"])
    old = content("commented", user="", file={"id": "F2"}, comment={"user": "U2", "comment": "hm"})
    assert (old.files[0].id, old.author_id, old.block_texts) == ("F2", "U2", ["hm"])


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ({"username": "Deploy", "bot_profile": {"name": "App"}}, "Deploy"),
        ({"bot_profile": {"name": "App"}}, "App"),
        ({"user_profile": {"display_name": "", "real_name": "Eve", "team": "T9"}}, "Eve"),
        ({"user_profile": {"display_name": "Ada"}, "user_team": "T0001"}, None),
    ],
)
def test_the_name_that_it_was_posted_under(extra, name):
    assert getattr(content("hi", **extra), "author_name", None) == name


@pytest.mark.parametrize("odd", [7, "text", [7, None], {"type": []}, [{"type": {}, "text": 7}]])
def test_an_odd_shape_never_costs_the_message(slack, odd):
    keys = ("blocks", "username", "bot_profile", "user_profile", "user_team", "file", "comment")
    fetch(
        slack.main,
        C1=[msg(1, attachments=[{"fields": odd, "blocks": odd}], **dict.fromkeys(keys, odd))],
    )
    result = slack.run(STREAMS)
    assert (result.sent, result.gaps) == ({"C1": [1]}, {})


def test_it_rides_on_messages_and_only_for_a_runtime_that_asks(slack):
    card = msg(1, "", attachments=[{"footer": "a"}], files=[{"id": "F1", "name": "n"}])
    fetch(slack.main, C1=[card, 2])
    unasked = slack.run()
    assert unasked.sent == {"C1": [1, 2]}
    assert b"content" not in unasked.raw
    assert b"recency" not in unasked.raw
    [record] = slack.run(STREAMS).of("RECORD")
    assert record["key"] == f"C1:{ts(1)}:content"
    jsonschema.validate(record["data"], MANIFEST.streams[-1].schema)
    assert slack.run(STREAMS).quiet
    fetch(slack.main, C1=[1])
    assert record["key"] in slack.run(STREAMS).deleted


@pytest.mark.parametrize("mode", ["hidden_by_limit", "tombstone"])
@pytest.mark.parametrize("collected_before", [True, False])
def test_a_placeholder_never_replaces_a_real_file(slack, mode, collected_before):
    streams = [*STREAMS, "files"]
    real, only_hidden = {"id": "F1", "mode": "hosted", "name": "a.pdf"}, {"id": "F2", "mode": mode}
    stored = {}
    for n, file in enumerate([real, *[{"id": "F1", "mode": mode}] * 4]):
        with Archive(slack.main) as archive:
            archive.files("C1", [file, only_hidden])
            archive.channel("C1", [msg(1, f"edit {n}", files=[file])])
        if collected_before or n == 4:
            stored |= {r["key"]: r["data"] for r in slack.run(streams).of("RECORD")}
    assert (stored["F1"]["name"], stored["F2"]["mode"]) == ("a.pdf", mode)
    assert stored[f"C1:{ts(1)}:content"]["files"][0]["name"] == "a.pdf"
    assert stored[f"C1:{ts(1)}"]["text"] == "edit 4"


def test_no_record_has_a_token_in_a_url_and_the_archive_keeps_its_own(slack):
    url = "https://files.example.com/a?t=xoxe-1-secret"
    with Archive(slack.main) as archive:
        files = [{"id": mode, "mode": mode, "url_private": url} for mode in ("hosted", "quip")]
        archive.files("C1", files)
        archive.channel("C1", [msg(1, f"<{url}|a>", attachments=[{"thumb_url": url, "text": url}])])
    result = slack.run([*STREAMS, "files", "canvases"])
    assert len({record["stream"] for record in result.of("RECORD")}) == 5
    assert b"xoxe" not in result.raw
    assert result.data("files")["hosted"]["url_private"] == "https://files.example.com/a"
    assert b"xoxe" in (slack.main / "slackdump.sqlite").read_bytes()
