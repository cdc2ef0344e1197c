"""The four Web API streams, against a server on loopback."""

import pytest

from connector.errors import ConnectorError
from connector.settings import Settings
from fixtures.archive import Archive
from fixtures.slack_api import Refusal
from tests.stand_ins import COOKIE, TOKEN

STREAMS = ["stars", "user_groups", "reminders", "dm_read_states"]
AT, ISO = 1_700_000_000, "2023-11-14T22:13:20.000Z"


def in_turn(*answers):
    rest = iter(answers)

    def answer(_):
        if isinstance(given := next(rest), Refusal):
            raise given
        return given

    return answer


def listed(key, *ids):
    return {"ok": True, key: [{"id": name} for name in ids]}


@pytest.fixture(autouse=True)
def _signed_in(slack):
    with Archive(slack.main) as archive:
        archive.channel("C1", [1])
        archive.channel("D1", [2], is_im=True)
        archive.channel("G1", [3], is_mpim=True)
    slack.environment |= {"SLACK_TOKEN": TOKEN, "SLACK_COOKIE": COOKIE}


def test_records_paging_and_no_repeats(slack, api):
    message = {
        "type": "message",
        "channel": "C1",
        "message": {"ts": "1.2", "user": "U1"},
        "date_create": AT,
    }
    first = {"items": [message], "response_metadata": {"next_cursor": "next"}}
    second = {"items": [{"type": "file", "file": {"id": "F1"}}]}
    group = {"id": "S1", "users": ["U1"], "prefs": {"channels": ["C1"]}, "date_delete": 0}
    api.answers = {
        "stars.list": lambda p: {"ok": True, **(second if p.get("cursor") == "next" else first)},
        "usergroups.list": lambda _: {"ok": True, "usergroups": [group]},
        "reminders.list": lambda _: {
            "ok": True,
            "reminders": [{"id": "Rm1", "time": AT, "text": "\ud800"}],
        },
        "conversations.info": lambda _: {
            "ok": True,
            "channel": {"last_read": f"{AT}.000100", "unread_count": 2},
        },
    }
    result = slack.run(STREAMS)
    stars = [(k, d["target_id"], d["starred_at"]) for k, d in result.data("stars").items()]
    assert stars == [("message:C1:1.2", "1.2", ISO), ("file:F1", "F1", None)]
    assert {"member_ids": ["U1"], "channel_ids": ["C1"], "deleted": False}.items() <= result.data(
        "user_groups"
    )["S1"].items()
    assert {"scheduled_at": ISO, "text": "\ufffd"}.items() <= result.data("reminders")[
        "Rm1"
    ].items()
    assert {k: d["last_read_at"] for k, d in result.data("dm_read_states").items()} == {
        "D1": ISO,
        "G1": ISO,
    }
    options = {"include_users": "true", "include_disabled": "true"}
    assert ("usergroups.list", options) in api.requests
    assert slack.run(STREAMS).quiet


@pytest.mark.parametrize("cookie", ["xoxd-a/b+c", "xoxd-a%2Fb%2Bc"])
def test_the_cookie_is_encoded_once(slack, api, cookie):
    slack.environment["SLACK_COOKIE"] = cookie
    slack.run(["stars"])
    headers = api.last_headers
    assert (headers["Authorization"], headers["Cookie"]) == (f"Bearer {TOKEN}", "d=xoxd-a%2Fb%2Bc")


def test_a_rate_limit_is_waited_out_more_than_once(slack, api):
    api.answers["reminders.list"] = in_turn(Refusal(429), Refusal(429), listed("reminders", "Rm1"))
    result = slack.run(["reminders"])
    assert list(result.data("reminders")) == ["Rm1"]
    assert result.raw.count(b"Waiting for Slack's rate limit") == 2


