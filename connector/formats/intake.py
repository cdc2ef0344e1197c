"""What every format's reader hands its findings to. It makes rows of them, and keeps the tally."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from connector.archive.exports import distinct_copies as tables
from connector.archive.exports.distinct_copies import Row
from connector.archive.exports.writer import ExportWriter, Identity
from connector.formats import edit_log
from connector.formats.json_text import Broken, encoded
from connector.formats.stated import Age
from connector.policy.evidence.survey import Survey
from connector.policy.windows import Damage, Window
from protocol.batches import batches
from slackmodel import payloads, timestamps
from slackmodel.payloads import Unreadable
from slackmodel.records import CHANNEL_ID
from slackmodel.spans import ALL_TIME, Span
from slackmodel.timestamps import END

Json = dict[str, Any]
_JOINING = 60 * timestamps.SECOND
_BATCH_ROWS, _BATCH_BYTES = 500, 4 * 1024**2


class _Head(Struct, gc=False):
    """Enough of a message to file it. Any of it may have any type."""

    ts: Any = None
    thread_ts: Any = None
    latest_reply: Any = None
    edited: Any = None
    subtype: Any = None
    team: Any = None
    files: Any = None
    file: Any = None


_head = payloads.decoder(_Head)


class Teams:
    """Which workspace an export is of. Only slackdump's formats name it."""

    def __init__(self) -> None:
        self.named: str | None = None
        self.is_grid = False
        self.of_users: Counter[str] = Counter()
        # They count only in an export whose users name no team.
        self.of_messages: Counter[str] = Counter()
        self.general_channels: set[str] = set()

    def likeliest_first(self) -> list[str]:
        """A Grid export is of several."""
        found = [team for team, _ in (self.of_users or self.of_messages).most_common()]
        return [self.named] if self.named else found if self.is_grid else found[:1]


