"""What a person reads is found, or the answer is not `complete`."""

import pytest

from fixtures.archive import Archive, cleanup, fetch, msg
from highwater import Highwater

EMAIL = {"id": "F1", "from": [{"name": "Zelda"}], "attachments": [{"filename": "bill.pdf"}]}
MENU = {"option_groups": [{"text": "Group", "options": [{"text": "Choice"}]}]}


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (msg(1, "", files=[{"id": "F1", "preview": "echo `date` > log"}]), "`date` > log"),
        (msg(1, "", files=[EMAIL]), ["zelda", "bill.pdf"]),
        (msg(1, "", attachments=[{"actions": [MENU]}]), ["group", "choice"]),
        (msg(1, "", room={"name": "Standup"}), "standup"),
        (msg(1, "due <!date^1700000000^{date_long}|soon>"), ["due tuesday, november 14", "soon"]),
        (msg(1, "", blocks=[{"type": "markdown", "text": "a __b__ ***c***"}]), "a b c"),
        (msg(1, "&gt; one\n&gt; two"), "one two"),
    ],
)
def test_found(api, slack, message, words):
    fetch(slack.main, C1=[message])
    api.collect(slack.main)
    assert len(api.messages(grep=words).data) == 1


def causes(answer):
    return answer.coverage.verdict, [gap.cause for gap in answer.coverage.gaps]


def test_a_mention_cannot_be_searched_until_its_person_is_collected(api, slack):
    fetch(slack.main, C1=[msg(1, "ask <@U0002>")])
    api.collect(slack.main, resources={"users": ["U0001"]})
    assert causes(api.messages(grep="@deploybot")) == ("incomplete", ["not_collected"])
    api.collect()
    answer = api.messages(grep="@deploybot")
    assert (len(answer.data), causes(answer)) == (1, ("complete", []))


def test_an_emoji_is_stored_by_name(api, slack):
    fetch(slack.main, C1=[msg(1, ":tada:")])
    api.collect(slack.main)
    assert causes(api.messages(grep="🎉")) == ("unverified", ["emoji_searched"])


def test_an_interrupted_listing_is_remembered_when_its_session_is_erased(api, slack):
    with Archive(slack.main, "archive", finished=False) as archive:
        archive.channel("C1", [1])
    api.collect(slack.main)
    fetch(slack.main, "resume|folder", C1=[1, 2])
    cleanup(slack.main)
    assert (api.collect().outcome, causes(api.messages())[1]) == ("partial", ["partly_listed"])
    fetch(slack.main, "archive", C1=[1, 2])
    assert api.collect().outcome == "clean"


def items(*texts):
    sections = [
        {"type": "rich_text_section", "elements": [{"type": "text", "text": t}]} for t in texts
    ]
    return [
        {
            "type": "rich_text",
            "elements": [{"type": "rich_text_list", "style": "ordered", "elements": sections}],
        }
    ]


@pytest.mark.parametrize(
    ("message", "phrase"),
    [
        (msg(1, "ping<@U0002>tomorrow"), "deploybot tomorrow"),
        (msg(1, "see<https://x.test|runbook>now"), "see runbook now"),
        (msg(1, "run `kubectl`then wait"), "kubectl then"),
        (msg(1, "", blocks=items("red fox", "blue jay")), "fox blue"),
        (msg(1, "1. red fox", blocks=items("red fox")), "1. red"),
        (
            msg(1, "", attachments=[{"fields": [{"title": "Status", "value": "down"}]}]),
            "status down",
        ),
        (
            msg(1, "", attachments=[{"channel_name": "alerts", "footer": "sent by pager"}]),
            "by pager",
        ),
        (
            msg(1, "", blocks=[{"action_id": "a", "initial_option": {"text": "Red team"}}]),
            "red team",
        ),
    ],
)
def test_what_reads_as_words_in_a_row_is_found_both_ways(api, slack, message, phrase):
    fetch(slack.main, C1=[message])
    api.collect(slack.main)
    assert (api.search(f'"{phrase}"').total, len(api.messages(grep=phrase).data)) == (1, 1)
