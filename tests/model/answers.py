"""Slack, slackdump, imports, runs and a real store in any order. Promise 6 must hold at every step.

If a search says `complete` for a window, it has found what a naive search of the archives finds.
"""

import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec import Raw

from fixtures import archive as tools
from fixtures.archive import T0
from highwater import Highwater, InvalidRequest
from highwater.collect.reports import RunPlan
from highwater.collect.runs import Job
from highwater.connection import Connection, ConnectionSettings
from protocol import lines
from protocol.batches import batches
from protocol.messages import Start
from protocol.run import RunChecker
from runner import collector, scopes
from runner.collector import BINDINGS
from runner.operator import Operator
from runner.store import Store
from runner.store.runs import Failure
from tests.model import oracle
from tests.model.machine import activity, channels, picks
from tests.model.slack import CHANNELS, LOOKBACK, Slack, dump, export
from tests.support import FAMILY, MANIFEST, InProcess

WORDS = {"A": "red fox", "B": "blue jay"}


class SlackWithBots(Slack):
    def message(self, channel, n):
        """The words of a post are in a different place for each of six posts in a row."""
        message = super().message(channel, n)
        words = WORDS[message["text"]]
        first, second = words.split()
        places = [
            {"text": words},
            {"text": f"*{first}* <https://example.com|{second}>"},
            {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": words}}]},
            {"attachments": [{"title": words}]},
            {"attachments": [{"fields": [{"title": "Seen", "value": words}]}]},
            {"files": [{"id": f"F{n}", "name": words}]},
        ]
        # `words` is for the oracle. The connector knows no such key.
        return message | {"text": "", "blocks": None, "words": words} | places[n % len(places)]


class Answers(RuleBasedStateMachine):
    streams = (*FAMILY, "message_contents")
    # So that a test can tell that the check was made at all.
    complete_answers = 0

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.slack, self.workspace = SlackWithBots(), InProcess(self.root)
        self.main, self.location = self.workspace.main, str(self.root / "store.sqlite")
        self.window, self.exports = (None, None), []
        # The stated limit: a failed run stored a change, and that copy was then erased.
        self.uncommitted, self.excused = set(), set()

    def teardown(self):
        shutil.rmtree(self.root)

    @property
    def folders(self):
        return [self.main, *(self.workspace.scoped(channel) for channel in CHANNELS)]

    @initialize(first_load=st.sampled_from(["whole", "whole", "messages", "dies"]))
    def begin(self, first_load="whole"):
        for channel in CHANNELS * 4:
            self.slack.post(channel)
        self.archive([], None)
        self.collect(first_load, 0)

    @rule(channel=channels)
    def join_or_leave(self, channel):
        self.slack.joined ^= {channel}

    @rule(events=activity, interrupted=st.none() | channels)
    def archive(self, events, interrupted):
        self.slack.happen(events)
        dump(self.slack, self.main, "archive", dict.fromkeys(CHANNELS, 0), interrupted)

    @rule(events=activity, interrupted=st.none() | channels)
    def resume(self, events, interrupted):
        self.slack.happen(events)
        if newest := oracle.newest_in_history(self.main):
            floors = {channel: n - LOOKBACK for channel, n in sorted(newest.items())}
            dump(self.slack, self.main, "resume", floors, interrupted)

    @rule(events=activity, channel=channels)
    def backfill(self, events, channel):
        self.slack.happen(events)
        dump(self.slack, self.workspace.scoped(channel), f"archive|{channel}", {channel: 0})

    @rule(events=activity, interrupted=st.none() | channels)
    def rebuild(self, events, interrupted):
        shutil.rmtree(self.main)
        self.excused |= self.uncommitted
        self.archive(events, interrupted)

    @rule(events=activity, wanted=st.sets(channels, min_size=1), is_collected=st.booleans())
    def import_export(self, events, wanted, is_collected):
        self.slack.happen(events)
        self.exports.append(export(self.slack, self.root, wanted))
        Highwater(self.location).plan_import(self.exports[-1])
        if is_collected:
            self.collect("whole", 0)

    @rule()
    def dedupe(self):
        tools.dedupe(self.main, by_key=True)
        self.excused |= self.uncommitted

    @rule(pick=picks, stream=st.sampled_from(["messages", "message_contents"]))
    def remove_a_row(self, pick, stream):
        with Store(self.location) as store:
            if rows := store.records.page("default", stream, 99):
                sql = "DELETE FROM records WHERE stream = ? AND record_key = ?"
                store.db.query(sql, [stream, rows[pick * 3 % len(rows)].key])

    @rule(since=st.none() | picks, until=st.none() | picks)
    def ask_about_another_time(self, since, until):
        """`since` lies in the earlier half of all time, and `until` in the later."""
        self.window = (
            None if since is None else self.slack.now * since // 8,
            None if until is None else self.slack.now * (until + 5) // 8,
        )

    @rule(
        kind=st.sampled_from(["whole", "whole", "whole", "full", "scoped", "messages", "dies"]),
        pick=picks,
    )
    def collect(self, kind, pick):
        channel = CHANNELS[pick % 3]
        if kind == "scoped" and not self.workspace.scoped(channel).exists():
            return
        streams = ["messages"] if kind == "messages" else self.streams
        scope = scopes.build(streams, {"messages": [channel]} if kind == "scoped" else None)
        mode = "full_refresh" if kind == "full" else "incremental"
        source = ConnectionSettings(workspace="acme", root=str(self.root))
        plan = RunPlan(trigger="model", full=kind == "full", offline=True, settings=source)
        # As `runner.collector.collect` does it, with the connector in this process.
        with Store(self.location) as store:
            job = Job(store, Connection(self.location, "default"), plan, Operator())
            self.workspace.environment = job.connector.environment
            run = store.runs.begin("slack", "default", "model", scope, mode)
            rows, cursors = self.run_connector(store, job, scope, mode)
            if kind == "dies":
                rows, run.failure = rows[: len(rows) // 2], Failure("killed", "")
                self.uncommitted |= {":".join(row.key.split(":")[:2]) for row in rows}
            elif kind in ("whole", "full"):
                self.uncommitted = set()
            for batch in batches(rows, 7):
                collector.prepare(store, "slack", "default", job, list(batch))()
            run.records = len(rows)
            if run.failure:
                store.runs.finish(run, {})
            else:
                store.runs.finish(run, cursors, then=job.succeeded)
                job.finish()

    def run_connector(self, store, job, scope, mode):
        state = {stream: Raw(cursor) for stream, cursor in store.state("default").items()}
        start = Start(scope, None, mode, state, {name: {} for name in BINDINGS})
        output, status = self.workspace.exchange(lines.encode(job.starting(start)))
        rules = RunChecker(MANIFEST)
        rules.runtime_sent(start)
        rows = [rules.connector_sent(lines.decode(line)) for line in output.splitlines()]
        ending = rules.exited(status)
        # A run that fails commits no cursor, and then no answer would ever be checked.
        assert ending.done.status == "succeeded", ending.done.error
        return list(filter(None, rows)), ending.cursors

    def search(self, channel, words, since, until):
        """The verdict, and the keys that were found."""
        highwater = Highwater(self.location)
        if self.slack.now % 4 < 2:
            answer = highwater.messages(
                channel or (), since=since, until=until, grep=words, limit=999
            )
        else:
            since = since and (since - timedelta(microseconds=1)).isoformat()
            filters = {"in": channel, "after": since, "before": until and until.isoformat()}
            query = " ".join(f"{name}:{value}" for name, value in filters.items() if value)
            try:
                answer = highwater.search(f'"{words}" {query}', limit=999, sort="newest")
            except InvalidRequest:  # no run has seen the channel
                return "unknown", set()
        return answer.coverage.verdict, {message.id for message in answer.data}

    @invariant()
    def complete_means_complete(self):
        since, until = (None if n is None else T0 + n for n in self.window)
        ends = [end and datetime.fromtimestamp(end, UTC) for end in (since, until)]
        newest = {
            key: copies[-1]["words"]
            for key, copies in oracle.copies(self.folders, self.exports).items()
            if (since or 0) <= float(key[3:]) < (until or 2**53) and key not in self.excused
        }
        words = WORDS["AB"[self.slack.now % 2]]
        for channel in (None, CHANNELS[self.slack.now % 3]):
            verdict, found = self.search(channel, words, *ends)
            if verdict == "complete":
                Answers.complete_answers += 1
                asked = {key for key in newest if channel in (None, key[:2])}
                # The store also keeps messages that the archives have lost since.
                assert found & asked == {key for key in asked if newest[key] == words}, (
                    "false complete"
                )