class Intake:
    def __init__(
        self, writer: ExportWriter, only: Collection[str] | None, progress: Callable[[int], None]
    ) -> None:
        """With `only`, other channels are passed over. `progress` hears of each file's size."""
        self.writer, self._only, self.progress = writer, only, progress
        self.count = 0
        # The channels whose whole history the export stands for, and the time that they lack.
        self.covered: dict[str, list[Damage]] = {}
        # Each channel's oldest and newest message.
        self.extremes: dict[str, tuple[int, int]] = {}
        self.teams = Teams()
        self.survey = Survey()
        # What the owner should hear, and is no gap.
        self.notes: list[str] = []
        self.has_other_days = False
        self._events: dict[str, list[Json]] = defaultdict(list)
        self._quiet: set[str] = set()
        self._created: dict[str, int] = {}
        # By channel, the pinned messages and files that have not been met yet.
        self._pins: dict[str, set[str]] = {}
        self._in_threads: dict[str, set[int]] = {}
        self._is_lone_thread = False
        self._window_times: tuple[int, ...] = ()
        self._now = timestamps.now()
        self.age = Age(self._now)

    def wants(self, channel: object) -> bool:
        return is_channel_id(channel) and (self._only is None or channel in self._only)

    def workspace(self, info: Any) -> None:
        if isinstance(info, dict) and (team := _text(info, "team_id")):
            self.teams.named = team
            names = ("team", "url", "enterprise_id", "user_id", "user")
            row = team, *(_text(info, name) for name in names), encoded(info)
            self.writer.copies.add(tables.WORKSPACES, [row])

    def users(self, users: Iterable[Any]) -> None:
        for batch in batches((user for user in users if isinstance(user, dict)), _BATCH_ROWS):
            own = (user for user in batch if not user.get("is_stranger"))
            self.teams.of_users.update(filter(None, (_text(user, "team_id") for user in own)))
            rows = [(u["id"], _text(u, "name"), encoded(u)) for u in batch if _text(u, "id")]
            self.writer.copies.add(tables.USERS, rows)
            self.age.shows(*(_time_in(user, "updated") for user in batch))

    def channel(self, info: Json) -> None:
        members = info.pop("members", None)
        self.writer.copies.add(tables.CHANNELS, [(info["id"], encoded(info))])
        self.members(info["id"], members)
        if not any(map(info.get, ("is_im", "is_mpim", "is_file"))):
            self._created[info["id"]] = timestamps.parse(str(info.get("created"))) or END
        self._pins[info["id"]] = set(edit_log.pin_ids(info))
        last_set = (_time_in(info.get(part), "last_set") for part in ("topic", "purpose"))
        self.age.shows(_time_in(info, "created"), *last_set)

    def members(self, channel: str, members: Any) -> None:
        if isinstance(members, list) and members:
            ids = sorted(member for member in members if isinstance(member, str))
            self.writer.copies.add(tables.MEMBERS, [(channel, encoded(ids))], channel)

    def listed_file(self, channel: str | None, file: Json) -> None:
        if self._only is None or channel in self._only:
            self._add_files(channel, None, [file])

    def cover(self, channel: str, *, is_quiet: bool = False) -> None:
        self.covered.setdefault(channel, [])
        if is_quiet:
            self._quiet.add(channel)

    def finish(self, identity: Identity, window: Window, written: int) -> None:
        """`written` is the date of its files."""
        teams, span = self.teams.likeliest_first(), window.span
        self.writer.finish(identity, teams, self.count, window, self.age.as_new_as(window))
        self.writer.note(self.survey, teams, span, self.age.made or written)
        for channel, damage in self.covered.items():
            # Making a channel leaves a message in it. One made in the window should have a folder.
            is_new = span.since - _JOINING <= self._created.get(channel, END) < span.until
            if not (is_new and channel in self._quiet):
                self.writer.cover(channel, span, self.extremes.get(channel, ()), damage)

    def begin_file(self, channel: str, *, is_thread: bool) -> None:
        """A thread that was saved by itself says nothing about the window."""
        self._is_lone_thread = is_thread
        if not is_thread:
            self.cover(channel)

    def window_times(self) -> list[int]:
        return list(self._window_times or [t for pair in self.extremes.values() for t in pair])

    def damage(self, channel: str, time: Span, fault: str) -> None:
        """`fault` names the file and the cause."""
        self.covered.get(channel, []).append(Damage(time, fault))

    def messages(self, channel: str, messages: Iterable[bytes], day: Span = ALL_TIME) -> None:
        """`day` is the one that their file is named for. If it raises Broken, it has kept all
        the messages that can be read."""
        rows: list[Row] = []
        size, has_others = 0, False
        try:
            for data in messages:
                try:
                    self._add(channel, data, rows)
                except Unreadable:
                    has_others = True
                if (size := size + len(data)) > _BATCH_BYTES or len(rows) == _BATCH_ROWS:
                    self._write(channel, rows, day)
                    rows, size = [], 0
        finally:
            self._write(channel, rows, day)
        if has_others:
            raise Broken("has entries that are not messages")

    def apply_edits_and_pins(self) -> None:
        """A message in the export has its edits already. Others wait until a copy of it comes."""
        for channel, events in self._events.items():
            self._add_past(channel, events)
            oldest = self.extremes.get(channel, (END, END))[0]
            for key, event in edit_log.last_edits(events).items():
                if key < oldest:
                    self.writer.keep_edit(channel, key, encoded(event))
        for channel, waiting in self._pins.items():
            for key in filter(None, map(timestamps.parse, waiting)):
                self.writer.keep_edit(channel, key, edit_log.PIN_EVENT)
        for channel, key, edit in self.writer.take_edits():
            stored = self.writer.stored_message(channel, key)
            is_pin = edit == edit_log.PIN_EVENT
            if (
                data := edit_log.pinned(channel, stored)
                if is_pin
                else edit_log.edited(key, edit, stored)
            ):
                self.writer.copies.add(
                    tables.MESSAGES, [_row(channel, key, _head(data), data)], channel
                )
            else:
                self.writer.keep_edit(channel, key, edit)

    def _add_past(self, channel: str, events: list[Json]) -> None:
        for batch in batches(edit_log.past(events), _BATCH_ROWS):
            for table, wanted in ((tables.EARLIER, False), (tables.MESSAGES, True)):
                rows = [(key, channel, None, None, data) for key, data, it in batch if it is wanted]
                self.writer.copies.add(table, rows, channel)

    def _add(self, channel: str, data: bytes, rows: list[Row]) -> None:
        head = _head(data)
        if head.subtype in edit_log.SUBTYPES:
            self._events[channel].append(edit_log.event(data))
            self.age.shows(_key(head.ts))
            return
        if not (key := _key(head.ts)):
            raise Unreadable
        if head.ts != timestamps.text(key) or not isinstance(head.thread_ts, str | None):
            data = _with_timestamps_as_text(data)
        if waiting := self._pins.get(channel):
            data = edit_log.with_pin(waiting, channel, timestamps.text(key), head.file, data)
        rows.append(_row(channel, key, head, data))
        self.survey.message(channel, head.subtype, data)
        if head.edited or head.latest_reply:
            self.age.shows(_time_in(head.edited, "ts"), _key(head.latest_reply))
        if head.files or head.file:
            self._add_files(channel, key, head.files or [head.file])
        if not self.teams.of_users and isinstance(head.team, str) and head.team:
            self.teams.of_messages[head.team] += 1

    def _add_files(self, channel: str | None, message: int | None, files: Any) -> None:
        rows = [
            (f["id"], channel, message, _text(f, "mode"), _link(f), encoded(f))
            for f in (files if isinstance(files, list) else ())
            if isinstance(f, dict) and _text(f, "id")
        ]
        self.writer.copies.add(tables.FILES, rows, channel)

    def _write(self, channel: str, rows: list[Row], day: Span) -> None:
        if rows:
            self.writer.copies.add(tables.MESSAGES, rows, channel)
            self._count(channel, rows)
            # A message from the future proves nothing about the time up to it.
            if keys := [row[0] for row in rows if row[0] < self._now]:
                self.age.shows(max(keys))
                self.survey.times(channel, keys, day)
                self.has_other_days |= min(keys) < day.since or max(keys) >= day.until
                if not self._is_lone_thread:
                    times = [*keys, *self._window_times]
                    self._window_times = min(times), max(times)
                keys += self.extremes.get(channel, ())
                self.extremes[channel] = min(keys), max(keys)

    def _count(self, channel: str, rows: list[Row]) -> None:
        """A thread's parent or a broadcast comes again with the thread."""
        if channel not in self._in_threads:
            self._in_threads = {channel: set()}
        self.count += len({row[0] for row in rows} - self._in_threads[channel])
        self._in_threads[channel].update(row[0] for row in rows if row[2])


