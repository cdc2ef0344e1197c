"""The public cursor, and cursors that someone else wrote."""

import shutil

import pytest

from fixtures.archive import Archive, fetch, msg, ts
from tests.support import MISSING, WITHHELD


def test_public_fields(slack):
    fetch(slack.main, C2=[1, 5], C1=[2, 3], C3=[])
    slack.run()
    assert slack.cursor["channel_last_ts"] == {"C1": ts(3), "C2": ts(5)}
    assert slack.cursor["observed_channel_ids"] == ["C1", "C2", "C3"]
    assert slack.cursor["last_ts"] == ts(5)
    assert slack.cursor["archive_dir"] == str(slack.main)
    assert slack.cursor["fetched_at"].endswith("Z")


def test_a_missing_channel_is_named_on_every_run_and_keeps_its_cursor(slack):
    fetch(slack.main, C1=[1])
    slack.state["messages"] = {"last_ts": ts(2), "channel_last_ts": {"C1": ts(1), "C2": ts(2)}}
    for _ in range(3):
        [skip] = slack.run().of("SKIP_RESULT")
        assert (skip["stream"], skip["reason"]) == ("messages", MISSING)
        assert skip["diagnostics"] == {
            "missing_channel_ids": ["C2"],
            "missing_count": 1,
            "truncated": False,
        }
        assert skip["recovery_hint"]["action"] == "manual_action_required"
        assert slack.cursor["channel_last_ts"]["C2"] == ts(2)
        assert slack.cursor["observed_channel_ids"] == ["C1", "C2"]


def test_the_skip_is_bounded_and_the_cursor_holds_the_rest(slack):
    fetch(slack.main, C1=[1])
    lost = [f"C{n:010d}" for n in range(500)]
    slack.state["messages"] = {"observed_channel_ids": lost}
    [skip] = slack.run().of("SKIP_RESULT")
    assert skip["diagnostics"] == {
        "missing_channel_ids": lost[:32],
        "missing_count": 500,
        "truncated": True,
    }
    assert len(skip["message"]) <= 200
    assert all(slack.cursor["highwater"]["channels"][c]["gaps"] == ["missing"] for c in lost)


def test_no_skip_when_every_channel_is_there(slack):
    fetch(slack.main, C1=[1], C2=[])
    slack.state["messages"] = {
        "observed_channel_ids": ["C1", "C2"],
        "channel_last_ts": {"C1": ts(1)},
    }
    assert slack.run().quiet


def test_a_channel_without_an_entry_falls_back_to_last_ts(slack):
    fetch(slack.main, C1=[1, 2, 8], C2=[3, 9])
    slack.state["messages"] = {"last_ts": ts(5)}
    first = slack.run()
    assert (first.sent, first.gaps) == ({"C1": [8], "C2": [9]}, {})
    assert slack.run().quiet


def test_a_returning_channel_delivers_what_is_older_than_another_channels_newest(slack):
    fetch(slack.main, C1=[100], C2=[1, 2, 3])
    slack.state["messages"] = {"last_ts": ts(100), "channel_last_ts": {"C1": ts(100), "C2": ts(1)}}
    assert slack.run().sent == {"C2": [2, 3]}


def test_a_channel_that_returns_after_being_named_clears_its_gap(slack):
    fetch(slack.main, C1=[100], C2=[1])
    slack.run()
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[100])
    assert slack.run().gaps == {MISSING: ["C2"]}
    fetch(slack.main, C1=[100], C2=[1, 2])
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C2": [2]}, {})


def test_timestamps_compare_as_numbers(slack):
    fetch(slack.main, C1=[msg(0, ts="999999999.000100"), msg(1)])
    slack.state["messages"] = {"channel_last_ts": {"C1": "999999999.0001"}}
    assert slack.run().sent == {"C1": [1]}
    assert slack.cursor["last_ts"] == ts(1)


