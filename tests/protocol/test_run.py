import subprocess
import sys

import pytest

from protocol import lines
from protocol.errors import ConnectorViolation, ProtocolError, RuntimeViolation
from protocol.messages import RuntimeMessage
from protocol.run import RunChecker
from tests.toy import ASK, DECLARATION, MANIFEST, done, jsonl, record, start, state

ANSWER = {"type": "INTERACTION_RESPONSE", "request_id": "q", "status": "success", "data": {}}
JANUARY = {"since": "2026-01-01T00:00:00Z", "until": "2026-02-01T01:00:00+01:00"}
FAILED = "stream_collection_failed"


def play(*messages, status=0):
    run = RunChecker(MANIFEST)
    for message in map(lines.decode, jsonl(*messages).splitlines()):
        (run.runtime_sent if isinstance(message, RuntimeMessage) else run.connector_sent)(message)
    return run.exited(status)


def coverage(stream="bodies", **more):
    usual = {
        "reference_only": True,
        "state_stream": "notes",
        "required_keys": ["a"],
        "hydrated_keys": ["a"],
    }
    return {"type": "DETAIL_COVERAGE", "stream": stream} | usual | more


def skip(stream="notes", **more):
    return {"type": "SKIP_RESULT", "stream": stream, "reason": FAILED, **more}


@pytest.mark.parametrize(
    ("rule", "messages"),
    [
        ("order", [record()]),
        ("order", [start(), done(), record()]),
        ("order", [start(), ASK, ASK]),
        ("order", [start(), ASK, record()]),
        ("interaction", [start(), ASK | {"kind": "otp"}]),
        ("scope_stream", [start(), record(stream="books")]),
        ("scope_stream", [start(), state("books")]),
        ("scope_stream", [start(), skip("books")]),
        ("scope_stream", [start(), {"type": "PROGRESS", "message": "x", "stream": "books"}]),
        ("scope_resources", [start(resources=["b1"]), record(book="b2", text="b1")]),
        ("scope_resources", [start(resources=["b1"]), record(op="delete")]),
        ("scope_fields", [start(fields=["text"]), record(mood="x")]),
        ("scope_time_range", [start(time_range=JANUARY), record(at="2026-02-01T00:00:00Z")]),
        ("scope_time_range", [start(time_range=JANUARY), record(at="2025-12-31T23:59:59.999Z")]),
        ("scope_time_range", [start(time_range=JANUARY), record()]),
        ("record_key", [start(), record(id="other")]),
        ("record_key", [start(), record("")]),
        ("record_data", [start(), record() | {"data": []}]),
        ("record_data", [start(), record(text="\0")]),
        ("emitted_at", [start(), record() | {"emitted_at": "now"}]),
        ("state_stream", [start("notes", "tags"), state("tags")]),
        ("state_cursor", [start(), state() | {"cursor": 3}]),
        ("coverage", [start("notes", "tags"), coverage("tags")]),
        ("coverage", [start("notes", "bodies"), coverage(), coverage()]),
        ("coverage", [start("notes", "bodies"), coverage(state_stream="bodies")]),
        ("coverage", [start("notes", "bodies"), coverage(hydrated_keys=["b"])]),
        ("coverage", [start("notes", "bodies"), coverage(required_keys=["a", "a"])]),
        ("coverage", [start("notes", "bodies"), coverage(considered=1, covered=2)]),
        ("record_count", [start(), record(), record(op="delete"), done(1)]),
        ("done_error", [start(), done() | {"status": "failed"}]),
        ("exit_status", [start(), done(code="oops")]),
        ("no_done", [start(), record()]),
    ],
)
def test_the_connector_breaks_a_rule(rule, messages):
    with pytest.raises(ConnectorViolation) as caught:
        play(*messages)
    assert caught.value.rule == rule


