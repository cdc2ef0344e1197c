"""What an owner notices who swaps the reference connector for this one."""

import json
import os
import shutil
import subprocess

import pytest

from connector.errors import ConnectorError
from connector.settings import Settings
from fixtures.archive import Archive, fetch, msg, ts
from tests.support import CONNECTOR, ENTITIES, FAMILY, INCOMPLETE, MANIFEST, Transcript, start

THEIR_CURSOR = {"last_ts": ts(3), "channel_last_ts": {"C1": ts(3)}, "observed_channel_ids": ["C1"]}


def notes(result):
    return [m["message"] for m in result.of("PROGRESS") if m["message"].startswith("Note: ")]


@pytest.mark.parametrize("limits", [{"resources": ["C1"]}, {}], ids=["scoped", "unscoped"])
def test_what_the_main_archive_never_had_is_sent(slack, limits):
    fetch(slack.main, C1=[1, 3])
    fetch(slack.scoped("C1"), C1=[1, 2, 3])
    slack.state["messages"] = THEIR_CURSOR
    assert slack.run(**limits).sent == {"C1": [2]}
    again = slack.run(**limits)
    [note] = notes(again)
    assert again.quiet
    assert all(words in note for words in ("on trust", "C1", "full refresh"))
    assert notes(slack.run(mode="full_refresh", **limits)) == []


@pytest.mark.parametrize("main", [{"C2": [1]}, {"C1": [4]}])
def test_trust_that_no_archive_backs_is_not_counted_as_covered(slack, main):
    fetch(slack.main, **main)
    fetch(slack.scoped("C1"), C1=[1, 2, 3, 4])
    slack.state["messages"] = THEIR_CURSOR
    result = slack.run(resources=["C1"])
    assert (result.sent, len(notes(result))) == ({"C1": [4]}, 1)
    assert "covered" not in result.of("DETAIL_COVERAGE")[0]


def test_the_command_shows_a_runs_notes(cli, slack, monkeypatch):
    fetch(slack.main, C1=[1])
    monkeypatch.setenv("SLACK_RECLAIM_UPLOADS", "1")
    assert "SLACK_RECLAIM_UPLOADS is not honoured" in cli("collect", "--archive", slack.main)


@pytest.mark.parametrize(
    ("database", "there", "read"),
    [
        ("volume/pdpp.db", ["volume/connector-artifacts"], 0),
        ("volume/pdpp.db", ["home/.pdpp/connector-artifacts", "volume/connector-artifacts"], 1),
        (":memory:", ["home/.pdpp/connector-artifacts"], 0),
        ("", ["home/.pdpp/connector-artifacts"], 0),
        ("volume/pdpp.db", ["volume/connector-artifacts", "home/data/highwater"], 1),
    ],
)
def test_its_folders_are_found_and_ours_stay(slack, tmp_path, database, there, read):
    del slack.environment["PDPP_CONNECTOR_ARTIFACT_ROOT"]
    slack.environment["PDPP_DB_PATH"] = str(tmp_path / database) if "/" in database else database
    for number, root in enumerate(there):
        fetch(tmp_path / root / "slack/acme/archive", C1=[number])
    assert slack.run().sent == {"C1": [read]}


def test_an_archive_under_the_home_folder_is_pointed_out(slack, tmp_path):
    fetch(slack.main, C1=[1])
    told = str(slack.run().of("PROGRESS"))
    assert ("Read 1 of 1" in told, "lost with the container" in told) == (True, False)
    del slack.environment["PDPP_CONNECTOR_ARTIFACT_ROOT"]
    assert f"{slack.main}. In a container" in str(slack.run().of("PROGRESS"))


def test_a_new_archive_is_made_on_the_servers_volume(slack, world, tmp_path):
    del slack.environment["PDPP_CONNECTOR_ARTIFACT_ROOT"]
    slack.environment["PDPP_DB_PATH"] = str(tmp_path / "volume/pdpp.db")
    slack.run()
    assert slack.cursor["archive_dir"] == str(
        tmp_path / "volume/connector-artifacts/slack/acme/archive"
    )


def test_the_allowlist_limits_every_stream_until_it_is_lifted(slack):
    with Archive(slack.main) as archive:
        for channel in ("C1", "C2"):
            archive.channel(channel, [msg(1)], name=f"name-of-{channel}")
            archive.members(channel, ["U0001"])
            archive.files(channel, [{"id": f"F-of-{channel}", "mode": "hosted", "name": "a"}])
    slack.environment["SLACK_CHANNEL_ALLOWLIST"] = "C1"
    first = slack.run([*FAMILY, *ENTITIES])
    sent = json.dumps(first.of("RECORD"))
    assert ("F-of-C1" in sent, "C2" in sent, first.gaps) == (True, False, {})
    del slack.environment["SLACK_CHANNEL_ALLOWLIST"]
    second = slack.run([*FAMILY, *ENTITIES])
    assert second.sent == {"C2": [1]}
    assert ("C2" in second.data("channels"), "F-of-C2" in second.data("files")) == (True, True)