def test_unknown_keys_are_carried_along(slack):
    fetch(slack.main, C1=[1])
    slack.state = {"messages": {"theirs": {"n": 10**30}}, "users": {"fingerprints": {"U1": "x"}}}
    slack.run(["messages", "users"])
    assert slack.cursor["theirs"] == {"n": 10**30}
    assert slack.state["users"]["fingerprints"] == {"U1": "x"}


@pytest.mark.parametrize("streams", [["messages"], ["messages", "reactions"]])
def test_history_that_last_ts_hid_is_a_gap_until_a_full_refresh(slack, streams):
    fetch(slack.main, C1=[5], C2=[1, 9], C3=[7])
    slack.state["messages"] = {"last_ts": ts(5), "observed_channel_ids": ["C1"]}
    first = slack.run(streams)
    assert (first.sent, first.gaps) == ({"C2": [9], "C3": [7]}, {WITHHELD: ["C2"]})
    assert slack.run(streams).gaps == {WITHHELD: ["C2"]}
    refreshed = slack.run(streams, mode="full_refresh")
    assert (refreshed.sent["C2"], refreshed.gaps) == ([1, 9], {})
    assert slack.run(streams).quiet


def test_a_full_refresh_still_names_missing_channels(slack):
    fetch(slack.main, C1=[1])
    slack.state["messages"] = {"last_ts": ts(9), "observed_channel_ids": ["C1", "C2"]}
    result = slack.run(mode="full_refresh")
    assert (result.sent, result.gaps) == ({"C1": [1]}, {MISSING: ["C2"]})


def test_history_taken_on_trust_is_still_followed_by_change(slack):
    fetch(slack.main, C1=[1, 2])
    slack.state["messages"] = {"last_ts": ts(2)}
    slack.run()
    fetch(slack.main, C1=[msg(1, "edited"), 2])
    assert slack.run().sent == {"C1": [1]}


def test_a_lowered_cursor_is_followed_by_timestamp_once(slack):
    fetch(slack.main, C1=[1, 2, 3], C2=[4])
    slack.run()
    slack.cursor["channel_last_ts"]["C1"] = ts(1)
    assert slack.run().sent == {"C1": [2, 3]}
    assert slack.run().quiet


def test_a_removed_cursor_falls_back_to_last_ts(slack):
    fetch(slack.main, C1=[1, 2, 3], C2=[4])
    slack.run()
    del slack.cursor["channel_last_ts"]["C1"]
    slack.cursor["last_ts"] = ts(2)
    assert slack.run().sent == {"C1": [3]}
    assert slack.cursor["channel_last_ts"]["C1"] == ts(3)


def test_the_cursor_does_not_grow_with_messages(slack):
    fetch(slack.main, C1=range(10))
    slack.run()
    small = len(str(slack.cursor))
    fetch(slack.main, C1=range(3000))
    slack.run()
    assert len(str(slack.cursor)) < small + 20


def test_every_periodic_state_is_safe_to_resume_from(slack):
    fetch(slack.main, C1=range(1500), C2=range(1500), C3=range(1500))
    result, delivered, resumed = slack.run(), set(), 0
    assert len(result.of("STATE")) > 2
    for message in result.messages:
        if message["type"] == "RECORD":
            delivered.add(message["key"])
        elif message["type"] == "STATE":
            slack.state["messages"] = message["cursor"]
            resumed += 1
            assert delivered.union(slack.run().data()) == result.data().keys()
    assert resumed


def test_another_workspace_is_refused(slack):
    fetch(slack.main, C1=[1])
    slack.run()
    shutil.rmtree(slack.main)
    with Archive(slack.main, team="T0OTHER") as archive:
        archive.channel("C1", [2])
    result = slack.run(ok=False)
    assert (result.error["code"], result.of("RECORD")) == ("workspace_mismatch", [])


def test_the_cursors_archive_is_used_when_the_usual_place_is_empty(slack, tmp_path):
    fetch(tmp_path / "elsewhere", C1=[1])
    slack.state["messages"] = {"archive_dir": str(tmp_path / "elsewhere")}
    assert slack.run().sent == {"C1": [1]}
