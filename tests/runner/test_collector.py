"""Connectors that misbehave: scripted ones, and real processes where pipes and signals matter."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from unittest.mock import AsyncMock

import anyio
import pytest

from protocol import manifest
from runner import collector, conversation, scopes
from runner.conversation import STDERR_BYTES, Connector
from runner.errors import RunnerError
from runner.operator import Operator
from runner.store import Store
from tests import toy
from tests.support import eventually, is_running
from tests.toy import ASK, done, jsonl, record, state

SKIP = {"type": "SKIP_RESULT", "stream": "notes", "reason": "torn", "message": "key s3cr3t-key"}
PRELUDE = """
import json, os, signal, subprocess, sys, time
def say(message): print(json.dumps(message), flush=True)
start = json.loads(input())
"""


@pytest.fixture
def store(location):
    with Store(location) as store:
        yield store


def collect(store, command, resources=None, operator=None, declared=toy.MANIFEST, **limits):
    connector = Connector(command, declared, os.environ | {"TOY_TOKEN": "s3cr3t-key"}, **limits)
    scope = scopes.build(["notes", "books"], resources)
    return partial(
        collector.collect, store, "c", connector, scope, trigger="test", operator=operator
    )


def python(script):
    return [sys.executable, "-c", PRELUDE + script]


def keys(store):
    return [row.key for row in store.records.all("c", "notes")]


@pytest.fixture
def scripted(store, fp, monkeypatch):
    """pytest-subprocess fakes Popen, which anyio's pipes cannot use, so it is read directly."""

    @asynccontextmanager
    async def spawn(_, command, *__):
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        child = AsyncMock(read=AsyncMock(side_effect=lambda: process.stdout.read(64)))
        child.process.returncode = process.wait()
        yield child

    monkeypatch.setattr(conversation, "spawn", spawn)

    def play(*messages, status=0, **options):
        fp.register(["toy"], stdout=jsonl(*messages), returncode=status)
        return anyio.run(collect(store, ["toy"], **options))

    return play


def test_a_run_with_a_gap_commits_and_is_partial(scripted, store):
    run = scripted(record(), SKIP, state(), done(1))
    assert (run.status, run.outcome, run.records) == ("completed", "partial", 1)
    assert run.known_gaps[0]["message"] == "key [redacted]"
    assert (keys(store), json.loads(store.state("c")["notes"])) == (["n1"], {"at": 1})
    assert store.runs.get(run.run_id) == run
    events = [event.event_type for event in store.runs.timeline(run.run_id)]
    assert events == ["run.started", "run.stream_skipped", "run.state_advanced", "run.completed"]


@pytest.mark.parametrize(
    ("messages", "status", "cause"),
    [
        ([b"Traceback: private text"], 1, "json"),
        ([record(stream="tags"), done(1)], 0, "scope_stream"),
        ([record(book="b2"), done(1)], 0, "scope_resources"),
        ([done(5)], 0, "record_count"),
        ([done(), state()], 0, "after DONE"),
        ([done()], 1, "exit_status"),
        ([], 0, "no_done"),
        ([done(code="oops")], 1, "no"),
        ([done() | {"status": "cancelled"}], 1, "cancelled"),
    ],
)
def test_a_failed_run_moves_no_cursor(scripted, store, messages, status, cause):
    run = scripted(state(), *messages, status=status, resources={"notes": ["b1"]})
    assert (run.status, run.outcome) == ("failed", "failed")
    assert cause in run.failure.message
    assert "private" not in run.failure.message
    assert (store.state("c"), keys(store)) == ({}, [])


def test_a_certified_stream_failure_commits_the_other_streams(scripted, store):
    failed = SKIP | {"reason": "stream_collection_failed"}
    run = scripted(state(), state("books"), failed, done(code="stream_collection_failed"), status=1)
    assert (run.outcome, list(store.state("c"))) == ("failed", ["books"])


