"""A model of answers over a sequence of exports. Of Highwater, it uses only the public class.

`Slack` is a year of a workspace, and the oracle. An `Export` is what someone took from it, with
its faults. `play` imports a sequence, and after each import puts the same questions. To check one
more rule, add a function to ANSWER_CHECKS or to RUN_CHECKS. Days are numbered from 1 January 2023.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta

from fixtures.export import USERS, write_folder
from highwater import Highwater

FIRST, DAY, YEAR = date(2023, 1, 1), 86_400, 360
EPOCH = int(datetime(2023, 1, 1, tzinfo=UTC).timestamp())
INDEXES = {"public": "channels.json", "private": "groups.json", "direct": "dms.json"}
WORD = "zeppelin"
BY_SLACKDUMP = {"replace_original": False, "room": None}


@dataclass
class Channel:
    id: str
    kind: str = "public"
    created: int = 0
    archived: int = YEAR + 1
    renamed: int = YEAR + 1
    # By day.
    messages: dict = field(default_factory=dict)
    pins: list = field(default_factory=list)
    topic_set: int = 0

    def name(self, day):
        return f"{'new' if day > self.renamed else 'old'}-{self.id.lower()}"


@dataclass(frozen=True)
class Export:
    since: int
    until: int
    kinds: tuple = tuple(INDEXES)
    # The channels that slackdump was given. None for Slack's own export.
    chosen: tuple | None = None
    dropped: tuple = ()
    # Slack's retention hides what is before this day.
    kept_from: int = 0
    # Pairs of a channel and a day.
    lost_days: tuple = ()
    lost_folders: tuple = ()

    @property
    def is_faulty(self):
        return bool(self.dropped or self.kept_from or self.lost_days or self.lost_folders)

    @property
    def is_narrowed(self):
        return self.chosen is not None or len(self.kinds) < len(INDEXES)

    def should_list(self, channel):
        is_chosen = self.chosen is None or channel.id in self.chosen
        return is_chosen and channel.kind in self.kinds and channel.created < self.until

    def lists(self, channel):
        """Some exports leave out the channels that were archived before them."""
        is_long_archived = channel.archived < self.since and self.until % 60
        return self.should_list(channel) and not (channel.id in self.dropped or is_long_archived)


class Slack:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # How much later than in UTC its days begin.
        self.zone = self.random.choice([0, 8, -9]) * 3_600
        day = self.random.randrange
        channels = [
            Channel("C0GENERAL"),
            Channel("C0OPS", renamed=day(YEAR)),
            Channel("C0LATE", created=day(20, 300)),
            Channel("C0OLD", archived=day(40, 300)),
            Channel("G0SECRET", "private"),
            Channel("D0PAIR", "direct"),
        ]
        self.channels = {channel.id: channel for channel in channels}
        for channel in channels:
            self.post(channel.id, channel.created, subtype="channel_join")
            for day in range(channel.created + 1, min(channel.archived, YEAR)):
                is_busy = channel.id == "C0GENERAL" and day % 7 < 5
                if is_busy or self.random.random() < 0.08:
                    self.post(channel.id, day)
            if channel.archived < YEAR:
                self.post(channel.id, channel.archived, subtype="channel_archive")

    def post(self, channel, day, **fields):
        """A day keeps its first message. The year begins and ends alike in every zone."""
        hours = (0, 24) if 0 < day < YEAR - 1 else (10, 15)
        second = self.random.randrange(hours[0] * 3_600, hours[1] * 3_600)
        ts = f"{EPOCH + day * DAY + self.zone + second}.000100"
        message = {"type": "message", "user": "U0001", "ts": ts, "text": f"{WORD} {day}"}
        message = self.channels[channel].messages.setdefault(day, message)
        message |= fields
        return message

    def leave_a_sign(self, channel, day, sign):
        """A message on that day, and something else that shows it."""
        ts, its = self.post(channel, day)["ts"], self.channels[channel]
        if sign == "pin":
            its.pins.append(ts)
        elif sign == "huddle":
            self.post(channel, day, subtype="huddle_thread", room={"name": "standup"})
        elif sign == "topic":
            its.topic_set = int(float(self.post(channel, day, subtype="channel_topic")["ts"]))
        else:
            link = f"https://acme.slack.com/archives/{channel}/p{ts.replace('.', '')}"
            shared = {"from_url": link} if sign == "link" else {"channel_id": channel, "ts": ts}
            self.post("C0GENERAL", day + 1).setdefault("attachments", []).append(shared)

    def write(self, export, folder):
        files = {INDEXES[kind]: [] for kind in export.kinds}
        files["users.json"] = [user | {"team_id": "T0001"} for user in USERS]
        if export.chosen is None:
            files["integration_logs.json"] = []
        for channel in filter(export.lists, self.channels.values()):
            name = channel.id if channel.kind == "direct" else channel.name(export.until)
            files[INDEXES[channel.kind]].append(self._entry(channel, name, export.until))
            for day, message in channel.messages.items():
                is_lost = channel.id in export.lost_folders or (channel.id, day) in export.lost_days
                if max(export.since, export.kept_from) <= day < export.until and not is_lost:
                    files[f"{name}/{on(day)}.json"] = [
                        message | BY_SLACKDUMP if export.chosen else message
                    ]
        name = f"Acme Slack export {on(export.since)} - {on(export.until - 1)}"
        return write_folder(folder / name, files.items())

    def _entry(self, channel, name, day):
        created = int(float(channel.messages[channel.created]["ts"]))
        if channel.kind == "direct":
            return {"id": channel.id, "created": created, "members": ["U0001", "U0002"]}
        return {
            "id": channel.id,
            "name": name,
            "created": created,
            "is_archived": channel.archived < day,
            "pins": [{"id": ts, "type": "C"} for ts in channel.pins],
            "topic": {"value": "news", "last_set": channel.topic_set},
        }


def on(day):
    return FIRST + timedelta(day)


def sequence(slack, *, is_healthy):
    """Exports from the workspace's first day, some of which overlap, in any order."""
    choose, exports, since = slack.random, [], 0
    slack.leave_a_sign("C0GENERAL", choose.randrange(3, YEAR - 3), "huddle")
    while since < YEAR:
        until = min(since + choose.choice([60, 90, 120]), YEAR)
        export = Export(max(since - choose.choice([0, 0, 30]), 0), until)
        if choose.random() < 0.2:
            chosen = replace(export, chosen=("C0GENERAL", "C0OPS"))
            export = choose.choice([chosen, replace(export, kinds=("public",))])
        if is_healthy or choose.random() < 0.3:
            exports.append(export)
        elif not exports or choose.random() < 0.85:
            exports.append(_with_a_fault(slack, export))
        since = until
    if not is_healthy and choose.random() < 0.3:
        again = choose.choice(exports)
        exports.append(Export(again.since, again.until))
    return choose.sample(exports, len(exports))


