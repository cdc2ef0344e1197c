"""A Slack for the stand-in slackdump to dump, and a Web API on loopback."""

import json
import shlex
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from fixtures.archive import msg
from tests.support import ROOT

TOKEN, COOKIE = "xoxc-1234-very-secret", "xoxd-also/secret+"


class World:
    def __init__(self, folder):
        self.folder = folder / "world"
        self.folder.mkdir()
        self.channels, self.faults = {}, {}
        binary = self.folder / "slackdump"
        command = f"PYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.quote(sys.executable)}"
        binary.write_text(f'#!/bin/sh\n{command} -m fixtures.slackdump "$@"\n')
        binary.chmod(0o700)
        self.environment = {
            "STAND_IN_SLACK": str(self.folder / "slack.json"),
            "SLACKDUMP_BIN": str(binary),
            "SLACK_WORKSPACE": "acme",
            "SLACK_TOKEN": TOKEN,
            "SLACK_COOKIE": COOKIE,
        }

    def set(self, channel, messages=(), lost=False, **info):
        messages = [msg(m) if isinstance(m, int) else m for m in messages]
        self.channels[channel] = {"messages": messages, "info": info, "lost": lost}
        self.fail(**self.faults)

    def fail(self, **faults):
        self.faults = faults
        (self.folder / "slack.json").write_text(
            json.dumps({"channels": self.channels, "faults": faults})
        )

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]

    @property
    def fetches(self):
        return [call["argv"] for call in self.calls if call["argv"][0] in ("archive", "resume")]

    def hanging_pid(self):
        file = self.folder / "hanging"
        return int(file.read_text() or 0) if file.exists() else None


EMPTY = {"ok": True, "items": [], "usergroups": [], "reminders": [], "channel": {}}


@contextmanager
def web_api():
    """`server.answers` maps a method to a function of its parameters: a body, or a 429's wait."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            method, parameters = self.path.strip("/"), dict(parse_qsl(body))
            server.requests.append((method, parameters, self.headers))
            answer = server.answers.get(method, lambda _: EMPTY)(parameters)
            limited = isinstance(answer, int)
            self.send_response(429 if limited else 200)
            self.send_header("Content-Type", "application/json")
            if limited:
                self.send_header("Retry-After", str(answer))
            self.end_headers()
            self.wfile.write(
                json.dumps({"ok": False, "error": "ratelimited"} if limited else answer).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