def test_an_unmet_binding_stops_the_run_before_it_is_recorded(store):
    needs = {"bindings": {"browser_automation": {"required": True}}}
    declared = manifest.load(toy.declare(toy.stream("notes"), runtime_requirements=needs))
    with pytest.raises(RunnerError, match="browser_automation"):
        anyio.run(collect(store, ["toy"], declared=declared))
    assert store.runs.latest("c", 9) == []


def test_a_command_that_cannot_start(store, tmp_path):
    assert anyio.run(collect(store, [str(tmp_path / "absent")])).failure.code == "spawn_failed"


def test_start_carries_the_scope_and_the_committed_state(store):
    echo = python(f"say({state()} | {{'cursor': start}}); sys.stdout.write(json.dumps({done()}))")
    first = anyio.run(collect(store, echo, {"notes": ["b1"]}))
    anyio.run(collect(store, echo))
    start = json.loads(store.state("c")["notes"])["state"]["notes"]
    assert start["scope"]["streams"] == [{"name": "notes", "resources": ["b1"]}, {"name": "books"}]
    assert (start["run_id"], start["state"]) == (first.run_id, None)


class Answers(Operator):
    interactive = True

    async def answer(self, request):
        if request.timeout_seconds:
            await anyio.sleep_forever()
        return {"password": "open sesame"}


@pytest.mark.parametrize(
    ("operator", "question", "told"),
    [
        (Answers(), ASK, "success {'password': '[redacted]'}"),
        (Answers(), ASK | {"timeout_seconds": 0.05}, "timeout None"),
        (Operator(), ASK, "cancelled None"),
    ],
)
def test_interactions(store, operator, question, told):
    reply = "r = json.loads(input()); sys.exit(r['status'] + ' ' + str(r.get('data')))"
    script = f"say({question}); {reply}"
    run = anyio.run(collect(store, python(script), operator=operator))
    assert run.failure.stderr == told
    assert "sesame" not in str(store.runs.timeline(run.run_id))


def test_a_flood_on_stderr_leaves_a_bounded_redacted_tail(store):
    script = "sys.stderr.write('noise ' * 10**6); sys.exit('xoxc-12-34 ' + os.environ['TOY_TOKEN'])"
    tail = anyio.run(collect(store, python(script))).failure.stderr
    assert len(tail) <= STDERR_BYTES
    assert tail.endswith("[redacted] [redacted]")


@pytest.mark.parametrize(
    ("then", "code"),
    [
        ("time.sleep(600)", "connector_stalled"),
        ("print('junk', flush=True); time.sleep(600)", "protocol_violation"),
        ("while True: sys.stdout.write('x' * 2**20)", "protocol_violation"),
        (f"say({done()}); os.close(1); time.sleep(600)", "connector_stalled"),
        (f"say({done()})", None),
    ],
)
def test_the_whole_process_group_is_stopped(store, tmp_path, then, code):
    script = f"""
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(['sleep', '600'])
open({str(tmp_path / "pids")!r}, 'w').write(f'{{os.getpid()}} {{child.pid}}')
{then}"""
    run = anyio.run(collect(store, python(script), stall_seconds=1.5, grace_seconds=0.1))
    assert (run.failure and run.failure.code) == code
    for pid in (tmp_path / "pids").read_text().split():
        eventually(lambda pid=pid: not is_running(pid))


def test_a_cancelled_run_is_recorded_and_frees_its_lock(store):
    class Interrupts(Operator):
        def progress(self, message, records):
            scope.cancel()

    async def main():
        nonlocal scope
        script = f"say({state()}); say({{'type': 'PROGRESS', 'message': 'x'}}); time.sleep(600)"
        with anyio.CancelScope() as scope:
            await collect(store, python(script), operator=Interrupts())()

    scope = None
    anyio.run(main)
    assert (store.runs.latest("c", 1)[0].failure.code, store.state("c")) == ("cancelled", {})
    assert anyio.run(collect(store, python(f"say({done()})"))).outcome == "clean"
