"""Status, freshness, acknowledgements and connections."""

import resource
import shutil

import pytest

from fixtures.archive import T0, Archive, fetch, msg, thread
from highwater import Error, Highwater
from highwater.tables import schema
from runner.store import Store


def with_thread(folder, *replies):
    """Only the parent arrives."""
    fetch(folder, C1=thread(1, *replies)[:1])


def test_an_acknowledged_gap_stays_named_and_stops_alarming(highwater, slack):
    with_thread(slack.main, 2)
    assert "replies" in highwater("collect", "--archive", slack.main, "--quiet", status=3)
    [gap] = highwater.json("gaps", status=3)["data"]
    assert gap.keys() >= {"id", "channel_id", "reason", "since", "until", "acknowledged", "fix"}
    assert gap["id"] in highwater("gaps", status=3)
    assert "needs attention" in highwater("status", status=3)
    [accepted] = highwater.json("ack", gap["id"], "--note", "Gone for good")["data"]
    assert accepted == gap | {"acknowledged": True, "note": "Gone for good"}
    assert highwater("collect", "--quiet") == ""
    run = highwater.json("collect")
    assert (run["outcome"], len(run["known_gaps"])) == ("partial", 1)
    assert highwater.json("status")["verdict"] == "incomplete"
    assert highwater.json("search", "zebra", status=3)["coverage"]["verdict"] == "incomplete"
    highwater("ack", gap["id"], "--undo")
    highwater("collect", status=3)
    record = highwater.json("gaps", "--history")["data"]
    assert [(e["action"], e["note"]) for e in record] == [
        ("acknowledged", "Gone for good"),
        ("undone", None),
    ]


@pytest.mark.parametrize("change", ["later", "more", "another", "again"])
def test_a_new_or_wider_gap_alarms_again(cli, slack, change):
    api = Highwater(cli.store)
    with_thread(slack.main, 5)
    api.collect(slack.main)
    api.acknowledge(api.gaps()[0].id)
    assert not api.needs_the_owner(api.collect())
    if change == "again":
        fetch(slack.main, C1=thread(1, 5))
        assert api.collect().outcome == "clean"
        shutil.rmtree(slack.main)
    if change == "another":
        fetch(slack.main, C1=thread(7, 8)[:1])
    else:
        with_thread(slack.main, *{"later": [6], "more": [4, 5], "again": [5]}[change])
    assert api.needs_the_owner(api.collect())
    assert api.status().needs_attention


def test_a_gap_that_is_mended_in_part_stays_acknowledged(cli, slack):
    api = Highwater(cli.store)
    with_thread(slack.main, 4, 5)
    api.collect(slack.main)
    with pytest.raises(Error, match="no open gap 'gap_x'"):
        api.acknowledge([api.gaps()[0].id, "gap_x"])
    assert api.acknowledgements() == []
    api.acknowledge(api.gaps()[0].id)
    fetch(slack.main, C1=thread(1, 4, 5)[:2])
    assert not api.needs_the_owner(api.collect())


def test_a_stream_that_fails_can_be_acknowledged_too(cli, world, slack, monkeypatch):
    for name, value in slack.environment.items():
        monkeypatch.setenv(name, value)
    world.refuse("stars.list", "fatal_error")
    api = Highwater(cli.store)
    run = api.collect(live=True)
    [gap] = api.gaps()
    assert (gap.stream, gap.reason, api.needs_the_owner(run)) == (
        "stars",
        "optional_stream_failed",
        True,
    )
    api.acknowledge(gap.id)
    api.backfill("C1")
    assert not api.needs_the_owner(api.collect())


def test_old_data_is_stale(cli, slack):
    with Archive(slack.main, at=T0 + 99) as archive:
        archive.channel("C1", [1])
    cli("collect", "--archive", slack.main)
    assert cli.json("status")["verdict"] == "complete"
    assert cli.json("status", "--max-age", "2d", status=3)["verdict"] == "stale"
    assert "nothing newer than 14 November 2023" in cli("collect", "--max-age", "2d", status=3)
    assert cli.json("collect", "--archive", slack.main, status=3)["outcome"] == "partial"
    assert "limit: 2 days" in cli("status", status=3)
    api = Highwater(cli.store)
    verdicts = [api.search(q).coverage.verdict for q in ("zebra", "zebra before:2023-11-14")]
    assert verdicts == ["stale", "complete"]
    assert api.collect(max_age="off").outcome == "clean"
    fetch(slack.main, C1=[2])
    assert api.collect(max_age="1h30m").outcome == "clean"
    assert "no length of time" in cli("status", "--max-age", "2", status=2)


