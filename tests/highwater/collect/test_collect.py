"""`collect`, `backfill` and `runs`."""

import os
import pty
import shlex
import shutil
import subprocess
from importlib.metadata import version

import pytest

from fixtures.archive import Archive, fetch, msg, ts
from tests.stand_ins import COOKIE, TOKEN
from tests.support import HIGHWATER, MISSING, Highwater


def lose_c2(highwater, slack):
    fetch(slack.main, C1=[1], C2=[2])
    highwater("collect", "--archive", slack.main)
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[1])


def texts(highwater, *words):
    return [message["text"] for message in highwater.json("messages", *words)["data"]]


def test_a_connection_remembers_its_archive(highwater, slack, tmp_path):
    fetch(slack.main, C1=[1])
    first = highwater.json("collect", "--archive", "slack/acme/archive", cwd=tmp_path)
    assert (first["status"], first["outcome"], first["known_gaps"]) == ("completed", "clean", [])
    assert (
        highwater.json("collect", "--archive", tmp_path / "typo", status=1)["outcome"] == "failed"
    )
    fetch(slack.main, C1=[1, 2])
    assert highwater.json("collect")["outcome"] == "clean"
    assert texts(highwater) == ["message 1", "message 2"]
    assert [run["outcome"] for run in highwater.json("runs")["data"]] == [
        "clean",
        "failed",
        "clean",
    ]
    timeline = highwater.json("runs", first["run_id"])["timeline"]
    assert (timeline[0]["data"]["trigger"], timeline[-1]["event_type"]) == ("cli", "run.completed")


