import gzip
import json
import os
import subprocess
import sys

import psycopg
import pytest

from fixtures.archive import execute, fetch, ts
from runner import scopes
from runner.store import Store
from scripts import postgres
from scripts.repair_dry_run import FIXTURE, restore
from tests.support import MISSING, ROOT, Highwater

ACME = ("--connector-instance-id", "cin_acme")


def sql(url, statement, *parameters):
    with psycopg.connect(url) as db:
        cursor = db.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


def contents(url):
    cursors = dict(sql(url, "SELECT connector_instance_id, state_json::text FROM connector_state"))
    return cursors, sql(url, "SELECT records::text FROM records ORDER BY 1")


@pytest.fixture
def pdpp(database):
    sql(database, FIXTURE.read_text())
    return database


def test_a_dry_run_plans_for_every_slack_instance_and_changes_nothing(pdpp):
    before = contents(pdpp)
    acme, club = Highwater(pdpp).json("repair")["instances"]
    assert acme["add_channel_last_ts"] == {
        "C0GENERAL": ts(300),
        "C0OPS": ts(20),
        "D0NOTES": ts(200),
    }
    assert (acme["rows_without_channel"], acme["rows_without_timestamp"]) == (1, 1)
    assert (club["cursors_to_add"], club["add_observed_channel_ids"]) == (0, ["C0CHESS"])
    told = Highwater(pdpp)("repair")
    assert ("C0CHESS" in told, "private" in told) == (True, False)
    assert contents(pdpp) == before


def test_apply_only_adds_once_and_can_be_undone(pdpp):
    cursors, records = before = contents(pdpp)
    [plan] = Highwater(pdpp).json("repair", *ACME, "--apply")["instances"]
    after = contents(pdpp)
    assert after == (cursors | {"cin_acme": after[0]["cin_acme"]}, records)
    assert json.loads(after[0]["cin_acme"]) == json.loads(cursors["cin_acme"]) | {
        "channel_last_ts": plan["add_channel_last_ts"],
        "observed_channel_ids": ["C0GENERAL", "C0OPS", "D0NOTES"],
    }
    assert '"kept": 1.50' in after[0]["cin_acme"]
    assert "Nothing to change" in Highwater(pdpp)("repair", *ACME, "--apply")
    assert (contents(pdpp), sql(pdpp, "SELECT count(*) FROM highwater_cursor_backups")) == (
        after,
        [(1,)],
    )
    sql(pdpp, plan["undo"])
    assert contents(pdpp) == before


def test_an_existing_channel_cursor_stays(pdpp):
    Highwater(pdpp)("repair", "--connector-instance-id", "cin_club", "--apply")
    assert json.loads(contents(pdpp)[0]["cin_club"])["channel_last_ts"] == {"C0CHESS": ts(40)}


@pytest.mark.parametrize(
    ("change", "words", "status", "told"),
    [
        ("SELECT", (), 2, "needs --connector-instance-id"),
        ("SELECT", ("--connector-instance-id", "cin_mail"), 1, "does not exist"),
        ("INSERT INTO controller_active_runs VALUES ('cin_acme')", ACME, 1, "is active"),
        ("UPDATE connector_state SET state_json = 'null'", ACME, 1, "no messages cursor"),
        ("UPDATE connector_state SET state_json = '[]'", ACME, 1, "damaged"),
        (
            "DROP TABLE connector_instances",
            ACME,
            1,
            "missing from this database: connector_instances",
        ),
    ],
)
def test_apply_refuses(pdpp, change, words, status, told):
    sql(pdpp, change)
    before = contents(pdpp)
    assert told in Highwater(pdpp)("repair", *words, "--apply", status=status)
    assert contents(pdpp) == before


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@127.0.0.1:9/db", "me:hunter2@nowhere"])
def test_an_unusable_url_is_explained_without_its_password(url):
    told = Highwater(url)("repair", status=1)
    assert "Check the URL" in told or "Give its URL as" in told
    assert "hunter2" not in told


def test_the_reference_snapshot(database, shared):
    restore(shared / "pdpp" / "snapshot.sql", database)
    main, other = Highwater(database).json("repair")["instances"]
    assert main["add_channel_last_ts"] == {
        "C0GENERAL": "1700000900.000200",
        "C0LOST": "1600000500.000100",
        "D0DIRECT": "1690000000.000100",
    }
    assert other["add_channel_last_ts"] == {"C0OTHER": "1710000000.000100"}
    assert Highwater(database).json("repair", "--connection", "cin_slack_main", "--apply")[
        "instances"
    ][0]["applied"]


def test_the_whole_story(database, slack):
    highwater = Highwater(database)
    fetch(slack.main, C1=[5], C2=[1])
    highwater("collect", "--archive", slack.main)
    execute(
        slack.main,
        "DELETE FROM MESSAGE WHERE CHANNEL_ID = 'C2'; DELETE FROM CHANNEL WHERE ID = 'C2'",
    )
    legacy = json.dumps({"last_ts": ts(5)})
    sql(database, "UPDATE connector_state SET state_json = %s WHERE stream = 'messages'", legacy)
    assert highwater.json("collect")["outcome"] == "clean"

    with Store(database) as store:
        run = store.runs.begin(
            "slack", "default", "test", scopes.build(["messages"]), "incremental"
        )
        assert "is active" in highwater("repair", "--connection", "default", "--apply", status=1)
        store.runs.release(run)
    highwater("repair", "--connection", "default", "--apply")

    [gap] = highwater.json("collect", status=3)["known_gaps"]
    assert (gap["reason"], gap["diagnostics"]["missing_channel_ids"]) == (MISSING, ["C2"])


def dry_run(**environment):
    command = [sys.executable, "-m", "scripts.repair_dry_run"]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", ["fixture", "live", "plain", "gzip", "custom", "cut short"])
def test_make_repair_dry_run(pdpp, tmp_path, form):
    role = f"owner_{form[:3]}"
    sql(pdpp, f"CREATE ROLE {role}; ALTER TABLE records OWNER TO {role}")
    dump = subprocess.check_output(
        [postgres.binaries() / "pg_dump", "-Fc" if form == "custom" else "-Fp", pdpp]
    )
    file = tmp_path / "my snapshot"
    file.write_bytes({"gzip": gzip.compress(dump), "cut short": dump[:-1500]}.get(form, dump))
    result = dry_run(
        **{"fixture": {}, "live": {"PDPP_DATABASE_URL": pdpp}}.get(form, {"SNAPSHOT": str(file)})
    )
    if form == "cut short":
        assert (result.returncode, "cut short" in result.stderr) == (1, True)
    else:
        assert (result.returncode, result.stderr) == (0, "")
        assert f"C0OPS        {ts(20)}" in result.stdout
