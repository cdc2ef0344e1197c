"""Each error names its real cause, and each cure works."""

import re
import sqlite3
import stat
import subprocess
import time
import uuid
from pathlib import Path

import psycopg
import pytest

from connector.archive import opening
from connector.errors import ArchiveDamaged
from fixtures import namespace
from fixtures.archive import fetch, msg, thread
from highwater import Error, Highwater
from protocol.messages import Scope, StreamScope
from runner.store import Store
from tests import support
from tests.support import CONNECTOR, Transcript, start


def test_an_archive_on_a_full_disk(slack, tmp_path):
    if not namespace.is_available():
        pytest.skip("a small disk needs `unshare --user`")
    fetch(slack.main, C1=[1])
    (disk := tmp_path / "disk").mkdir()
    script = """mount -t tmpfs -o size=2m none "$1" && cp "$2"/slackdump.sqlite "$1" &&
        { cat /dev/zero > "$1/filler"; export SLACK_ARCHIVE="$1"; shift 2; exec "$@"; }"""
    inside = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "-"]
    done = subprocess.run(
        [*inside, disk, slack.main, *CONNECTOR], input=start(), capture_output=True
    )
    error = Transcript(done.stdout, done.returncode).error
    assert (error["code"], "aside" in error["message"]) == ("disk_full", False)


@pytest.mark.parametrize(
    "name", ["IOERR_READ", "IOERR_SHMSIZE", "CANTOPEN", "NOMEM", "READONLY", "PERM", "PROTOCOL"]
)
def test_only_damage_is_a_reason_to_move_an_archive_aside(name, tmp_path):
    error = sqlite3.OperationalError("some cause")
    error.sqlite_errorcode = getattr(sqlite3, f"SQLITE_{name}")
    told = opening.unreadable("main", tmp_path / "a", error)
    assert (isinstance(told, ArchiveDamaged), "aside" in str(told)) == (False, False)


def as_new_role(url, *statements):
    role = f"role_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as db:
        for statement in ("CREATE ROLE {role} LOGIN", *statements):
            db.execute(statement.format(role=role, database=db.info.dbname))
    return f"{url}{'&' if '?' in url else '?'}user={role}"


def test_a_role_that_only_reads_after_a_killed_run(database, slack):
    fetch(slack.main, C1=[1])
    Highwater(database).collect(slack.main)
    with Store(database) as store:
        killed = store.runs.begin("slack", "default", "cli", Scope([StreamScope("messages")]), "")
    reader = support.Highwater(as_new_role(database, "GRANT pg_read_all_data TO {role}"))
    assert reader.json("runs", killed.run_id)["failure"]["code"] == "run_abandoned"
    for words in (["coverage"], ["search", "message"], ["messages"], ["status"], ["channels"]):
        assert "unverified" in str(reader.json(*words, status=3))


def test_a_role_with_an_idle_timeout_and_no_temporary_tables(database, slack):
    url = as_new_role(
        database,
        "REVOKE TEMP ON DATABASE {database} FROM PUBLIC",
        "GRANT ALL ON SCHEMA public TO {role}",
        "ALTER ROLE {role} SET idle_session_timeout = '100ms'",
    )
    for text in ("first", "second"):
        fetch(slack.main, C1=[msg(1, text)])
        assert Highwater(url).collect(slack.main).outcome == "clean"
    with Store(url) as store:
        time.sleep(0.3)
        assert store.connections("slack") == ["default"]
    assert Highwater(url).search("second").total == 1


