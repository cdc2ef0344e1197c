"""Slack, slackdump, imports and runs in any order. After every run the five promises must hold."""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from connector.archive.layout import Layout
from connector.formats.importer import Importer
from connector.formats.stated import Stated
from fixtures import archive as tools
from fixtures.archive import T0, ts
from tests.model import oracle
from tests.model.slack import CHANNELS, LOOKBACK, Slack, dump, export
from tests.support import FAMILY, INCOMPLETE, MISSING, STALE, InProcess

KINDS = ["post", "post", "edit", "react", "reply", "broadcast"]

channels = st.sampled_from(CHANNELS)
picks = st.integers(0, 3)
activity = st.lists(
    st.tuples(st.sampled_from(KINDS), channels, picks),
    max_size=4,
)
scopes = st.sampled_from(
    ["whole"] * 5 + ["since", "until", "fields", "messages", "reactions", "scoped", "full"]
)


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.slack, self.workspace = Slack(), InProcess(self.root)
        self.main = self.workspace.main
        self.exports, self.imports = [], self.root / "imports"
        self.workspace.environment["SLACK_IMPORTS"] = str(self.imports)
        self.store = {}
        self.observed = set()
        self.stale = set()
        # Whether anything has gone wrong since every channel was last fetched whole.
        self.troubled = False
        # The copies as the last whole run saw them, while the archives have only grown since.
        self.seen = None
        # The two stated limits: evidence that was erased before any committed run could use it.
        self.uncommitted, self.excused_keys = set(), set()
        self.unseen_holes, self.excused_channels = set(), set()
        # A third: a copy that a cleanup left without its chunk has lost its fetch time.
        self.undated = set()

    def teardown(self):
        shutil.rmtree(self.root)

    @property
    def folders(self):
        return [self.main, *(self.workspace.scoped(channel) for channel in CHANNELS)]

    @initialize(interrupted=st.none() | channels, resumed=st.booleans())
    def begin(self, interrupted, resumed):
        for channel in CHANNELS * 3:
            self.slack.post(channel)
        self.archive([], interrupted)
        if resumed:
            self.resume([], None, then="whole", commit=True)

    @rule(channel=channels)
    def join_or_leave(self, channel):
        self.troubled |= channel in self.slack.joined
        self.slack.joined ^= {channel}

    @rule(events=activity, interrupted=st.none() | channels)
    def archive(self, events, interrupted):
        self.slack.happen(events)
        self.sweep("archive", dict.fromkeys(CHANNELS, 0), interrupted)

    @rule(
        events=activity,
        interrupted=st.none() | channels,
        then=st.none() | scopes,
        commit=st.booleans(),
    )
    def resume(self, events, interrupted, then, commit):
        self.slack.happen(events)
        newest = oracle.newest_in_history(self.main)
        if newest:
            self.sweep("resume", {c: n - LOOKBACK for c, n in sorted(newest.items())}, interrupted)
        if then:
            self.run(then, 0, commit)

    @rule(
        channel=channels,
        pick=picks,
        kind=st.sampled_from(["edit", "react"]),
        scope=scopes,
        commit=st.booleans(),
    )
    def change_and_take_back(self, channel, pick, kind, scope, commit):
        self.archive([(kind, channel, pick)], None)
        self.run(scope, pick, commit)
        self.archive([(kind, channel, pick)], None)

    def sweep(self, command, floors, interrupted):
        had_messages = set(oracle.newest_in_history(self.main))
        finished = dump(self.slack, self.main, command, floors, interrupted)
        if interrupted in floors and interrupted in self.slack.joined:
            self.troubled = True
            self.unseen_holes.add(interrupted)
            self.stale -= {*finished, interrupted}
        else:
            self.stale = had_messages - finished
            self.troubled |= bool(self.stale)

    @rule(events=activity, channel=channels)
    def backfill(self, events, channel):
        self.slack.happen(events)
        folder = self.workspace.scoped(channel)
        self.stale -= dump(self.slack, folder, f"archive|{channel}", {channel: 0})

    @rule(
        events=activity,
        wanted=st.sets(channels, min_size=1),
        later=st.booleans(),
        then=st.none() | scopes,
    )
    def import_export(self, events, wanted, later, then):
        """With `later`, newer copies are fetched between the export and its import."""
        self.slack.happen(events)
        folder = export(self.slack, self.root, wanted)
        if later:
            self.archive(events, None)
        layout = Layout(self.main, self.imports)
        Importer(layout, None, Stated(), None, lambda *_: None).run([folder])
        self.exports.append(folder)
        if then:
            self.run(then, 0, commit=True)

    @rule(by_key=st.booleans())
    def dedupe(self, by_key):
        tools.dedupe(self.main, by_key)
        self.erased()

    @rule()
    def cleanup(self):
        tools.cleanup(self.main)
        self.undated |= oracle.without_chunk(self.main)
        self.erased()

    @rule(events=activity, interrupted=st.none() | channels)
    def rebuild(self, events, interrupted):
        shutil.rmtree(self.main)
        self.erased()
        self.archive(events, interrupted)

    def erased(self):
        self.seen, self.stale = None, set()
        self.excused_keys |= self.uncommitted
        self.excused_channels |= self.unseen_holes

    @rule()
    def heal(self):
        self.slack.joined = set(CHANNELS)
        self.archive([], None)
        self.troubled = False
        self.run("whole", 0, commit=True)

    @rule(scope=scopes, pick=picks, commit=st.sampled_from([True, True, False]))
    def run(self, scope, pick, commit):
        everything = oracle.copies(self.folders, self.exports)
        wanted, options = self.request(scope, pick, everything)
        if wanted is None:
            return
        before = self.snapshot()
        result = self.workspace.run(commit=commit, **options)
        assert self.snapshot() == before, "an archive was written to"
        for record in result.of("RECORD"):
            self.write(record)
        if not commit or scope == "reactions":
            self.uncommitted |= {r["data"].get("message_id", r["key"]) for r in result.of("RECORD")}
        if not commit:
            return
        self.check_delivered(wanted, everything, scope)
        if scope != "reactions":
            again = self.workspace.run(**options | {"mode": "incremental"})
            assert not again.of("RECORD"), "an unchanged archive was sent again"
            if scope in ("whole", "full"):
                assert not self.workspace.messages_read, "an unchanged archive was read again"
            assert again.gaps == result.gaps, "a gap was named only once"
        if scope in ("whole", "full"):
            self.check_named(result, everything)
            if scope == "whole" and self.seen is not None:
                self.check_only_changes(result, everything)
            self.seen, self.uncommitted, self.unseen_holes = everything, set(), set()
        elif scope == "fields":
            self.seen = None

    def request(self, scope, pick, everything):
        """The keys that the run must deliver, and how to start it."""
        edge = T0 + self.slack.now * (pick + 1) // 5
        moment = datetime.fromtimestamp(edge, UTC).isoformat()
        if scope in ("since", "until"):
            keys = [k for k in everything if (float(k[3:]) >= edge) == (scope == "since")]
            return keys, {"time_range": {scope: moment}}
        if scope == "scoped":
            folder = self.workspace.scoped(channel := CHANNELS[pick % 3])
            return list(oracle.copies([folder])) if folder.exists() else None, {
                "resources": [channel]
            }
        return list(everything), {
            "whole": {"streams": FAMILY},
            "full": {"mode": "full_refresh"},
            "fields": {"fields": ["text"]},
            "messages": {"streams": ["messages"]},
            "reactions": {"streams": ["reactions"]},
        }[scope]

    def write(self, record):
        if record.get("op") == "delete":
            assert record["stream"] != "messages", "a message was deleted"
            self.store.pop(record["key"], None)
        else:
            self.store[record["key"]] = record["data"]

    def check_delivered(self, wanted, everything, scope):
        undated = {key for key, _ in self.undated & oracle.newest_copies(self.main)}
        excused_keys = self.excused_keys | undated
        for key in wanted:
            newest, excused = everything[key][-1], key in excused_keys
            if scope != "reactions":
                assert key in self.store, f"{key} was not delivered"
                fields = 1 if scope == "fields" else 3
                stored = oracle.stored_essence(self.store[key])[:fields]
                assert excused or stored == oracle.essence(newest)[:fields], f"{key} is outdated"
            if scope != "messages" and not excused:
                users = {r["user_id"] for r in self.store.values() if r.get("message_id") == key}
                once_shown = {user for copy in everything[key] for user in oracle.reactions(copy)}
                assert users & once_shown == oracle.reactions(newest), f"{key} has wrong reactions"

    def check_named(self, result, everything):
        present = oracle.channels(self.folders) | {key[:2] for key in everything}
        self.observed |= present
        gaps = {reason: set(ids) for reason, ids in result.gaps.items()}
        assert gaps.get(MISSING, set()) >= self.observed - present, "a lost channel was not named"
        assert gaps.get(STALE, set()) >= self.stale, "an unreached channel was not named"
        short = oracle.with_short_threads(everything)
        undated = {key[:2] for key, _ in self.undated & oracle.newest_copies(self.main)}
        assert gaps.get(INCOMPLETE, set()) >= short - undated, "short thread"
        named = set().union(*gaps.values())
        for channel in set(CHANNELS) - named - self.excused_channels:
            held = [f"{channel}:{ts(n)}" in self.store for n in self.slack.history(channel)]
            assert held == sorted(held, reverse=True), f"{channel} has a silent hole"
        assert self.troubled or gaps in ({}, {INCOMPLETE: short}), f"false alarm: {gaps}"

    def check_only_changes(self, result, everything):
        for key in result.data():
            if key in self.seen:
                since = everything[key][len(self.seen[key]) - 1 :]
                assert len(set(map(oracle.essence, since))) > 1, f"{key} was sent unchanged"

    def snapshot(self):
        return [path.read_bytes() for path in sorted(self.root.rglob("slackdump.sqlite"))]

    @invariant()
    def public_cursor_is_never_ahead_of_the_store(self):
        for channel, last in (
            self.workspace.state.get("messages", {}).get("channel_last_ts", {}).items()
        ):
            assert f"{channel}:{last}" in self.store
