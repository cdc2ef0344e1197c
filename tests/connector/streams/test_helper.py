"""A large first pass on two cores gives what it gives on one."""

import io
import json
import os
import signal

import pytest

from connector.main import serve
from connector.streams import helper, messages
from fixtures.archive import fetch, thread
from tests.support import Transcript, start

CHANNELS = {f"C{n}": [*range(300), *thread(400, 401, 402)[: 2 + n % 2]] for n in range(8)}


@pytest.fixture
def run(slack, monkeypatch):
    """The connector waits for the helper, so that the helper always gets a share."""
    relay, delivered = helper.Helper.relay, []

    def run(rows, before_relay=lambda _: None):
        def patient(self, wait=0):
            before_relay(self)
            taken = list(self._taken)
            relay(self, 30 if self._waiting or self._taken else 0)
            delivered.extend(set(taken) - {*self._taken, *self._waiting})

        monkeypatch.setattr(helper.Helper, "relay", patient)
        monkeypatch.setattr(messages, "HELPER_ROWS", rows)
        monkeypatch.setattr(os, "cpu_count", lambda: 2)
        output = io.BytesIO()
        status = serve(io.BytesIO(start()), output, slack.environment)
        return Transcript(output.getvalue(), status, start())

    fetch(slack.main, **CHANNELS)
    run.delivered = delivered
    return run


def outcome(result):
    cursor = result.cursors["messages"] | {"fetched_at": None}
    return result.data(), result.gaps, json.dumps(cursor, sort_keys=True)


def test_the_same_records_gaps_and_cursor(run):
    alone, helped = run(10**9), run(1)
    assert run.delivered
    assert outcome(helped) == outcome(alone)
    assert len(helped.of("RECORD")) == len(alone.of("RECORD"))


def test_a_helper_that_dies_loses_nothing(run):
    def kill(running):
        if running._taken and running._process.poll() is None:
            running._process.send_signal(signal.SIGKILL)
            running._process.wait()

    assert outcome(run(1, kill)) == outcome(run(10**9))


def test_it_does_not_read_what_was_fetched_after_the_connector_began(run, slack, monkeypatch):
    begin = helper.Helper.start

    def late(*arguments):
        fetch(slack.main, C7=[999])
        begin(*arguments)

    alone = run(10**9)
    monkeypatch.setattr(helper.Helper, "start", late)
    assert (outcome(run(1)), run.delivered) == (outcome(alone), [])