def test_a_failed_run_or_an_empty_store_needs_attention(cli, slack):
    assert "No connections yet" in cli("status", status=3)
    fetch(slack.main, C1=[1])
    cli("collect", "--archive", slack.main)
    shutil.rmtree(slack.main)
    assert "No archive found" in cli("collect", "--quiet", status=1)
    assert "failed: No archive found" in cli("status", status=3)


def test_connections_are_listed_named_and_removed(highwater, slack, tmp_path):
    fetch(slack.main, C1=[msg(1, "zebra")])
    for name in ("acme", "club"):
        Highwater(highwater.store, name).collect(slack.main)
    listed = highwater.json("connections")["data"]
    assert [(c["id"], c["messages"], c["sources"][0]["name"]) for c in listed] == [
        (name, 1, str(slack.main)) for name in ("acme", "club")
    ]
    for words in (["collect"], ["search", "zebra"], ["coverage"], ["watch"]):
        assert "has: acme, club" in highwater(*words, "--connection", "acne", status=1)
    assert "Nothing was removed" in highwater("connections", "remove", "acme", status=1)
    assert "Removed acme" in highwater("connections", "remove", "acme", stdin=None, input="y\n")
    assert Highwater(highwater.store, "club").search("zebra").coverage.verdict == "complete"
    highwater("connections", "remove", "club", "--yes")
    with Store(highwater.store) as store:
        tables = ("records", "runs", "run_events", "removed_records", *schema.TABLES)
        assert [table for table in tables if store.db.query(f"SELECT * FROM {table}")] == []
    assert Highwater(highwater.store, "acme").collect(slack.main).records > 0


@pytest.mark.slow
def test_more_archives_than_files_may_be_open(cli, slack):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    fetch(slack.main, C1=[1])
    for n in range(2, 42):
        fetch(slack.scoped(f"C{n}"), f"archive|C{n}", C1=[n], **{f"C{n}": [n]})
    cli("collect", "--archive", slack.main, preexec_fn=limit)
    assert cli.json("search", "message", preexec_fn=limit)["total"] == 81
    assert cli.json("audit", preexec_fn=limit)["absent"] == 0
    assert cli.json("collect", preexec_fn=limit)["records"] == 0


def test_accepting_one_thread_does_not_accept_another_within_its_time(cli, slack):
    api = Highwater(cli.store)
    with_thread(slack.main, 100)
    api.collect(slack.main)
    api.acknowledge(api.gaps()[0].id)
    fetch(slack.main, C1=thread(50, 51)[:1])
    assert api.needs_the_owner(api.collect())
    assert [gap.acknowledged for gap in api.gaps()] == [True, False]


def test_one_fresh_channel_does_not_make_the_workspace_fresh(cli, slack, tmp_path):
    with Archive(slack.main, "archive", at=T0 + 10) as archive:
        archive.channel("C1", [msg(1)])
        archive.channel("C2", [msg(1)])
    cli("collect", "--archive", slack.main, "--max-age", "2d", status=3)
    fetch(tmp_path / "fresh", C2=[1, 2])
    cli("backfill", "C2", "--from", tmp_path / "fresh", status=3)
    fetch(slack.main, "archive|C2", C2=[1, 2])
    cli("collect", status=3)
    assert cli.json("status", status=3)["connections"][0]["is_too_old"]


def test_a_backfill_does_not_hide_a_failed_collect(cli, slack, world, monkeypatch):
    for name, value in slack.environment.items():
        monkeypatch.setenv(name, value)
    api = Highwater(cli.store)
    api.collect(live=True)
    world.fail(resume=4)
    assert api.collect(max_age="2d").failure
    assert api.backfill("C1").outcome == "clean"
    [status] = api.status().connections
    assert (status.needs_attention, status.max_age, len(status.warnings)) == (True, 172_800, 1)


def test_a_damaged_connection_hides_no_other_and_can_be_removed(cli, slack):
    fetch(slack.main, C1=[1])
    for name in ("a", "b"):
        Highwater(cli.store, name).collect(slack.main)
    with Store(cli.store) as store:
        store.db.query(
            "UPDATE connector_state SET state_json = '{' WHERE connector_instance_id = 'b'"
        )
    found = cli.json("status", status=3)["connections"]
    assert [(c["verdict"], bool(c["damage"])) for c in found] == [
        ("complete", False),
        ("unknown", True),
    ]
    cli("connections", "remove", "b", "--yes")
    assert "--connection a" in cli("coverage", status=3)