def test_it_needs_no_set_up(slack, tmp_path):
    fetch(slack.main, C1=[1])
    (tmp_path / "connector").mkdir()
    (tmp_path / "connector" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    output = subprocess.check_output([*HIGHWATER, "collect", "--archive", slack.main], cwd=tmp_path)
    assert output.startswith(b"clean: ")
    assert list((tmp_path / "home").rglob("store.sqlite"))


def test_a_run_with_a_gap_names_it_and_prints_a_command_that_mends_it(highwater, slack, tmp_path):
    lose_c2(highwater, slack)
    told = highwater("collect", status=3)
    assert told.startswith("partial: ")
    assert MISSING in told
    fetch(tmp_path / "backup", C1=[7], C2=[2, 3])
    before = {file: file.read_bytes() for file in (tmp_path / "backup").iterdir()}
    mend = told.partition("mend: highwater ")[2].replace("OTHER_ARCHIVE", str(tmp_path / "backup"))
    for _ in range(2):
        subprocess.run([*HIGHWATER, *shlex.split(mend)], check=True, capture_output=True)
    assert texts(highwater) == ["message 1", "message 2", "message 3"]
    assert highwater.json("collect")["outcome"] == "clean"
    assert {file: file.read_bytes() for file in (tmp_path / "backup").iterdir()} == before
    assert list(slack.scoped("C2").parent.iterdir()) == [slack.scoped("C2")]


def test_a_second_older_backup_adds_history_and_replaces_nothing(cli, slack, tmp_path):
    fetch(tmp_path / "older", C2=[0, msg(3, "before")])
    fetch(tmp_path / "newer", C2=[msg(3, "after")])
    lose_c2(cli, slack)
    cli("backfill", "#C2", "--from", tmp_path / "newer")
    cli("backfill", "c2", "--from", tmp_path / "older")
    assert texts(cli, "--channel", "C2") == ["message 0", "message 2", "after"]


@pytest.mark.parametrize(
    ("options", "channel", "status", "told"),
    [
        ({"mode": "convert"}, "C2", 0, "clean"),
        ({"team": "T0OTHER"}, "C2", 1, "another workspace"),
        ({"team": "T0OTHER", "mode": "convert"}, "C2", 1, "another workspace"),
        ({}, "C1", 1, "holds no messages of C1"),
    ],
)
def test_what_a_backfill_takes_from(cli, slack, tmp_path, options, channel, status, told):
    lose_c2(cli, slack)
    with Archive(tmp_path / "old", **options) as archive:
        archive.channel("C2", [2])
    assert told in cli("backfill", channel, "--from", tmp_path / "old", status=status)
    assert slack.scoped(channel).exists() == (status == 0)


def test_resources_narrow_the_run(cli, slack):
    fetch(slack.main, C1=[1], C2=[2], C3=[3])
    cli("collect", "--archive", slack.main, "--resources", "messages:C1| c2|C1|")
    assert [m["ts"] for m in cli.json("messages", status=3)["data"]] == [ts(1), ts(2)]


@pytest.mark.parametrize("resources", ["C1", "messages:", "mesages:C1", "messages:../x", ""])
def test_bad_resources_start_no_run(cli, slack, resources):
    fetch(slack.main, C1=[1])
    assert "Error: " in cli("collect", "--archive", slack.main, "--resources", resources, status=2)
    assert cli.json("runs") == {"data": []}


def test_connections_keep_workspaces_apart(cli, slack, tmp_path):
    fetch(slack.main, C1=[1])
    with Archive(tmp_path / "club", team="T0CLUB") as archive:
        archive.channel("C1", [2])
    cli("collect", "--archive", slack.main)
    assert "another workspace" in cli("collect", "--archive", tmp_path / "club", status=1)
    cli("collect", "--archive", tmp_path / "club", "--connection", "club")
    assert (texts(cli), texts(cli, "--connection", "club")) == (["message 1"], ["message 2"])


def test_without_an_archive_or_credentials_it_says_what_to_do(cli):
    assert "--archive" in cli("collect", status=1)


def test_a_file_that_is_no_store(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 99)
    assert "not a Highwater store" in Highwater(str(tmp_path / "notes.txt"))("collect", status=1)
    assert (tmp_path / "notes.txt").read_text() == "my notes " * 99


def test_a_live_backfill_closes_interrupted_history(cli, world):
    live = world.environment
    world.set("C1", [0, 10**7, 10**7 + 1, 10**7 + 2])
    world.refuse("conversations.history", 429, after_first_page=True)
    cli("collect", variables=live, status=1)
    world.refuse()
    assert "mend: highwater backfill C1 --store" in cli("collect", variables=live, status=3)
    cli("backfill", "#c1", variables=live)
    assert len(texts(cli)) == 4
    assert len(world.asked("stars.list")) == 1  # by the one whole run that got that far


def test_on_a_terminal_it_prompts_without_echo_and_draws_a_bar(cli, world):
    names = ("STAND_IN_SLACK", "SLACKDUMP_BIN", "SLACK_API_URL")
    environment = os.environ | {name: world.environment[name] for name in names} | {"TERM": "xterm"}
    keyboard, terminal = pty.openpty()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    screen = b""
    with subprocess.Popen(cli.words("collect"), env=environment, **pipes) as process:
        for prompt, answer in (
            (b"slack.com): ", "acme"),
            (b"xoxc-", TOKEN),
            (b"xoxd-", COOKIE),
            (b"no gaps", ""),
        ):
            while prompt not in screen:
                screen += os.read(keyboard, 4096)
            os.write(keyboard, f"{answer}\n".encode())
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0
    assert b"secret" not in screen
    assert "━".encode() in screen
    assert "SLACK_WORKSPACE" not in cli("collect", env=environment, status=1)


def test_an_imported_channel_that_slack_lacks_is_not_refreshed(cli, world, tmp_path):
    live = world.environment
    fetch(tmp_path / "backup", C9=[1])
    cli("collect", variables=live)
    cli("backfill", "C9", "--from", tmp_path / "backup")
    cli("backfill", "C9", variables=live)
    assert cli.json("collect", variables=live)["outcome"] == "clean"
    assert "archive-scoped" not in str(world.fetches[-1])


def test_an_old_backup_does_not_undo_an_edit_that_only_the_store_has(highwater, slack, tmp_path):
    fetch(tmp_path / "backup", C2=[1, msg(2, "meet at 3"), 3])
    gone = msg(3, "deleted", subtype="tombstone")
    fetch(slack.main, C1=[0], C2=[msg(2, "meet at 5", edited={"ts": ts(9)}), gone])
    highwater("collect", "--archive", slack.main)
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[0])
    highwater("backfill", "C2", "--from", tmp_path / "backup")
    highwater("collect", "--full")
    assert texts(highwater, "--channel", "C2") == ["message 1", "meet at 5", "deleted"]
    assert highwater.json("audit")["outdated"] == 0
    assert "mend: highwater backfill C2" in highwater(
        "coverage", "C2", "--since", "2200-01-01", status=3
    )


def test_an_empty_history_closes_a_never_fetched_gap(cli, slack, tmp_path):
    with Archive(slack.main) as archive:
        archive.info("C1")
    cli("collect", "--archive", slack.main, status=3)
    fetch(tmp_path / "again", "archive|C1", C1=[])
    assert cli.json("backfill", "C1", "--from", tmp_path / "again")["outcome"] == "clean"


@pytest.mark.parametrize("words", [["repair"], ["runs"], ["collect", "--archive"]])
def test_a_misplaced_url_is_refused_without_its_password(cli, words):
    assert "hunter2" not in cli(*words, "postgresql://me:hunter2@127.0.0.1:9/db", status=2)


def test_an_empty_option_does_not_select_the_default(cli):
    assert "it is empty" in cli("collect", "--archive", "", status=2)


def test_a_backup_closes_the_gap_of_a_channel_that_went_stale_and_then_missing(
    cli, slack, tmp_path
):
    fetch(slack.main, C1=[1], C2=[2])
    shutil.copytree(slack.main, tmp_path / "backup")
    fetch(slack.main, C1=[1])
    cli("collect", "--archive", slack.main, status=3)
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[1])
    cli("collect", status=3)
    assert cli.json("backfill", "C2", "--from", tmp_path / "backup")["outcome"] == "clean"


def test_version():
    assert (
        subprocess.check_output([*HIGHWATER, "--version"], text=True)
        == f"highwater {version('highwater')}\n"
    )
