"""A connector that has nothing to do with Slack: its manifest and its messages."""

import json

from protocol import manifest

PROPERTIES = {name: {"type": "string"} for name in ("id", "book", "at", "text", "mood")}
SCHEMA = {"type": "object", "required": ["id"], "properties": PROPERTIES}


def stream(name, **more):
    return {
        "name": name,
        "semantics": "mutable_state",
        "primary_key": ["id"],
        "schema": SCHEMA,
        **more,
    }


def declare(*streams, **more):
    usual = {
        "protocol_version": "0.1.0",
        "connector_id": "toy",
        "version": "1",
        "display_name": "Toy",
    }
    return json.dumps(usual | {"streams": streams} | more).encode()


DECLARATION = declare(
    stream("notes", consent_time_field="at", selection={"resource_field": "book"}),
    stream("tags", state_stream="notes", coverage_strategy="checkpoint_window"),
    stream("bodies", parent_streams=["notes"], coverage_strategy="parent_detail_accounting"),
    stream("books"),
    capabilities={"human_interaction": ["credentials"]},
)
MANIFEST = manifest.load(DECLARATION)
ASK = {"type": "INTERACTION", "request_id": "q", "kind": "credentials", "message": "Who?"}


def start(*names, **limits):
    return {
        "type": "START",
        "scope": {"streams": [{"name": n, **limits} for n in names or ["notes"]]},
    }


def record(key="n1", stream="notes", op=None, **data):
    envelope = {
        "type": "RECORD",
        "stream": stream,
        "key": key,
        "emitted_at": "2026-01-01T00:00:00Z",
    }
    return envelope | {"data": {"id": key} | data} | ({"op": op} if op else {})


def state(stream="notes", cursor=1):
    return {"type": "STATE", "stream": stream, "cursor": {"at": cursor}}


def done(count=0, code=None):
    ending = {"status": "failed", "error": {"message": "no", "retryable": False, "code": code}}
    return {"type": "DONE", "status": "succeeded", "records_emitted": count} | (
        ending if code else {}
    )


def jsonl(*messages):
    return b"".join(
        (m if isinstance(m, bytes) else json.dumps(m).encode()) + b"\n" for m in messages
    )
