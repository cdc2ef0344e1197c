"""Slack's export, and slackdump's in the same layout: index files, and a folder of day files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from connector.formats import json_text
from connector.formats.folders import FILE_CONVERSATION, Listed, Owners
from connector.formats.intake import Intake, Json, is_channel_id, times_of
from connector.formats.json_text import Broken
from connector.formats.stated import EASTMOST, WESTMOST
from connector.formats.tree import DAMAGE, InputFile, Name, Tree, refusal
from slackmodel import payloads, timestamps
from slackmodel.payloads import Unreadable
from slackmodel.spans import ALL_TIME, Span
from slackmodel.timestamps import DAY, END

# An entry's kind is given by the index that it is in.
INDEXES: Mapping[str, Json] = {
    "channels.json": {},
    "groups.json": {"is_private": True},
    "mpims.json": {"is_private": True, "is_mpim": True},
    "dms.json": {"is_private": True, "is_im": True},
    "file_conversations.json": {},
}
GRID_USERS = "org_users.json"
USER_LISTS = ("users.json", GRID_USERS)
FILE_LISTS = ("canvases.json", "lists.json", "huddle_transcripts.json")
LISTS = frozenset([*INDEXES, *USER_LISTS, *FILE_LISTS])
_PUBLIC = {"is_channel": True, "is_private": False, "is_im": False, "is_mpim": False}
_DATE = r"(\d{4})[-_.](\d\d)[-_.](\d\d)"
# `2024-03-06.json`, with whatever copying, editing or syncing has added to it or taken from it.
_DAY_FILE = re.compile(rf".*{_DATE}.*\.json.*|{_DATE}(\.txt)?")
_AS_SLACK_NAMES_IT = re.compile(rf"{_DATE}\.json")
_LOOKED_AT_BYTES = 65_536


def is_day_file(entry: InputFile) -> bool:
    return len(entry.name) > 1 and bool(_DAY_FILE.fullmatch(entry.file))


def read_people(tree: Tree, intake: Intake) -> None:
    for entry in tree.entries:
        intake.teams.is_grid |= entry.file == GRID_USERS
        if entry.file in USER_LISTS:
            intake.users(_items(tree, entry))


def read_channels(tree: Tree, intake: Intake) -> None:
    listed, folders = list(channels(tree)), _folders(tree)
    owners = Owners(listed, folders)
    files = _listed_files(tree, intake)
    days: dict[Name, list[InputFile]] = defaultdict(list)
    for folder, entries in folders.items():
        for entry in entries:
            channel = owners.of(folder)
            if is_day_file(entry):
                days[folder].append(entry)
            elif channel and (its_files := _files_in(entry)):
                files |= {
                    f["id"]: (channel, f | files.get(f["id"], ("", {}))[1]) for f in its_files
                }
            elif channel and _has_messages(entry):
                days[folder].append(entry)
            elif channel and ".json" in entry.file:
                intake.notes.append(
                    f"{entry.shown} has neither messages nor files, and was not read."
                )

    for channel, file in files.values():
        intake.listed_file(channel, file)
    for info in (channel.info for channel in listed):
        _read_channel(info, files, intake)

    has_unlisted = False
    for folder, entries in days.items():
        if not (channel := owners.of(folder)):
            intake.writer.unlisted(folder[-1], *_first_and_last(entries), owners.why_none(folder))
            has_unlisted |= not FILE_CONVERSATION.match(folder[-1])
        elif intake.wants(channel):
            _read_days(entries, channel, intake)
    # A channel without a folder was quiet, unless its folder is one that has another name.
    for channel in {c.info["id"] for c in listed} - set(map(owners.of, days)):
        if intake.wants(channel) and not has_unlisted:
            intake.cover(channel, is_quiet=True)


def channels(tree: Tree) -> Iterator[Listed]:
    for entry in (entry for entry in tree.entries if entry.file in INDEXES):
        kind = INDEXES[entry.file]
        for info in _items(tree, entry):
            if not (isinstance(info, dict) and is_channel_id(info.get("id"))):
                fault = f"{entry.shown} has an entry without a channel id. Export it again."
                raise refusal(tree.path, fault)
            is_private = kind or any(info.get(k) for k in ("is_private", "is_group", "is_im"))
            defaults = _PUBLIC | {"is_channel": not is_private, "is_private": bool(is_private)}
            yield Listed(entry.name[:-1], defaults | info | kind)


def _items(tree: Tree, index: InputFile) -> Iterator[Any]:
    """Slack writes some empty lists as one empty string."""
    try:
        items = map(payloads.anything, json_text.items(index, may_be_null=True))
        yield from (item for item in items if item != "")
    except (Broken, Unreadable) as error:
        fault = error if isinstance(error, Broken) else Broken()
        raise refusal(tree.path, f"{index.shown} {fault}. Download or export it again.") from None


def _folders(tree: Tree) -> dict[Name, list[InputFile]]:
    folders = defaultdict(list)
    for entry in tree.entries:
        if len(entry.name) > 1 and entry.file not in LISTS:
            folders[entry.name[:-1]].append(entry)
    return folders


def _listed_files(tree: Tree, intake: Intake) -> dict[str, tuple[str | None, Json]]:
    """By id: the canvases, lists and transcripts, each with a channel that it is shared in."""
    found = {}
    for entry in (entry for entry in tree.entries if entry.file in FILE_LISTS):
        for file in filter(_is_file, _items(tree, entry)):
            intake.age.was_made(timestamps.parse(str(file.pop("export_timestamp", ""))))
            shares = file["shares"] if isinstance(file.get("shares"), list) else []
            shared_in = (share.get("channel") for share in shares if isinstance(share, dict))
            found[file["id"]] = next(filter(is_channel_id, shared_in), None), file
    return found


def _read_channel(info: Json, files: Mapping[str, tuple[object, Json]], intake: Intake) -> None:
    if info.get("is_general") is True:
        intake.teams.general_channels.add(info["id"])
    members = info.get("members")
    if info["is_im"] and not info.get("user") and isinstance(members, list) and members:
        info["user"] = members[-1]
    if conversation := re.match(r"FC:(\w+):", str(info.get("name"))):
        _, file = files.get(conversation[1], (None, {}))
        # Whoever can read the file can read its comments, and nothing else says who that is.
        info |= {"is_file": True, "is_private": file.get("is_public") is not True}
        if title := file.get("title"):
            info["name"] = f"{conversation[0]}{title}"
    if intake.wants(info["id"]):
        intake.channel(info)


def _read_days(days: list[InputFile], channel: str, intake: Intake) -> None:
    """A file with Slack's own name for a day comes last and wins. If that one is whole, another
    file of its day that cannot be read is a leftover, and no damage."""
    intake.cover(channel)
    faults: dict[Span, list[str]] = defaultdict(list)
    for day in sorted(days, key=lambda day: bool(_AS_SLACK_NAMES_IT.fullmatch(day.file))):
        time = _time_of(day)
        if _AS_SLACK_NAMES_IT.fullmatch(day.file) and time != ALL_TIME:
            faults.pop(time, None)
        try:
            intake.messages(channel, json_text.items(day), time)
        except Broken as fault:
            faults[time].append(f"{day.shown} {fault}")
        intake.progress(day.size)
    for time, told in faults.items():
        # An export does not name the time zone of its days.
        in_any_zone = Span(max(time.since - EASTMOST, 0), min(time.until + WESTMOST, END))
        intake.damage(channel, in_any_zone, told[0])


def _files_in(entry: InputFile) -> list[Json]:
    """Those of a list like `canvas_in_the_conversation.json`."""
    found: list[Json] = []
    with suppress(Broken, Unreadable):
        for item in map(payloads.anything, json_text.items(entry) if ".json" in entry.file else ()):
            if not (isinstance(item, dict) and _is_file(item)):
                return []
            found.append(item)
    return found


def _is_file(item: Any) -> bool:
    return isinstance(item, dict) and str(item.get("id")).startswith("F") and "ts" not in item


def _has_messages(entry: InputFile) -> bool:
    """Whether it is a day under another name, even one that cannot be decoded."""
    with suppress(*DAMAGE), entry.open() as file:
        return ".json" in entry.file and b'"ts"' in file.read(_LOOKED_AT_BYTES).replace(b"\0", b"")
    return True


def _first_and_last(days: list[InputFile]) -> tuple[int | None, int | None]:
    """The messages by which a folder can be told in another export, whatever its name there."""
    times: list[int] = []
    for day in (days[0], days[-1]):
        with suppress(Broken):
            times += times_of(json_text.items(day))
    return min(times, default=None), max(times, default=None)


def _time_of(day: InputFile) -> Span:
    """All time if its name has no date."""
    with suppress(ValueError):
        year, month, number = map(int, next(iter(re.findall(_DATE, day.file)), ()))
        start = timestamps.of(datetime(year, month, number, tzinfo=UTC))
        if 0 < start < END - 2 * DAY:
            return Span(start, start + DAY)
    return ALL_TIME