def _with_a_fault(slack, export):
    """Only those that the exports can reveal."""
    choose = slack.random
    fault = choose.choice(["drop", "retention", "day", "folder"])
    if fault == "drop":
        return replace(export, dropped=(choose.choice(["C0OPS", "C0LATE", "G0SECRET", "D0PAIR"]),))
    if fault == "retention" and export.until - export.since >= 60:
        return replace(export, kept_from=choose.randrange(export.since + 25, export.until - 25))
    day = choose.randrange(export.since + 3, export.until - 3)
    # Only the last change of a topic is listed.
    signs = ["pin", "share", "link"] + ["topic"] * (not slack.channels["C0OPS"].topic_set)
    slack.leave_a_sign("C0OPS", day, choose.choice(signs))
    if fault == "day":
        return replace(export, lost_days=(("C0OPS", day),))
    return replace(export, lost_folders=("C0OPS",))


@dataclass
class Step:
    """The state after an import."""

    slack: Slack
    exports: list
    api: Highwater
    run: object

    @property
    def known(self):
        """No export can reveal a channel that none of them lists."""
        channels = self.slack.channels.values()
        return [c for c in channels if any(export.lists(c) for export in self.exports)]

    @property
    def has_skipped_time(self):
        days = {day for export in self.exports for day in range(export.since, export.until)}
        return len(days) <= max(days) - min(days)

    def dropped_days(self, channel):
        """Those of Slack's own exports that lack the channel after one that had it in use."""
        listed = [export for export in self.exports if export.lists(channel)]
        days = set()
        for export in self.exports:
            end = max((e.until for e in listed if e.until < export.until), default=0)
            is_expected = export.chosen is None and export.should_list(channel)
            if is_expected and export not in listed and 0 < end <= channel.archived:
                days.update(range(max(end, export.since), export.until))
        return days - {day for e in listed for day in range(e.since, e.until)}


@dataclass
class Answer:
    # The channels asked about, and by channel and `ts` the text of what was found.
    channels: list
    found: dict
    # Whether the question gave its own span.
    is_bounded: bool
    coverage: object


def answers(step):
    api, known = step.api, step.known

    def answer(channels, result, is_bounded=False):
        found = {(m.channel_id, m.ts): m.display_text for m in result.data}
        return Answer(channels, found, is_bounded, result.coverage)

    yield answer(known, api.messages(limit=9_999))
    for channel in known:
        yield answer([channel], api.messages(channel.id, limit=9_999))
    # Short spans, so that one gap does not excuse another.
    spans = {
        (day, day + 30) for export in step.exports for day in (export.since, export.until - 30)
    }
    spans |= {(day, day + 1) for export in step.exports for _, day in export.lost_days}
    for since, until in sorted(spans):
        query = f"{WORD} after:{on(since - 1)} before:{on(until)}"
        yield answer(known, api.search(query, limit=9_999), is_bounded=True)


