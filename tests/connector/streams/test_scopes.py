"""Narrowed runs, and runs scoped to their own archive."""

import shutil

import pytest

from fixtures.archive import T0, Archive, fetch, msg, ts
from tests.support import FAMILY, INCOMPLETE, MISSING, STALE

EDGE = "2023-11-14T22:13:23Z"  # message 3
REACTED = msg(1, reactions=[{"name": "tada", "count": 1, "users": ["U1"]}], attachments=[{}])


def stored(*results):
    return {r["key"]: r["data"] for result in results for r in result.of("RECORD")}


@pytest.mark.parametrize(
    ("narrow", "expected"),
    [
        ({"time_range": {"since": EDGE}}, {"C1": [3, 5], "C2": [4]}),
        ({"time_range": {"until": EDGE}}, {"C1": [1], "C2": [2]}),
        ({"time_range": {"since": "2023-11-14T22:13:23.00005Z"}}, {"C1": [5], "C2": [4]}),
        ({"fields": ["text"]}, {"C1": [1, 3, 5], "C2": [2, 4]}),
        ({"streams": ["messages"]}, {"C1": [1, 3, 5], "C2": [2, 4]}),
        ({"resources": ["C1"]}, {"C1": [3]}),
    ],
)
def test_a_narrow_run_repeats_quietly_and_a_wider_one_delivers_the_rest(slack, narrow, expected):
    fetch(slack.main, C1=[REACTED, 3, 5], C2=[2, 4])
    fetch(slack.scoped("C1"), "archive|C1", C1=[3])
    everything = stored(slack.run(commit=False))
    first = slack.run(**narrow)
    assert first.sent == expected
    assert slack.run(**narrow).quiet
    wider = slack.run()
    assert stored(first, wider) == everything
    assert "fields" in narrow or stored(first).keys().isdisjoint(stored(wider))
    assert slack.run().quiet
    assert slack.run(**narrow).quiet


def test_reactions_alone_move_no_cursor(slack):
    fetch(slack.main, C1=[REACTED])
    result = slack.run(["reactions"])
    assert (list(stored(result)), slack.state) == ([f"C1:{ts(1)}:tada:U1"], {})
    assert slack.run().sent == {"C1": [1]}
    assert slack.run(["reactions"]).quiet


def test_a_narrow_run_leaves_the_public_cursor_alone(slack):
    fetch(slack.main, C1=[1, 5])
    slack.run(time_range={"since": EDGE})
    assert (slack.cursor["last_ts"], slack.cursor["channel_last_ts"]) == (None, {})


def test_records_cut_down_by_a_full_refresh_are_made_whole_again(slack):
    fetch(slack.main, C1=[1])
    slack.run()
    assert slack.run(fields=["text"], mode="full_refresh").data()[f"C1:{ts(1)}"].keys() == {
        *("id", "channel_id", "ts", "sent_at", "text")
    }
    assert "user_id" in slack.run().data()[f"C1:{ts(1)}"]


def test_history_that_a_narrow_run_saw_but_did_not_send_is_not_remembered_as_whole(slack):
    fetch(slack.main, C1=[1, 5])
    slack.run(time_range={"since": EDGE})
    shutil.rmtree(slack.main)
    with Archive(slack.main, finished=False) as archive:
        archive.channel("C1", [5], final=False)
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}


def test_entities_can_be_narrowed_by_key_and_field(slack):
    fetch(slack.main, C1=[1])
    narrow = [{"name": "users", "resources": ["U0002"], "fields": ["name"]}]
    assert slack.run(narrow).data("users") == {"U0002": {"id": "U0002", "name": "deploybot"}}
    assert slack.run(narrow).quiet
    assert list(slack.run(["users"]).data("users")) == ["U0001", "U0002"]


def test_channel_stats_outside_the_time_range(slack):
    fetch(slack.main, C1=[1])
    assert slack.run([{"name": "channel_stats", "time_range": {"until": EDGE}}]).quiet


@pytest.mark.parametrize(
    "stream",
    [
        {"name": "users", "time_range": {"since": EDGE}},
        {"name": "messages", "resources": [f"C1:{ts(1)}"]},
    ],
)
def test_a_limit_that_cannot_be_honoured_is_skipped(slack, stream):
    fetch(slack.main, C1=[1])
    result = slack.run([stream, "channels"])
    assert list(result.gaps) == ["scope_not_supported"]
    assert list(stored(result)) == ["C1"]


@pytest.mark.parametrize(("cursors", "expected"), [({"C2": ts(1)}, [2, 3]), ({}, [1, 2, 3])])
def test_a_scoped_run_uses_the_channels_cursor_and_never_last_ts(slack, cursors, expected):
    fetch(slack.main, C1=[50], C2=[7])
    fetch(slack.scoped("C2"), "archive|C2", C2=[1, 2, 3], C3=[4])
    before = {
        "last_ts": ts(50),
        "archive_dir": "kept",
        "channel_last_ts": {"C1": ts(50), **cursors},
    }
    slack.state["messages"] = before
    result = slack.run(resources=["C2"])
    assert (result.sent, result.gaps) == ({"C2": expected}, {})
    assert (slack.cursor["last_ts"], slack.cursor["archive_dir"]) == (ts(50), "kept")
    assert slack.cursor["channel_last_ts"] == {"C1": ts(50), "C2": ts(3)}
    assert slack.run().sent == {"C2": [7]}


