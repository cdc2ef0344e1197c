"""The tables follow the records, and answers need nothing else."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

from fixtures.archive import Archive, blob, fetch, msg, number, thread, ts
from highwater import Highwater, processes
from highwater.coverage import judge
from highwater.tables import drafts, schema
from protocol.scope import Row
from runner import conversation
from runner.store import Store
from slackmodel.messages import message_with_content

EDITED = msg(1, "the price is 99", edited={"ts": ts(9)})
PLAN = {"id": "F1", "name": "plan.txt", "mode": "hosted", "size": 3}


@pytest.fixture
def api(location, slack):
    api = Highwater(location)
    fetch(slack.main, C1=[msg(1, "the price is 10"), *thread(2, 3)])
    api.collect(slack.main)
    with Archive(slack.main) as archive:
        archive.users({"U0002": "ada"})
        archive.channel("C1", [EDITED, msg(4, "<@U0002>", files=[PLAN])], name="ops")
        archive.files("C1", [PLAN])
        archive.channel("C2", [5], final=False)
    api.collect()
    return api


def query(location, sql):
    with Store(location, "read") as store:
        return store.db.query(sql)


def everything(location):
    """Less the numbers of the rows."""
    found = {table: query(location, f"SELECT * FROM {table}") for table in schema.TABLES}
    return {
        table: sorted((row[table in ("messages", "gaps") :] for row in rows), key=repr)
        for table, rows in found.items()
    }


def test_each_thing_has_a_typed_row(api, location):
    sent = [int(ts(n).replace(".", "")) for n in range(5)]
    expected = {
        "SELECT sent, parent FROM messages WHERE parent > 0": [(sent[3], sent[2])],
        "SELECT sent, text FROM versions": [(sent[1], "the price is 10")],
        "SELECT id, kind FROM channels WHERE name = 'ops'": [("C1", "public")],
        "SELECT name FROM people WHERE id = 'U0002'": [("ada",)],
        "SELECT id, name, size FROM files": [("F1", "plan.txt", 3)],
        "SELECT cause FROM gaps WHERE channel_id = 'C2' AND since = 1": [("interrupted",)],
    }
    assert {sql: query(location, sql) for sql in expected} == expected


def test_building_them_again_gives_the_same_rows(api, location):
    before = everything(location)
    with Store(location) as store:
        store.db.query("DELETE FROM search_version")
    api.set_up()
    assert (everything(location), len(before["messages"])) == (before, 5)


@pytest.mark.parametrize("worker", ["none", "works", "killed", "cannot start"])
def test_a_first_load_gives_the_rows_that_building_them_gives(location, slack, monkeypatch, worker):
    """U0009 is in no list. Its name changes with each of its messages, so drafts get it wrong."""

    def start(module):
        if worker == "cannot start":
            raise FileNotFoundError
        workers.append(real_start(module))
        if worker == "killed":
            workers[-1].process.kill()
        return workers[-1]

    workers, real_start = [], processes.start
    if worker != "none":
        monkeypatch.setattr(drafts, "ROWS_FOR_WORKER", 0)
    monkeypatch.setattr(drafts, "processes", SimpleNamespace(start=start))
    monkeypatch.setattr(conversation, "BATCH_ROWS", 1)
    with Archive(slack.main) as archive:
        archive.users({"U0002": "ada"})
        for n in range(6):
            guest = msg(10 * n + 1, user="U0009", username=f"guest{'abcdef'[n]}")
            many = [msg(100 + k, "filler " * 40) for k in range(250)]
            mention = msg(10 * n + 2, "<@U0002> meet <@U0009> in <#C0>", files=[PLAN])
            archive.channel(f"C{n}", [guest, mention, *many])
    api = Highwater(location)
    assert not api.collect(slack.main).failure
    assert [each.process.poll() is not None for each in workers] == [True] * (
        worker in ("works", "killed")
    )
    assert api.search("ada meet guestf").total == 6
    loaded = everything(location)
    with Store(location) as store:
        store.db.query("DELETE FROM search_version")
    api.set_up()
    assert everything(location) == loaded


def test_a_draft_is_not_used_where_it_lacks_a_name_or_the_text_of_a_file():
    def rows(n, text, files=()):
        copy = message_with_content(None, "C1", number(ts(n)), blob(msg(n, text, files=files)))
        return [Row(r.stream, r.id, msgspec.json.encode(r), "", False, "") for r in copy.records]

    drafter = drafts.Drafter()
    drafter.names += [("@", "U1", "ada"), ("@", "U2", "bob")]
    records = rows(1, "<@U1>") + rows(2, "<@U2>") + rows(3, "read", [PLAN])
    draft = drafter.draft(records + rows(4, "unread", [PLAN | {"id": "F2"}]))
    files = SimpleNamespace(texts=lambda _: {"F1": "inside"})
    draft.drop_wrong_messages(lambda _, id: {"U1": "ada", "U2": "robert"}[id], files)
    assert [row.text for row in draft.made[0].messages.values()] == ["<@U1>", "unread"]


def test_answers_read_no_record_and_no_cursor(api, location):
    def answers():
        return api.search("ada"), api.messages(), api.thread(f"C1:{ts(3)}"), api.coverage()

    before = answers()
    with Store(location) as store:
        store.db.query("UPDATE records SET record_json = '[]'")
        store.db.query("UPDATE connector_state SET state_json = '[]'")
    assert (answers(), before[0].total) == (before, 1)


def test_a_search_loads_the_connector_only_if_the_archive_has_changed(cli, slack):
    def loaded():
        command = [sys.executable, "-X", "importtime", *cli.words("search", "message")[1:]]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "1 match" in done.stdout
        names = (line.rpartition("|")[2].strip() for line in done.stderr.splitlines())
        return [name for name in names if name.startswith("connector")]

    fetch(slack.main, C1=[1])
    cli("collect", "--archive", slack.main)
    assert loaded() == []
    fetch(slack.main, C1=[2])
    assert loaded()


def test_an_answer_notices_that_a_link_leads_to_another_archive(cli, tmp_path):
    fetch(tmp_path / "monday", C1=[1])
    shutil.copytree(tmp_path / "monday", tmp_path / "tuesday")
    fetch(tmp_path / "tuesday", C1=[2])
    (link := tmp_path / "latest").symlink_to("monday")
    (api := Highwater(cli.store)).collect(link)
    link.unlink()
    link.symlink_to("tuesday")
    assert api.search("zebra").coverage.verdict == "unverified"


@pytest.mark.parametrize("moment", ["stamp", "Names"])
def test_a_run_that_commits_while_an_answer_is_made_hides_no_gap(
    location, slack, monkeypatch, moment
):
    def commit_first(*arguments):
        monkeypatch.setattr(judge, moment, usual)
        api.collect()
        return usual(*arguments)

    fetch(slack.main, C1=[1])
    (api := Highwater(location)).collect(slack.main)
    fetch(slack.main, C1=thread(2, 3)[:1])
    usual = getattr(judge, moment)
    monkeypatch.setattr(judge, moment, commit_first)
    assert api.search("message").coverage.verdict == "incomplete"