def test_a_channel_outside_the_allowlist_is_never_complete(cli, slack, monkeypatch):
    fetch(slack.main, C1=[1], C2=[1])
    cli("collect", "--archive", slack.main)
    fetch(slack.main, C1=[2], C2=[2], C3=[2])
    monkeypatch.setenv("SLACK_CHANNEL_ALLOWLIST", "C1")
    cli("collect")
    for channel, count in (("C2", 1), ("C3", 0)):
        assert len(cli.json("messages", "--channel", channel, status=3)["data"]) == count
    [channel] = cli.json("messages", "--channel", "C3", status=3)["coverage"]["channels"]
    [gap] = channel["gaps"]
    assert (gap["cause"], "backfill" in gap["fix"]) == ("not_allowed", False)
    monkeypatch.setenv("SLACK_CHANNEL_ALLOWLIST", "C1,C9")
    assert "C9" in cli("collect", status=3)


@pytest.mark.parametrize("has_cursor", [False, True])
def test_its_allowlisted_archive_is_read_and_resumed(slack, world, has_cursor):
    theirs = slack.scoped("C1")
    fetch(theirs, "archive|C1", C1=[1])
    if has_cursor:
        slack.state["messages"] = {"archive_dir": str(theirs)}
    slack.environment["SLACK_CHANNEL_ALLOWLIST"] = "C1"
    result = slack.run()
    assert (result.sent, result.gaps, slack.main.exists()) == ({"C1": [1, 2]}, {}, False)
    assert [(argv[0], str(theirs) in argv) for argv in world.fetches] == [("resume", True)]
    slack.environment["PDPP_SLACK_SKIP_SLACKDUMP"] = "1"
    assert slack.run().quiet


def closed_gaps(slack, folder):
    pending = {"gap_id": "g1", "stream": "messages", "status": "pending", "lease_id": "l1"}
    sent = json.loads(start(state=slack.state or None))
    sent["detail_gaps"] = [pending | {"record_key": str(folder)}, pending | {"record_key": "x"}]
    line = json.dumps(sent).encode()
    return Transcript(*slack.exchange(line), line).of("DETAIL_GAP_RECOVERED")


def test_its_pending_gap_is_closed_once_the_archive_is_resumed(slack, world):
    world.set("C2", [1], is_member=False)
    slack.run()
    slack.run(resources=["C2"])
    world.set("C2", [1], is_member=False, lost=True)
    assert closed_gaps(slack, slack.scoped("C2")) == []
    world.set("C2", [1], is_member=False)
    [closed] = closed_gaps(slack, slack.scoped("C2"))
    assert closed == {
        "type": "DETAIL_GAP_RECOVERED",
        "reference_only": True,
        "gap_id": "g1",
        "stream": "messages",
        "record_key": str(slack.scoped("C2")),
        "lease_id": "l1",
    }


def test_a_pending_gap_without_an_archive_closes_when_no_channel_is_missing(slack):
    fetch(slack.main, C1=[1])
    slack.state["messages"] = {"observed_channel_ids": ["C1", "C2"]}
    assert closed_gaps(slack, slack.scoped("C2")) == []
    fetch(slack.main, C1=[], C2=[1])
    assert len(closed_gaps(slack, slack.scoped("C2"))) == 1


@pytest.mark.parametrize("text", ["7", "7d", "7 days", "+7", "7.0", " 7D "])
def test_a_number_with_its_own_unit(text):
    assert Settings({"SLACK_LOOKBACK_DAYS": text}).lookback_days == 7


@pytest.mark.parametrize("text", ["2w", "7h", "7.5", "-7", "seven", "1e99"])
def test_a_number_that_the_reference_would_misread_is_refused(text):
    with pytest.raises(ConnectorError, match="SLACK_LOOKBACK_DAYS"):
        _ = Settings({"SLACK_LOOKBACK_DAYS": text}).lookback_days


def test_n_is_false_and_y_is_refused_because_the_reference_takes_it_for_false():
    assert Settings({"SLACK_MEMBER_ONLY": "N"}).member_only is False
    with pytest.raises(ConnectorError, match="true or false"):
        _ = Settings({"SLACK_MEMBER_ONLY": "y"}).member_only


def test_the_progress_interval(slack, world):
    slack.environment["SLACKDUMP_PROGRESS_INTERVAL_MS"] = "1e2"
    world.fail(archive="work slowly")
    told = [m["message"] for m in slack.run().of("PROGRESS")]
    assert sum(text.startswith("Running slackdump archive:") for text in told) > 3


