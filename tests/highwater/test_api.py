"""`Highwater`, as a Python program uses it."""

import re
import shutil
from datetime import UTC, date, datetime

import anyio
import msgspec
import pytest

from fixtures.archive import fetch, msg, ts
from highwater import Error, Highwater, InvalidRequest, Operator, Remedy
from tests.support import ROOT


def test_it_gives_what_the_commands_print(highwater, slack):
    fetch(slack.main, C1=[1, msg(2, "outage", attachments=[{"title": "Pager"}])], C2=[3])
    api = Highwater(highwater.store)
    run = api.collect(slack.main)
    assert (run.outcome, run.trigger, api.settings().archive) == (
        "clean",
        "python",
        str(slack.main),
    )
    for words, answer in {
        "coverage c1 --since 2023-11-14": api.coverage("c1", since=date(2023, 11, 14)),
        "messages --grep outage": api.messages(grep="outage"),
        "runs": {"data": api.runs()},
        "audit": api.audit(),
    }.items():
        assert highwater.json(*words.split()) == msgspec.json.decode(msgspec.json.encode(answer))
    [message] = api.messages(since=datetime(2023, 11, 14, 22, 13, 23, tzinfo=UTC)).data
    assert (message.ts, message.channel_name) == (ts(3), "c2")
    assert [record.id for record in api.records("users", {"name": "owner"}).data] == ["U0001"]
    assert api.timeline(run.run_id)[0].event_type == "run.started"


def test_code_can_act_on_a_gap(slack, tmp_path):
    api = Highwater(tmp_path / "store.sqlite", "work")
    fetch(slack.main, C1=[1], C2=[2])
    api.collect(slack.main)
    shutil.move(slack.main, tmp_path / "backup")
    fetch(slack.main, C1=[1])
    assert api.collect().outcome == "partial"
    [channel] = api.open_gaps().channels
    [gap] = channel.gaps
    assert (gap.stream, gap.channel_id, gap.cause) == ("messages", "C2", "missing")
    assert gap.remedy == Remedy("backfill", "C2", needs_archive=True)
    assert channel.fix == api.command("backfill", "C2", "--from", "OTHER_ARCHIVE")
    api.collect()
    assert api.coverage("C2", since="2024-01-01").channels[0].gaps[0].id == gap.id
    with pytest.raises(InvalidRequest, match="needs an archive"):
        api.mend(gap.remedy)
    assert api.mend(gap.remedy, tmp_path / "backup").outcome == "clean"
    assert api.coverage().verdict == "complete"


def test_a_run_can_be_started_in_the_background_and_watched(slack, tmp_path):
    api, heard = Highwater(tmp_path / "store.sqlite"), []
    fetch(slack.main, C1=[1])

    class Listener(Operator):
        def progress(self, message, records):
            heard.append(message.message)

    async def start():
        async with anyio.create_task_group() as tasks:
            return (await tasks.start(api.execute, api.plan_collect(slack.main), Listener())).run_id

    assert api.run(anyio.run(start)).outcome == "clean"
    assert heard[-1] == "Read 1 of 1 channels"


def test_a_run_that_fails_is_returned_and_a_mistake_is_raised(tmp_path):
    api = Highwater(tmp_path / "store.sqlite")
    assert api.collect(tmp_path / "typo").failure.code == "archive_not_found"
    for mistake in (
        lambda: api.collect(""),
        lambda: api.collect("archive", live=True),
        lambda: api.collect(resources={"mesages": ["C1"]}),
        lambda: api.backfill([]),
        lambda: api.messages(limit=0),
        lambda: api.messages(since="1/2/24"),
        lambda: api.records("users", {"nope": "x"}),
        lambda: api.run("nope"),
        lambda: api.existing("nope"),
        api.repair,
        lambda: Highwater(""),
    ):
        with pytest.raises(Error):
            mistake()
    assert len(api.runs()) == 1


def test_the_repair_is_a_dry_run_unless_told(database, slack):
    fetch(slack.main, C1=[1])
    (api := Highwater(database)).collect(slack.main)
    assert (api.repair().retained_messages, api.repair(apply=True).changes) == (1, False)


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch, capsys):
    fetch(tmp_path / "my-archive", C1=[msg(1, "an outage")])
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1], {})
    assert "an outage" in capsys.readouterr().out
