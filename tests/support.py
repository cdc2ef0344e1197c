"""Driving the connector and the command line as their users do."""

import hashlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from connector import manifest
from connector.archive.database import Archive
from connector.archive.queries import MESSAGES, MESSAGES_BY_ID
from connector.main import serve
from protocol import lines
from protocol.run import RunChecker
from tests import forked

ROOT = Path(__file__).parents[1]
CONNECTOR = [sys.executable, "-P", "-m", "connector"]
HIGHWATER = [sys.executable, "-P", "-m", "highwater"]
FAMILY = ("messages", "reactions", "message_attachments")
ENTITIES = (
    "workspace",
    "channels",
    "channel_stats",
    "channel_memberships",
    "users",
    "files",
    "canvases",
)
MANIFEST = manifest.build()

MISSING = "source_partition_missing"
INCOMPLETE = "source_partition_incomplete"
STALE = "source_partition_stale"
WITHHELD = "cursor_fallback_withheld"
UNREADABLE = "record_unreadable"


def start(streams=FAMILY, state=None, mode="incremental", **limits):
    """`limits` apply to `messages`. A stream is a name or a whole scope entry."""
    scope = [{"name": s} if isinstance(s, str) else s for s in streams]
    scope = [s | limits if s["name"] == "messages" else s for s in scope]
    envelope = {
        "type": "START",
        "collection_mode": mode,
        "scope": {"streams": scope},
        "state": state,
    }
    return json.dumps(envelope).encode() + b"\n"


class Transcript:
    """A connector's output. Given its input too, the whole run is checked against the protocol."""

    def __init__(self, output, status, sent=None):
        self.raw, self.status = output, status
        self.messages = [json.loads(line) for line in output.splitlines()]
        self.done = self.messages[-1]
        self.error = self.done.get("error")
        self.cursors = {}
        if sent:
            run, replies = RunChecker(MANIFEST), iter(sent.splitlines())
            run.runtime_sent(lines.decode(next(replies)))
            for line, message in zip(output.splitlines(), self.messages, strict=True):
                run.connector_sent(lines.decode(line))
                if message["type"] == "INTERACTION":
                    run.runtime_sent(lines.decode(next(replies)))
            self.cursors = {s: json.loads(c) for s, c in run.exited(status).cursors.items()}

    def of(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    def data(self, stream="messages"):
        return {
            r["key"]: r["data"]
            for r in self.of("RECORD")
            if r["stream"] == stream and "op" not in r
        }

    @property
    def sent(self):
        """The message numbers that were sent, by channel."""
        sent = {}
        for data in self.data().values():
            sent.setdefault(data["channel_id"], []).append(int(float(data["ts"])) - 1_700_000_000)
        return sent

    @property
    def deleted(self):
        return [record["key"] for record in self.of("RECORD") if record.get("op") == "delete"]

    @property
    def gaps(self):
        skips = [(skip["reason"], skip.get("diagnostics", {})) for skip in self.of("SKIP_RESULT")]
        return {r: d.get("missing_channel_ids", d.get("channel_ids")) for r, d in skips}

    @property
    def quiet(self):
        return self.status == 0 and not self.of("RECORD") and not self.gaps


class Workspace:
    """Archives in the usual layout, and the state that a runtime would keep for them."""

    def __init__(self, root):
        self.home = root / "slack" / "acme"
        self.main = self.home / "archive"
        self.state = {}
        self.environment = {
            "PDPP_CONNECTOR_ARTIFACT_ROOT": str(root),
            "SLACK_WORKSPACE": "acme",
            "PDPP_SLACK_SKIP_SLACKDUMP": "1",
        }

    @property
    def cursor(self):
        return self.state["messages"]

    def scoped(self, *channels):
        compact = json.dumps(sorted(channels), separators=(",", ":"))
        return self.home / "archive-scoped" / hashlib.sha256(compact.encode()).hexdigest()[:12]

    def run(self, streams=FAMILY, *, commit=True, ok=True, reply=b"", **options):
        sent = start(streams, self.state or None, **options) + reply
        result = Transcript(*self.exchange(sent), sent)
        assert (result.status == 0) == ok, result.done
        if commit:
            self.state |= result.cursors
        return result

    def exchange(self, sent):
        done = forked.run("connector", input=sent, variables=self.environment)
        assert done.stderr == b""
        return done.stdout, done.returncode


class InProcess(Workspace):
    """Runs the connector in this process, and counts what its latest run read."""

    def exchange(self, sent):
        self.rows_read = self.messages_read = self.steps = 0
        rows = Archive.rows

        def step():
            self.steps += 1

        def counted(archive, sql, parameters=()):
            if archive._db:
                archive._db.set_progress_handler(step, 100)
            for row in rows(archive, sql, parameters):
                self.rows_read += 1
                self.messages_read += sql in (MESSAGES, MESSAGES_BY_ID)
                yield row

        output = io.BytesIO()
        with patch.object(Archive, "rows", counted):
            status = serve(io.BytesIO(sent), output, self.environment)
        return output.getvalue(), status


class Highwater:
    def __init__(self, store):
        self.store = store

    def words(self, *words):
        return [*HIGHWATER, *map(str, words), "--store", self.store]

    def __call__(self, *words, status=0, **options):
        """What the command printed, on stdout and then on stderr."""
        done = self._run(words, status, options)
        return done.stdout + done.stderr

    def json(self, *words, status=0, **options):
        return json.loads(self._run([*words, "--json"], status, options).stdout)

    def _run(self, words, status, options):
        """`variables` add to the environment. Any other option is one of `subprocess.run`."""
        command = self.words(*words)
        if options.keys() - {"variables"}:
            options = {"stdin": subprocess.DEVNULL, "timeout": 120} | options
            done = subprocess.run(command, capture_output=True, text=True, **options)
        else:
            done = forked.run("highwater", command[len(HIGHWATER) :], **options)
            done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done


def eventually(condition):
    """Waits for something that another process does, and returns it."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