@pytest.mark.parametrize("damage", ["absent", "garbage", "truncated"])
def test_a_scoped_run_needs_no_main_archive(slack, damage):
    fetch(slack.scoped("C1"), "archive|C1", C1=[REACTED])
    if damage != "absent":
        fetch(slack.main, C1=range(500))
        file = slack.main / "slackdump.sqlite"
        file.write_bytes(b"garbage" * 999 if damage == "garbage" else file.read_bytes()[:50_000])
    result = slack.run(resources=["C1"])
    assert [record["stream"] for record in result.of("RECORD")] == list(FAMILY)


def test_a_scoped_archive_brings_older_history_but_no_older_copy(slack):
    with Archive(slack.scoped("C1"), "archive|C1", at=T0 + 100) as archive:
        archive.channel("C1", [1, msg(5, "old")])
    fetch(slack.main, C1=[msg(5, "new")], C2=[6])
    shutil.move(slack.home / "archive-scoped", slack.home / "later")
    slack.run()
    other = slack.cursor["highwater"]["channels"]["C2"]
    shutil.move(slack.home / "later", slack.home / "archive-scoped")
    assert slack.run(resources=["C1"]).sent == {"C1": [1]}
    assert slack.cursor["highwater"]["channels"]["C2"] == other
    assert slack.run().quiet


def test_an_older_copy_sent_while_the_main_archive_was_away_is_replaced(slack):
    fetch(slack.main, C1=[msg(5, "new"), 6])
    slack.run()
    with Archive(slack.scoped("C1"), "archive|C1", at=T0 + 100) as archive:
        archive.channel("C1", [msg(5, "old")])
    shutil.move(slack.main, slack.home / "away")
    slack.run(resources=["C1"])
    shutil.move(slack.home / "away", slack.main)
    assert slack.run().data()[f"C1:{ts(5)}"]["text"] == "new"


def test_a_backfill_closes_its_gap_and_the_others_stay_named(slack):
    fetch(slack.main, C1=[1], C2=[2], C3=[3])
    slack.run()
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[1])
    slack.run()
    fetch(slack.scoped("C2"), "archive|C2", C2=[2, 4])
    result = slack.run(resources=["C2"])
    assert (result.sent, result.gaps) == ({"C2": [4]}, {MISSING: ["C3"]})
    fetch(slack.main, C1=[1])
    assert slack.run().gaps == {MISSING: ["C3"]}


def test_a_backfill_refreshes_a_stale_channel(slack):
    fetch(slack.main, C1=[1], C2=[2])
    fetch(slack.main, C1=[1])
    assert slack.run().gaps == {STALE: ["C2"]}
    fetch(slack.scoped("C2"), "archive|C2", C2=[2])
    assert slack.run(resources=["C2"]).quiet
    assert slack.run().quiet


def test_a_requested_channel_that_the_scoped_archive_lacks(slack):
    fetch(slack.main, C1=[1], C2=[2])
    fetch(slack.scoped("C1", "C2"), "archive|C1|C2", C1=[1])
    result = slack.run(resources=["C2", "C1", "C2"])
    assert (result.sent, result.gaps) == ({"C1": [1]}, {MISSING: ["C2"]})
    assert slack.run().gaps == {}


def test_an_absent_scoped_archive_fails_the_run(slack):
    fetch(slack.main, C1=[1])
    assert slack.run(resources=["C1"], ok=False).error["code"] == "archive_not_found"


def test_a_named_archive_without_a_scoped_one_is_filtered(slack):
    fetch(slack.main, C1=[1], C2=[2])
    slack.environment = {"SLACK_ARCHIVE": str(slack.main)}
    assert slack.run(resources=["C2"]).sent == {"C2": [2]}
    assert slack.run().sent == {"C1": [1]}


def test_a_scoped_run_survives_damage_deep_in_the_main_archive(slack):
    fetch(slack.main, C1=range(2, 900))
    file = slack.main / "slackdump.sqlite"
    pages = bytearray(file.read_bytes())
    start = pages.index(b'"message 500"') // 4096 * 4096
    pages[start : start + 4096] = bytes(4096)
    file.write_bytes(pages)
    fetch(slack.scoped("C1"), "archive|C1", C1=[1])
    assert slack.run(["users", "messages"], resources=["C1"]).sent == {"C1": [1]}
    assert slack.run(ok=False).error["code"] == "archive_unreadable"


def test_a_backfill_that_wrote_nothing_does_not_block_later_runs(slack):
    fetch(slack.main, C1=[1])
    slack.scoped("C2").mkdir(parents=True)
    (slack.scoped("C2") / "slackdump.sqlite").touch()
    assert slack.run().sent == {"C1": [1]}