@pytest.mark.parametrize(
    ("rule", "messages"),
    [
        ("order", [start(), start()]),
        ("order", [start(), ANSWER]),
        ("interaction", [start(), ASK, ANSWER | {"request_id": "other"}]),
        ("scope", [start("*")]),
        ("scope", [start("notes", "notes")]),
        ("scope", [start("unknown")]),
        ("scope", [start(time_range={"since": "2027-01-01", "until": "2026-01-01"})]),
    ],
)
def test_the_runtime_breaks_a_rule(rule, messages):
    with pytest.raises(RuntimeViolation) as caught:
        play(*messages)
    assert caught.value.rule == rule


@pytest.mark.parametrize(
    "message",
    [
        {"type": "SURPRISE"},
        {"type": "PROGRESS", "message": " "},
        skip(recovery_hint="reboot"),
        skip(recovery_hint={"retryable": True}),
        done(code="Not Snake"),
        record(op="merge"),
    ],
)
def test_a_message_of_the_wrong_shape(message):
    with pytest.raises(ProtocolError, match="message_shape"):
        play(start(), message)


def test_a_valid_narrow_run_commits_its_last_cursor():
    inside = record(book="b1", at="2026-01-01T00:00:00Z", text="x")
    scope = start(resources=["b1", "n2"], time_range=JANUARY, fields=["text"])
    ending = play(
        scope, ASK, ANSWER, inside, state(), record("n2", op="delete"), state(cursor=2), done(2)
    )
    assert ending.cursors == {"notes": '{"at": 2}'}


@pytest.mark.parametrize(
    ("evidence", "ending", "committed"),
    [
        ([coverage()], done(), {"notes", "books"}),
        ([], done(), {"books"}),
        ([coverage(hydrated_keys=[], gap_keys=["a"])], done(), {"books"}),
        (
            [
                {"type": "DETAIL_GAP", "stream": "bodies", "record_key": "a"},
                coverage(hydrated_keys=[], gap_keys=["a"]),
            ],
            done(),
            {"notes", "books"},
        ),
        (
            [
                {"type": "DETAIL_GAP", "stream": "bodies", "record_key": "a"},
                coverage(hydrated_keys=[]),
            ],
            done(),
            {"books"},
        ),
        ([coverage(), skip("tags")], done(code=FAILED), {"books"}),
        ([coverage()], done(code=FAILED), set()),
        ([coverage(), skip("tags")], done(code="other"), set()),
        ([coverage()], done() | {"status": "cancelled"}, set()),
    ],
)
def test_checkpoint_eligibility(evidence, ending, committed):
    everything = start("notes", "tags", "bodies", "books")
    status = int(ending["status"] != "succeeded")
    assert (
        play(everything, state(), state("books"), *evidence, ending, status=status).cursors.keys()
        == committed
    )


@pytest.mark.parametrize(
    ("messages", "status", "verdict"),
    [
        ([start(), record(), state(), done(1)], 0, "valid: succeeded, 1 records, cursors: notes"),
        ([record(), done(1)], 0, "the scope was not checked"),
        ([start(), b"", record(stream="books")], 1, "line 3: scope_stream"),
        ([start(resources=["b1"]), record(book="b2")], 1, "line 2: scope_resources"),
        ([start(), b"{"], 1, "line 2: json"),
        ([start(), record()], 1, "line 2: no_done"),
        ([], 1, "line 1: no_done"),
    ],
)
@pytest.mark.parametrize("with_manifest", [False, True])
def test_the_checker_names_the_line_and_the_rule(
    tmp_path, messages, status, verdict, with_manifest
):
    (tmp_path / "toy.json").write_bytes(DECLARATION)
    options = ["--manifest", tmp_path / "toy.json"] if with_manifest else []
    command = [sys.executable, "-P", "-m", "protocol", *options]
    result = subprocess.run(command, input=jsonl(*messages), capture_output=True)
    assert result.returncode == status
    assert verdict in (result.stdout + result.stderr).decode()
