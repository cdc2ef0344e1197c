"""Opening an archive, however it is stored or damaged."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from fixtures.archive import execute, fetch
from tests.support import CONNECTOR, Transcript, start


def failure(slack, sent):
    result = Transcript(*slack.exchange(sent))
    assert (result.status, result.done["status"]) == (1, "failed")
    return result.error


def spoil(folder, how):
    file = folder / "slackdump.sqlite"
    match how:
        case "absent":
            shutil.rmtree(folder)
        case "truncated":
            file.write_bytes(file.read_bytes()[:60_000])
        case "empty" | "text":
            file.write_text("not a database" * 99 if how == "text" else "")
        case "other":
            file.unlink()
            execute(folder, "CREATE TABLE notes (text)")
        case "no table" | "no column":
            execute(
                folder,
                "DROP TABLE S_USER"
                if how == "no table"
                else "ALTER TABLE MESSAGE DROP COLUMN DATA",
            )


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("absent", "No archive found"),
        ("truncated", "malformed"),
        ("empty", "Not a slackdump archive"),
        ("text", "not a database"),
        ("other", "Not a slackdump archive"),
        ("no table", "S_USER"),
        ("no column", "no such column"),
    ],
)
def test_a_bad_archive(slack, how, cause):
    fetch(slack.main, C1=range(500))
    spoil(slack.main, how)
    assert cause in failure(slack, start(["messages", "users"]))["message"]


@pytest.mark.parametrize("name", ["my archive", "what?", "#1 %20", "été 日本"])
@pytest.mark.parametrize("file", ["", "slackdump.sqlite"])
def test_awkward_paths(slack, tmp_path, name, file):
    fetch(tmp_path / name, C1=[1])
    slack.environment = {"SLACK_ARCHIVE": str(tmp_path / name / file)}
    assert slack.run().sent == {"C1": [1]}


def test_rows_still_in_the_wal_are_read(slack):
    fetch(slack.main, C1=[1])
    with closing(sqlite3.connect(slack.main / "slackdump.sqlite")) as keeps_the_wal:
        keeps_the_wal.execute("SELECT 1 FROM CHUNK").fetchall()
        fetch(slack.main, C1=[2])
        assert slack.run().sent == {"C1": [1, 2]}


@pytest.mark.parametrize("with_wal", [False, True])
def test_a_read_only_mount(slack, tmp_path, with_wal):
    fetch(tmp_path / "live", C1=[1])
    with closing(sqlite3.connect(tmp_path / "live" / "slackdump.sqlite")) as keeps_the_wal:
        if with_wal:
            keeps_the_wal.execute("SELECT 1 FROM CHUNK").fetchall()
        fetch(tmp_path / "live", C1=[2])
        shutil.copytree(tmp_path / "live", slack.main, ignore=shutil.ignore_patterns("*-shm"))
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    mounted = ["unshare", "-rm", "sh", "-c", script, slack.main]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], check=False).returncode:
        pytest.skip("this system allows no private mounts")
    environment = os.environ | slack.environment
    output = subprocess.check_output([*mounted, *CONNECTOR], input=start(), env=environment)
    assert Transcript(output, 0).sent == {"C1": [1, 2]}