def complete_means_complete(step, answer):
    """For the span that the answer states. A channel that it does not name is complete."""
    coverage = answer.coverage
    since, until = (_seconds(end) for end in (coverage.since, coverage.until))
    doubted = {channel.channel_id for channel in coverage.channels}
    assert bool(doubted) == (coverage.verdict != "complete"), coverage
    for channel in (channel for channel in answer.channels if channel.id not in doubted):
        for day, message in channel.messages.items():
            if (since or 0) <= float(message["ts"]) < (until or float("inf")):
                text = answer.found.get((channel.id, message["ts"]), "")
                is_found = WORD in text and message.get("room", {"name": ""})["name"] in text
                assert is_found, f"false complete: {channel.id} on {on(day)}, {step.exports}"


def the_span_runs_to_the_newest_data(step, answer):
    """A name has no time zone, and an export whose last days are quiet may have been made early."""
    if not answer.is_bounded:
        last = max(step.exports, key=lambda export: export.until)
        days = [day for day in step.slack.channels["C0GENERAL"].messages if day < last.until]
        newest = EPOCH + min(last.until - 1, max(days)) * DAY - max(-step.slack.zone, 0)
        until = _seconds(answer.coverage.until)
        assert (until or 0) >= newest, f"false complete: it ends early, {step.exports}"


def absent_kinds_are_admitted(step):
    kinds = {channel.kind for channel in step.known}
    told = {kind.removesuffix("_message") for kind in step.api.search("zebra").coverage.kinds}
    assert told == kinds, f"false complete: it claims {told}"
    for kind, query in (("private", "is:private"), ("direct", "is:dm")):
        verdict = step.api.search(query).coverage.verdict
        assert (verdict == "unknown") == (kind not in kinds), f"false complete: {query}"


def a_whole_history_is_complete(step, answer):
    exports = step.exports
    is_whole = not any(export.is_faulty or export.is_narrowed for export in exports)
    is_whole &= all(e.lists(c) for e in exports for c in answer.channels if e.should_list(c))
    if is_whole and not step.has_skipped_time and min(e.since for e in exports) == 0:
        # A name has no time zone, so the very ends of the history can be in doubt.
        gaps = [gap for channel in answer.coverage.channels for gap in channel.gaps]
        alarms = [gap.message for gap in gaps if gap.cause != "after_last_fetch"]
        assert not alarms, f"false alarm: {alarms}, {exports}"


def a_healthy_run_is_clean(step):
    """A channel that no export shows to be archived cannot be told from one that was dropped."""
    is_faulty = any(e.is_faulty for e in step.exports) or any(map(step.dropped_days, step.known))
    if not (is_faulty or step.has_skipped_time):
        assert step.run.outcome == "clean", f"false alarm: {step.run.known_gaps}, {step.exports}"


def a_dropped_channel_is_named(step):
    causes = {c.channel_id: {gap.cause for gap in c.gaps} for c in step.api.coverage().channels}
    for channel in step.known:
        days = step.dropped_days(channel)
        end = max(export.until for export in step.exports if export.lists(channel))
        told = f"{channel.id} has {causes[channel.id]}, {step.exports}"
        if not days:
            assert "missing" not in causes[channel.id], f"false alarm: {told}"
            continue
        expected = {"missing"} if max(days) >= end else {"missing", "not_exported"}
        # An export with its creation and no folder proves nothing, so its history begins later.
        # Answers then name the time before that, and runs do not.
        lost_folder = any(channel.id in export.lost_folders for export in step.exports)
        if lost_folder and max(days) < end and "before_archive" in causes[channel.id]:
            continue
        assert expected & causes[channel.id], f"silent drop: {told}"
        assert step.run.outcome == "partial", f"silent drop: {told}"


ANSWER_CHECKS = [
    complete_means_complete,
    the_span_runs_to_the_newest_data,
    a_whole_history_is_complete,
]
RUN_CHECKS = [a_healthy_run_is_clean, a_dropped_channel_is_named, absent_kinds_are_admitted]


def play(slack, exports, folder, **options):
    """Returns the gaps at the end. `options` are those of `Highwater`."""
    folder.mkdir()
    api = Highwater(folder / "store.sqlite", **options)
    for count, export in enumerate(exports, 1):
        run = api.import_(slack.write(export, folder / str(count)))
        assert run.outcome != "failed", run.failure
        step = Step(slack, exports[:count], api, run)
        for check in RUN_CHECKS:
            check(step)
        for answer in answers(step):
            for check in ANSWER_CHECKS:
                check(step, answer)
    gaps = defaultdict(set)
    for channel in api.coverage().channels:
        gaps[channel.channel_id].update((gap.cause, gap.since, gap.until) for gap in channel.gaps)
    return gaps


def _seconds(instant):
    return instant and datetime.fromisoformat(instant).timestamp()