def is_channel_id(value: object) -> bool:
    return isinstance(value, str) and bool(CHANNEL_ID.fullmatch(value))


def times_of(messages: Iterable[bytes]) -> Iterator[int]:
    for data in messages:
        with suppress(Unreadable):
            yield from filter(None, [_key(_head(data).ts)])


def _row(channel: str, key: int, head: _Head, data: bytes) -> Row:
    if not head.thread_ts:
        return key, channel, None, None, data
    return key, channel, _key(head.thread_ts), _key(head.latest_reply), data


def _key(ts: Any) -> int | None:
    if isinstance(ts, str):
        return timestamps.parse(ts)
    return timestamps.parse(f"{ts:.6f}") if type(ts) in (int, float) and abs(ts) < END else None


def _time_in(node: Any, name: str) -> int | None:
    return _key(node.get(name)) if isinstance(node, dict) else None


def _with_timestamps_as_text(data: bytes) -> bytes:
    message: Any = payloads.anything(data)
    for name in ("ts", "thread_ts", "latest_reply"):
        with suppress(KeyError):
            message[name] = timestamps.text(key) if (key := _key(message[name])) else None
    return encoded(message)


def _link(file: Json) -> str:
    return _text(file, "url_private") or _text(file, "url_private_download")


def _text(node: Json, key: str) -> str:
    value = node.get(key)
    return value if isinstance(value, str) and value.isprintable() else ""