def test_a_latin1_database_is_refused_before_the_first_write(postgres_server):
    with psycopg.connect(postgres_server.url(), autocommit=True) as db:
        db.execute("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(Error, match=r"LATIN1.*ENCODING 'UTF8'"):
        Highwater(postgres_server.url("latin")).set_up()
    with Store(postgres_server.url("latin"), "read") as store:
        assert not store.exists


# Where the damage is, and which reads then fail. The others do not need that row.
PLACES = {
    "message": ("records", "record_json", "stream = 'messages'", "audit records"),
    "channel": ("records", "record_json", "stream = 'channels'", "audit"),
    "user": ("records", "record_json", "stream = 'users'", "users"),
    "reaction": ("records", "record_json", "stream = 'reactions'", ""),
    "cursor": ("connector_state", "state_json", "stream = 'messages'", "audit collect"),
    "other cursor": ("connector_state", "state_json", "stream = 'users'", "collect"),
    "settings": (
        "connector_instances",
        "source_binding_json",
        "TRUE",
        "messages coverage gaps audit search users records collect",
    ),
    "run": ("runs", "run_json", "TRUE", ""),
    "event": ("run_events", "data_json", "TRUE", ""),
    "note": ("connection_notes", "note_json", "TRUE", "gaps"),
}


def error_of(read):
    try:
        return getattr(getattr(read(), "failure", None), "message", None)
    except Error as error:
        return str(error)


@pytest.mark.parametrize("place", PLACES)
def test_damaged_json_is_named_and_a_full_collect_mends_it(location, slack, place):
    reactions = [{"name": "tada", "count": 1, "users": ["U0001"]}]
    fetch(slack.main, C1=[msg(1, reactions=reactions), *thread(2, 3)[:1]])
    api, (table, column, where, failing) = Highwater(location), PLACES[place]
    api.collect(slack.main)
    whole = api.messages().data
    reads = {name: getattr(api, name) for name in ("messages", "coverage", "gaps", "audit", "runs")}
    reads["search"], reads["users"] = lambda: api.search("message"), lambda: api.records("users")
    reads["records"], reads["collect"] = lambda: api.records("messages"), api.collect
    reads["timeline"] = lambda: api.timeline(api.runs()[-1].run_id)
    is_sqlite = not location.startswith("postgres")
    for damage in ["'[7]'", *(["""'{"id": "cut o'""", "CAST(x'22ff22' AS TEXT)"] * is_sqlite)]:
        api.acknowledge(api.gaps()[0].id)
        with Store(location) as store:
            store.db.query(f"UPDATE {table} SET {column} = {damage} WHERE {where}")
        errors = {name: told for name, read in reads.items() if (told := error_of(read))}
        assert errors.keys() == set(failing.split())
        for told in errors.values():
            assert re.search(rf"row .* `{table}` is damaged.*collect --full", told)
        assert "messages" in errors or api.messages().data == whole
        assert (
            api.collect(slack.main if place == "settings" else None, full=True).outcome == "partial"
        )
        assert (api.messages().data, api.search("message").total) == (whole, 2)
        assert [gap.cause for gap in api.coverage().channels[0].gaps] == ["replies_missing"]


def test_a_new_cursor_still_misses_a_channel_that_has_dropped_out(cli, slack):
    fetch(slack.main, C1=[1], C2=[1], C3=[1])
    cli("collect", "--archive", slack.main)
    with Store(cli.store) as store:
        store.db.query("UPDATE connector_state SET state_json = '{'")
    fetch(rebuilt := slack.home / "rebuilt", C1=[1], C3=[])
    told = cli("collect", "--full", "--archive", rebuilt, status=3)
    assert all(words in told for words in ("#c2 is missing", "#c3 has lost", "is replaced"))


def test_a_damaged_message_that_no_archive_has_stays_a_gap(cli, slack):
    fetch(slack.main, C1=[msg(1, "precious"), 2])
    (api := Highwater(cli.store)).collect(slack.main)
    fetch(newer := slack.home / "newer", C1=[2])
    api.collect(newer)
    with Store(cli.store) as store:
        store.db.query("UPDATE records SET record_json = '{' WHERE record_json LIKE '%precious%'")
    assert "Moved 1 damaged record" in cli("collect", "--full")
    api.collect(full=True)
    assert api.search("precious").coverage.verdict == "incomplete"
    api.backfill("c1", slack.main)
    found = api.search("precious")
    assert (found.total, found.coverage.verdict) == (1, "complete")


def test_a_store_file_that_was_there_is_closed_to_others(cli, slack):
    fetch(slack.main, C1=[1])
    (file := Path(cli.store)).touch()
    for before, after in ((0o666, 0o600), (0o644, 0o640)):
        file.chmod(before)
        cli("collect", "--archive", slack.main)
        assert stat.S_IMODE(file.stat().st_mode) == after


def test_live_counts_before_the_archive_variable(cli, slack, world, monkeypatch):
    for name, value in (slack.environment | {"SLACK_ARCHIVE": "elsewhere"}).items():
        monkeypatch.setenv(name, value)
    assert cli("collect", "--live").startswith("clean")
    assert "Choose one" in cli("collect", "--live", "--archive", "x", status=2)
