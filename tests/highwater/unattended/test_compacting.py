"""Keeping the archive small, with the real slackdump and again with the stand-in."""

import sqlite3
from contextlib import closing

import pytest

from fixtures.archive import execute, fetch, msg, thread
from highwater import Error, Highwater
from highwater.unattended import watch
from tests.highwater.unattended.test_watch import Script, Watching

DAY = 86_400
both = pytest.mark.parametrize("world", ["real", "stand-in"], indirect=True)


@pytest.fixture
def api(cli, world, slack, monkeypatch):
    for name, value in slack.environment.items():
        monkeypatch.setenv(name, value)
    return Highwater(cli.store)


def copies(slack):
    with closing(sqlite3.connect(slack.main / "slackdump.sqlite")) as db:
        return db.execute("SELECT count(*) FROM MESSAGE").fetchone()[0]


@both
def test_frequent_runs_look_back_briefly_and_fully_once_a_day(api, world, slack, monkeypatch):
    def added():
        before = copies(slack)
        assert api.collect().outcome == "clean"
        return copies(slack) - before, bool(api.coverage().warnings)

    monkeypatch.setenv("SLACK_SHORT_LOOKBACK_HOURS", "2")
    world.set("C1", [n * DAY for n in range(4)])
    api.collect(live=True)
    assert added() == (1, True)
    execute(slack.main, f"UPDATE CHUNK SET UNIX_TS = UNIX_TS - {DAY * 10**9} WHERE SESSION_ID = 1")
    assert [added(), added()] == [(4, False), (1, True)]


@both
def test_it_shrinks_the_archive_and_forgets_no_hole(cli, api, world, slack):
    world.set("C1", [msg(n, "x" * 30_000) for n in range(4)])
    world.set("C2", thread(1, 2, 3)[:2])
    for _ in range(3):
        api.collect(live=True)
    gaps, before = api.gaps(), copies(slack)
    result = cli.json("compact")
    assert result["bytes_after"] < result["bytes_before"] * 0.7
    assert (result["audited"], result["gaps"], copies(slack) < before / 2) == (6, 1, True)
    assert (api.gaps(), api.runs()[0].records) == (gaps, 0)
    world.set("C2", thread(1, 2, 3))
    assert api.collect().outcome == "clean"


def test_it_refuses_what_no_run_has_seen_and_what_is_not_ours(api, world, slack):
    api.collect(live=True)
    api.backfill("C1")
    with pytest.raises(Error, match="straight after a whole run"):
        api.compact()
    api.collect()
    fetch(slack.main, C1=[])
    with pytest.raises(Error, match="straight after a whole run"):
        api.compact()
    api.collect()
    assert [bool(archive.skipped) for archive in api.compact().archives] == [True, False]
    api.collect(slack.main)
    with pytest.raises(Error, match="only archives that it fetched"):
        api.compact()


def test_a_dedupe_that_loses_a_message_changes_nothing(api, world, slack):
    api.collect(live=True)
    erase = "import sqlite3; sqlite3.connect('slackdump.sqlite', isolation_level=None)"
    world.binary.write_text(f"#!/bin/sh\npython3 -c \"{erase}.execute('DELETE FROM MESSAGE')\"\n")
    with pytest.raises(Error, match="left as it was"):
        api.compact()
    assert (copies(slack), list(slack.main.glob(".*"))) == (2, [])


def test_watch_compacts_when_the_archive_has_doubled(api, monkeypatch, tmp_path):
    monkeypatch.setattr(watch, "SMALLEST_COMPACTED", 1)
    api.set_up()
    (watching := Watching(api, tmp_path))(Script(1), compact=True)
    assert [run.trigger for run in api.runs()] == ["watch", "compact", "watch"]
    assert "Compacted from" in watching.notices[0]


def test_a_failure_is_told_and_the_watching_goes_on(api, slack, monkeypatch, tmp_path):
    monkeypatch.setattr(watch, "SMALLEST_COMPACTED", 1)
    api.collect(live=True)
    (slack.main / ".compacting").touch()
    (watching := Watching(api, tmp_path))(Script(1), compact=True)
    assert (watching.events, len(watching.runs)) == (["compacting_failed"], 2)
    assert "allow writing" in watching.told[0]["failure"]["message"]
    assert "allow writing" in api.status().connections[0].warnings[-1]
    (slack.main / ".compacting").unlink()
    api.compact()
    assert not any("compacting" in text for text in api.status().connections[0].warnings)


def test_channels_that_an_allowlist_leaves_out_are_no_loss(api, world, slack, monkeypatch):
    world.set("C2", [3])
    slack.run()
    monkeypatch.setenv("SLACK_CHANNEL_ALLOWLIST", "C1")
    api.collect(live=True)
    audit = api.audit()
    assert (audit.sound, audit.absent, audit.left_out) == (True, 0, 1)
    with pytest.raises(Error, match="SLACK_CHANNEL_ALLOWLIST leaves out"):
        api.compact()
    monkeypatch.delenv("SLACK_CHANNEL_ALLOWLIST")
    assert api.audit().absent == 1
    api.collect()
    assert api.compact().audited == 3


def test_variables_do_not_move_the_connection(api, monkeypatch):
    api.collect(live=True)
    monkeypatch.setenv("SLACK_WORKSPACE", "other")
    api.compact()
    assert api.settings().workspace == "acme"