@pytest.mark.parametrize(
    ("answer", "error", "action"),
    [
        (Refusal("access_denied"), "access_denied", "upstream_unblock"),
        (Refusal(401), "unauthorized", "refresh_credentials"),
        (Refusal(503), "unreachable", "retry_by_runtime"),
        ({"ok": False, "error": "invalid_auth"}, "invalid_auth", "refresh_credentials"),
        ({"ok": True, "usergroups": [{"id": 7}]}, "unexpected_response", "upstream_unblock"),
        ({"ok": True}, "unexpected_response", "upstream_unblock"),
        (
            {"ok": True, "usergroups": [], "response_metadata": {"next_cursor": "x"}},
            "endless_paging",
            "upstream_unblock",
        ),
        (Refusal(429, retry_after=86_400), "ratelimited", "retry_by_runtime"),
    ],
)
def test_a_failing_stream_costs_only_itself(slack, api, answer, error, action):
    api.answers["usergroups.list"] = in_turn(answer, answer)
    result = slack.run([*STREAMS, "messages"])
    [skip] = result.of("SKIP_RESULT")
    assert (skip["stream"], skip["reason"]) == ("user_groups", "optional_stream_failed")
    assert (skip["diagnostics"]["error"], skip["recovery_hint"]) == (error, action)
    assert (len(result.data()), len(result.data("dm_read_states"))) == (3, 2)


@pytest.mark.parametrize(
    ("stream", "method", "code"),
    [
        ("user_groups", "usergroups.list", "plan_upgrade_required"),
        ("stars", "stars.list", "not_allowed_token_type"),
        ("reminders", "reminders.list", "method_deprecated"),
        ("dm_read_states", "conversations.info", "missing_scope"),
    ],
)
def test_what_the_plan_or_token_lacks_is_no_gap_and_no_empty_list(slack, api, stream, method, code):
    api.answers[method] = lambda _: {"ok": False, "error": code}
    result = slack.run([stream])
    assert result.quiet
    assert "covered" not in result.of("DETAIL_COVERAGE")[0]
    assert code in result.of("PROGRESS")[-1]["message"]


def test_a_reminder_is_deleted_only_when_a_whole_list_lacks_it(slack, api):
    both, one = listed("reminders", "Rm1", "Rm2"), listed("reminders", "Rm1")
    cut_short = one | {"response_metadata": {"next_cursor": "more"}}
    api.answers["reminders.list"] = in_turn(
        *(both, cut_short, Refusal("internal_error"), Refusal("missing_scope"), one, one, both)
    )
    assert [slack.run(["reminders"]).deleted for _ in range(5)] == [[], [], [], ["Rm2"], []]
    assert list(slack.run(["reminders"]).data("reminders")) == ["Rm2"]


def test_a_run_for_some_keys_deletes_no_others(slack, api):
    api.answers["reminders.list"] = in_turn(
        listed("reminders", "Rm1", "Rm2"), listed("reminders"), listed("reminders")
    )
    slack.run(["reminders"])
    assert slack.run([{"name": "reminders", "resources": ["Rm2"]}]).deleted == ["Rm2"]
    assert slack.run(["reminders"]).deleted == ["Rm1"]


def test_every_kind_of_star_has_a_key_of_its_own_and_can_be_removed(slack, api):
    items = [
        *({"type": "group", "group": group} for group in ("G1", "G2")),
        *({"type": "file_comment", "file": {"id": "F1"}, "comment": {"id": c}} for c in "AB"),
    ]
    api.answers["stars.list"] = lambda _: {"ok": True, "items": items}
    keys = ["group:G1", "group:G2", "file_comment:F1:A", "file_comment:F1:B"]
    assert list(slack.run(["stars"]).data("stars")) == keys
    items.pop()
    assert slack.run(["stars"]).deleted == keys[-1:]


def test_a_failing_dm_costs_only_itself(slack, api):
    api.answers["conversations.info"] = lambda p: {"ok": p["channel"] != "D1", "channel": {}}
    result = slack.run(["dm_read_states"])
    [coverage] = result.of("DETAIL_COVERAGE")
    assert (list(result.data("dm_read_states")), coverage["considered"], coverage["covered"]) == (
        ["G1"],
        2,
        1,
    )


def test_an_unreachable_api(slack):
    assert slack.run(["stars"]).of("SKIP_RESULT")[0]["recovery_hint"] == "retry_by_runtime"


def test_offline_they_are_skipped_with_a_reason(slack, api):
    slack.environment["SLACK_ARCHIVE"] = str(slack.main)
    skips = slack.run(STREAMS).of("SKIP_RESULT")
    assert [(skip["stream"], skip["reason"]) for skip in skips] == [
        (s, "web_api_offline") for s in STREAMS
    ]
    assert api.requests == []


def test_the_token_is_never_sent_in_the_clear():
    with pytest.raises(ConnectorError, match="must be https"):
        _ = Settings({"SLACK_API_URL": "http://slack.invalid/api"}).api_url