def test_the_manifest_names_only_fields_and_streams_that_exist():
    streams = {stream.name: stream.schema["properties"] for stream in MANIFEST.streams}
    for stream in MANIFEST.streams:
        query, fields = stream.query, streams[stream.name].keys()
        lists = [*query.get("search", {}).values(), *query["aggregations"].values()]
        named = {name for names in lists if names is not True for name in names}
        assert named | query.get("range_filters", {}).keys() <= fields
        assert stream.display.keys() == {"label", "detail"}
        for link in stream.relationships:
            holder = stream.name if link["cardinality"] == "has_one" else link["stream"]
            assert (link["stream"] in streams, link["foreign_key"] in streams[holder]) == (
                True,
            ) * 2
    assert [stream["name"] for stream in MANIFEST.profiles[0]["streams"]] == list(streams)
    asked = MANIFEST.setup["credential_capture"]["fields"]
    assert [field["env"][0] for field in asked] == Settings({}).missing_credentials()


def test_a_second_start_is_fatal(slack):
    fetch(slack.main, C1=[1])
    result = Transcript(*slack.exchange(start() * 2))
    assert (result.status, result.error["code"], result.of("RECORD")) == (1, "second_start", [])


def test_a_second_start_in_mid_run_is_fatal(slack):
    fetch(slack.main, C1=range(6000))
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(CONNECTOR, env=os.environ | slack.environment, **pipes) as process:
        for _ in range(2):
            process.stdin.write(start())
            process.stdin.flush()
            assert any(b'"RECORD"' in line for line in process.stdout)
        assert json.loads(process.stdout.readlines()[-1])["error"]["code"] == "second_start"


@pytest.mark.parametrize("offered", [{}, {"filesystem": {}}, {"network": {}, "other": {}}])
def test_an_absent_binding_is_fatal_even_if_the_run_would_not_use_it(slack, offered):
    fetch(slack.main, C1=[1])
    sent = json.dumps(json.loads(start()) | {"bindings": offered}).encode()
    assert Transcript(*slack.exchange(sent)).error["code"] == "binding_missing"


def test_a_mistyped_allowlist_entry_is_a_gap_without_slackdump_too(slack):
    fetch(slack.main, C1=[1])
    slack.environment["SLACK_CHANNEL_ALLOWLIST"] = "C1,C9"
    assert slack.run().gaps == {INCOMPLETE: ["C9"]}
    shutil.rmtree(slack.main)
    assert slack.run(ok=False).error["code"] == "archive_not_found"


@pytest.mark.parametrize("allowlist", ["C1,C2", ""])
def test_its_allowlisted_archive_is_kept_when_the_allowlist_changes(
    slack, world, tmp_path, allowlist
):
    del slack.environment["PDPP_CONNECTOR_ARTIFACT_ROOT"]
    slack.home = tmp_path / "home/.pdpp/connector-artifacts/slack/acme"
    fetch(slack.scoped("C1"), "archive|C1", C1=[0])
    world.set("C2", [3])
    slack.environment["SLACK_CHANNEL_ALLOWLIST"] = allowlist
    assert slack.run().sent == {"C1": [0, 1, 2], "C2": [3]}
    assert slack.cursor["archive_dir"] == str(slack.home / "archive")


def test_with_an_allowlist_a_channel_without_a_cursor_is_sent_whole(slack):
    fetch(slack.main, C1=[3], C2=[1], C3=[1])
    slack.state["messages"], slack.environment["SLACK_CHANNEL_ALLOWLIST"] = THEIR_CURSOR, "C1,C2"
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C2": [1]}, {})
    assert "SLACK_CHANNEL_ALLOWLIST leaves out 1 " in notes(result)[0]


def test_no_star_of_another_channel_is_sent(slack, api):
    fetch(slack.main, C1=[1])
    items = [{"type": "message", "channel": c, "message": {"ts": ts(1)}} for c in ("C1", "C2")]
    api.answers["stars.list"] = lambda _: {"ok": True, "items": items}
    slack.environment |= {"SLACK_TOKEN": "xoxp-1", "SLACK_CHANNEL_ALLOWLIST": "C1"}
    assert [star["channel_id"] for star in slack.run(["stars"]).data("stars").values()] == ["C1"]


def test_a_pending_gap_stays_while_its_archive_is_unfinished_or_lacks_a_channel(slack):
    fetch(slack.main, C1=[1])
    slack.state["messages"] = {"observed_channel_ids": ["C1", "C2", "C3"]}
    fetch(slack.scoped("C2", "C3"), C2=[1])
    fetch(slack.scoped("C2"), C2=[1])
    with Archive(slack.scoped("C2"), finished=False):
        pass
    assert closed_gaps(slack, slack.scoped("C2", "C3")) == []
    assert closed_gaps(slack, slack.scoped("C2")) == []
