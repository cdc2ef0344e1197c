"""The loop, on a clock that the test moves."""

import json
import shlex
import signal
import subprocess
from contextlib import suppress

import anyio
import pytest

from fixtures.archive import fetch, thread
from fixtures.serving import serving
from highwater import Highwater
from highwater.unattended.watch import Clock, Watch
from scripts import postgres
from tests.support import eventually

HOUR = 3_600


class Finished(Exception):
    pass


class Script(Clock):
    """It does each step when its hour comes, and ends at the last hour."""

    def __init__(self, hours, steps=None):
        self.time, self.end, self.steps = 0, hours * HOUR, dict(steps or {})

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.time += max(seconds, HOUR / 2)
        for hour in [hour for hour in self.steps if hour * HOUR <= self.time]:
            await anyio.to_thread.run_sync(self.steps.pop(hour))
        if self.time > self.end:
            raise Finished


class Watching:
    def __init__(self, api, folder):
        self.api, self.file = api, folder / "told it.jsonl"
        self.hook = f"cat >> {shlex.quote(str(self.file))}"
        self.runs, self.notices = [], []

    async def loop(self, clock, **options):
        def on_run(run):
            self.runs.append((clock.time / HOUR, run.connection_id, run.trigger, run.outcome))

        options = {"on_change": self.hook, "on_notice": self.notices.append} | options
        with suppress(Finished):
            await self.api.watch(Watch(on_run=on_run, clock=clock, **options))

    def __call__(self, clock, **options):
        anyio.run(lambda: self.loop(clock, **options))

    @property
    def told(self):
        return (
            list(map(json.loads, self.file.read_text().splitlines())) if self.file.exists() else []
        )

    @property
    def events(self):
        return [event for change in self.told for event in change["events"]]


@pytest.fixture
def watching(cli, tmp_path):
    return Watching(Highwater(cli.store), tmp_path)


@pytest.fixture
def live(world, slack, monkeypatch):
    for name, value in slack.environment.items():
        monkeypatch.setenv(name, value)
    return world


def test_it_backs_off_while_runs_fail_and_tells_only_of_the_change(watching, slack, tmp_path):
    fetch(slack.main, C1=[1])
    watching.api.collect(slack.main)
    away = tmp_path / "away"
    watching(Script(16, {1: lambda: slack.main.rename(away), 9: lambda: away.rename(slack.main)}))
    assert [(hour, outcome) for hour, *_, outcome in watching.runs] == [
        (0, "clean"),
        *((hour, "failed") for hour in (1, 2, 4, 8)),
        *((hour, "clean") for hour in (14, 15, 16)),
    ]
    assert watching.events == ["runs_failing", "runs_recovered"]
    assert watching.told[0]["failure"]["code"] == "archive_not_found"


def test_it_tells_of_gaps_unless_they_are_acknowledged(watching, slack):
    api = watching.api
    fetch(slack.main, C1=thread(1, 2)[:1])
    api.collect(slack.main)
    steps = {
        2: lambda: api.acknowledge(api.gaps()[0].id),
        3: lambda: fetch(slack.main, C1=thread(1, 2, 3)[:1]),
        4: lambda: fetch(slack.main, C1=thread(1, 2, 3)),
    }
    watching(Script(0), on_change="exit 7")
    assert "exited with 7" in watching.notices[0]
    watching(Script(4, steps), heal=True)
    assert watching.events == ["gap_opened", "gap_opened", "gap_closed"]
    assert {trigger for _, _, trigger, _ in watching.runs} == {"watch"}


