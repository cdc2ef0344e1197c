"""Slack's export, and slackdump's in the same layout: index files, and a folder of day files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from connector import timestamps
from connector.archive import payloads
from connector.errors import Unreadable
from connector.formats import json_text
from connector.formats.intake import ALL_TIME, Intake, Json, in_any_zone, is_channel_id, times_of
from connector.formats.json_text import Broken
from connector.formats.tree import Entry, Name, Tree, refusal
from connector.policy.windows import Span
from connector.timestamps import DAY

# An entry's kind is given by the index that it is in.
INDEXES: Mapping[str, Json] = {
    "channels.json": {},
    "groups.json": {"is_private": True},
    "mpims.json": {"is_private": True, "is_mpim": True},
    "dms.json": {"is_private": True, "is_im": True},
}
GRID_USERS = "org_users.json"
USER_LISTS = ("users.json", GRID_USERS)
_FILE_CONVERSATION = "FC:"
_PUBLIC = {"is_channel": True, "is_private": False, "is_im": False, "is_mpim": False}
# A copy of a file may have something like ` (1)` after the day.
_DAY_FILE = re.compile(r"(\d{4}-\d\d-\d\d).*\.json")


def is_day_file(entry: Entry) -> bool:
    return len(entry.name) > 1 and bool(_DAY_FILE.fullmatch(entry.name[-1]))


def read_people(tree: Tree, intake: Intake) -> None:
    for entry in tree.entries:
        intake.teams.is_grid |= entry.name[-1] == GRID_USERS
        if entry.name[-1] in USER_LISTS and "attachments" not in entry.name[-2:]:
            intake.users(listed(tree, entry))


def read_channels(tree: Tree, intake: Intake) -> None:
    owners = _read_indexes(tree, intake)
    folders: dict[Name, list[Entry]] = defaultdict(list)
    for entry in tree.entries:
        if is_day_file(entry) or _is_renamed_day(entry, owners):
            folders[entry.name[:-1]].append(entry)
    with_folder, has_unlisted = set(), False
    for folder, days in folders.items():
        *place, name = folder
        if name == "attachments" and tuple(place) in folders:
            continue  # where slackdump puts a channel's files
        with_folder.add(channel := owners.get((*place, _folded(name))))
        if channel is None:
            intake.writer.unlisted(name, *_first_and_last(days))
            has_unlisted |= not name.startswith(_FILE_CONVERSATION)
        elif intake.wants(channel):
            for day in days:
                _read_day(day, channel, intake)
    # A channel without a folder was quiet, unless its folder is one that has another name.
    for channel in filter(None, with_folder if has_unlisted else owners.values()):
        if intake.wants(channel):
            intake.cover(channel, is_quiet=channel not in with_folder)


def channels(tree: Tree) -> Iterator[tuple[Name, Json]]:
    """Each listed channel, and the folder that its index is in."""
    for entry in tree.entries:
        if (kind := INDEXES.get(entry.name[-1])) is None or "attachments" in entry.name[-2:]:
            continue
        for info in listed(tree, entry):
            if not (isinstance(info, dict) and is_channel_id(info.get("id"))):
                fault = f"{entry.shown} has an entry without a channel id. Export it again."
                raise refusal(tree.path, fault)
            is_private = kind or any(info.get(k) for k in ("is_private", "is_group", "is_im"))
            defaults = _PUBLIC | {"is_channel": not is_private, "is_private": bool(is_private)}
            yield entry.name[:-1], defaults | info | kind


def listed(tree: Tree, index: Entry) -> Iterator[Any]:
    try:
        yield from map(payloads.anything, json_text.items(index, may_be_null=True))
    except (Broken, Unreadable):
        fault = f"{index.shown} is not a whole JSON list. Download or export it again."
        raise refusal(tree.path, fault) from None


def _read_indexes(tree: Tree, intake: Intake) -> dict[Name, str | None]:
    """The channel that each folder would belong to; None if two have its name."""
    owners: dict[Name, str | None] = {}
    former: dict[Name, str] = {}
    for place, info in channels(tree):
        channel, members = info["id"], info.get("members")
        for folder in ((*place, _folded(name)) for name in (channel, info.get("name")) if name):
            owners[folder] = channel if owners.get(folder, channel) == channel else None
        if isinstance(previous := info.get("previous_names"), list):
            former |= {(*place, _folded(name)): channel for name in previous}
        if info.get("is_general") is True:
            intake.teams.general_channels.add(channel)
        if intake.wants(channel):
            if info["is_im"] and not info.get("user") and isinstance(members, list) and members:
                info["user"] = members[-1]
            intake.channel(info)
    return former | owners


def _is_renamed_day(entry: Entry, owners: Mapping[Name, str | None]) -> bool:
    """Any JSON in a channel's folder may hold its messages."""
    *place, folder, file = ("", *entry.name)
    is_index = file in INDEXES or file in USER_LISTS
    return file.endswith(".json") and not is_index and (*place[1:], _folded(folder)) in owners


def _read_day(day: Entry, channel: str, intake: Intake) -> None:
    start = _midnight(day)
    time = Span(start, start + DAY) if start else ALL_TIME
    intake.cover(channel)
    try:
        intake.messages(channel, json_text.items(day), time)
    except Broken:
        intake.damage(channel, in_any_zone(time))
    intake.progress(day.size)


def _first_and_last(days: list[Entry]) -> tuple[int | None, int | None]:
    """The messages by which a folder can be told in another export, whatever its name there."""
    times: list[int] = []
    for day in (days[0], days[-1]):
        with suppress(Broken):
            times += times_of(json_text.items(day))
    return min(times, default=None), max(times, default=None)


def _midnight(day: Entry) -> int:
    """Zero if its name is no date."""
    try:
        start = timestamps.of(datetime.fromisoformat(day.name[-1][:10]).replace(tzinfo=UTC))
    except ValueError:
        return 0
    return start if 0 < start < timestamps.END - 2 * DAY else 0


def _folded(name: object) -> str:
    """Some file systems ignore letter case."""
    return unicodedata.normalize("NFC", str(name)).casefold()