def test_healing_takes_a_few_at_a_time_and_gives_up(watching, live):
    for n in range(1, 5):
        live.set(f"C{n}", thread(1, 2)[:1])
    watching.api.set_up()
    watching(Script(0))
    assert (len(watching.runs), len(watching.api.gaps())) == (1, 4)
    watching.api.acknowledge(watching.api.gaps()[0].id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("highwater.unattended.watch.HEALS_A_TURN", 2)
        patch.setattr("highwater.unattended.watch.HEAL_TRIES", 1)
        watching(Script(3), heal=True)
    assert [hour for hour, _, trigger, _ in watching.runs if trigger == "heal"] == [1, 1, 2]
    assert sum("No more are tried" in notice for notice in watching.notices) == 3


def test_two_machines_share_the_connections(database, slack, tmp_path):
    fetch(slack.main, C1=[1])
    for name in ("a", "b"):
        Highwater(database, name).collect(slack.main)
    watching = Watching(Highwater(database), tmp_path)

    async def both():
        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(watching.loop, Script(0.5))

    anyio.run(both)
    assert sorted(connection for _, connection, *_ in watching.runs) == ["a", "b"]


def test_it_survives_a_restart_of_the_database(postgres_server, slack, tmp_path):
    with postgres.throwaway("fsync=off") as server:
        watching = Watching(Highwater(server.new_database()), tmp_path)
        fetch(slack.main, C1=[1])
        watching.api.collect(slack.main)
        watching(Script(3, {1: server.stop, 2.5: server.start}))
    assert [(hour, outcome) for hour, *_, outcome in watching.runs] == [
        (0, "clean"),
        (2.5, "clean"),
    ]
    assert watching.events == ["runs_failing", "runs_recovered"]


def test_serve_every_runs_the_same_loop(cli, slack):
    fetch(slack.main, C1=[1])
    cli("collect", "--archive", slack.main)
    with serving(cli.store, "--every", "1s") as client:
        fetch(slack.main, C1=[2])
        eventually(lambda: client.get("/v1/owner/connections/default/search?q=2").json()["total"])
    assert "need --every" in cli("serve", "--heal", status=2)


def test_a_signal_stops_it_in_the_middle_of_a_run(cli, live):
    live.fail(archive="hang")
    with subprocess.Popen(cli.words("watch")) as process:
        eventually(live.hanging_pid)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert cli.json("runs")["data"][0]["failure"]["code"] == "cancelled"


@pytest.mark.parametrize("world", ["real", "stand-in"], indirect=True)
def test_history_is_interrupted_the_hook_fires_and_healing_closes_the_gap(cli, live, watching):
    live.set("C1", [n * 30 * 86_400 for n in range(7)])
    live.refuse("conversations.history", "silence", after_first_page=True)
    with subprocess.Popen(cli.words("collect")) as process:
        eventually(lambda: len(live.asked("conversations.history")) > 1)
        process.send_signal(signal.SIGINT)
    live.refuse()
    words = cli.words("watch", "--heal", "--json", "--on-change", watching.hook)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            runs = [json.loads(process.stdout.readline()) for _ in range(2)]
            eventually(lambda: len(watching.told) == 2)
        finally:
            process.terminate()
    assert [(run["trigger"], run["outcome"]) for run in runs] == [
        ("watch", "partial"),
        ("heal", "clean"),
    ]
    assert (watching.events, process.returncode) == (["gap_opened", "gap_closed"], 0)
    assert watching.told[0]["opened"][0]["cause"] == "interrupted"
    assert cli.json("search", "message")["total"] == 7


def test_a_gap_that_widens_is_told_again_even_if_it_was_just_accepted(watching, slack):
    api = watching.api
    fetch(slack.main, C1=thread(1, 2)[:1])
    api.collect(slack.main)

    def accept_and_widen():
        api.acknowledge(api.gaps()[0].id)
        fetch(slack.main, C1=thread(1, 2, 3, 4)[:1])

    watching(Script(3, {1: accept_and_widen}))
    assert watching.events == ["gap_opened", "gap_opened"]


def test_a_connection_that_is_removed_during_a_round_stays_removed(watching, slack):
    fetch(slack.main, C1=[1])
    for name in ("a", "b"):
        Highwater(watching.api._connection.store, name).collect(slack.main)
    removing = Watch(on_run=lambda _: watching.api.existing("b").remove(), clock=Script(0))
    with suppress(Finished):
        anyio.run(watching.api.watch, removing)
    assert watching.api.connection_ids() == ["a"]


def test_variables_for_a_named_connection_make_no_default_one(cli, live):
    Highwater(cli.store, "club").collect(live=True)
    (api := Highwater(cli.store)).set_up()
    assert api.connection_ids() == ["club"]


def test_a_new_gap_gets_its_own_tries(watching, live):
    live.set("C1", thread(1, 2)[:1])
    watching.api.set_up()
    another = {4: lambda: live.set("C1", [*thread(1, 2)[:1], *thread(20, 21)[:1]])}
    watching(Script(4, another), heal=True)
    assert [hour for hour, _, trigger, _ in watching.runs if trigger == "heal"] == [0, 1, 2, 4]
