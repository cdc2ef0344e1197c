"""Slack's export, and slackdump's in the same layout: index files, and a folder of day files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from connector.formats import edit_log, folders, json_text
from connector.formats.folders import DATE, FILE_CONVERSATION, Listed, Owners
from connector.formats.intake import Intake, Json, is_channel_id, times_of
from connector.formats.json_text import Broken
from connector.formats.tree import InputFile, Name, Tree, refusal
from connector.policy.evidence.survey import EASTMOST, WESTMOST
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
# Slack's own export lists every conversation of a kind, if it has that index at all.
_KINDS = {
    "channels.json": "public_channel",
    "groups.json": "private_channel",
    "mpims.json": "mpim",
    "dms.json": "im",
}
# slackdump, which may export only some channels, never writes it.
_ONLY_IN_SLACKS_OWN = "integration_logs.json"
GRID_USERS = "org_users.json"
USER_LISTS = ("users.json", GRID_USERS)
FILE_LISTS = ("canvases.json", "lists.json", "huddle_transcripts.json")
LISTS = frozenset([*INDEXES, *USER_LISTS, *FILE_LISTS])
_PUBLIC = {"is_channel": True, "is_private": False, "is_im": False, "is_mpim": False}


def dated_days(tree: Tree, root: Name) -> Iterator[InputFile]:
    """A name is evidence enough only where Slack would put a day. People date other files too."""
    for entry in tree.entries:
        if DATE.search(entry.file) and folders.is_day(entry):
            is_in_a_folder = entry.is_in(root) and entry.name[:-1] != root
            is_own_json = entry.is_in(root) and ".json" in entry.file
            if is_in_a_folder or is_own_json or folders.has_messages(entry):
                yield entry


def root_of(place: Name) -> Name:
    """A Grid export has each workspace in `teams/NAME`."""
    return place[:-2] if place[-2:-1] == ("teams",) else place


def read_people(tree: Tree, intake: Intake) -> None:
    for entry in tree.entries:
        intake.teams.is_grid |= entry.file == GRID_USERS
        if entry.file in USER_LISTS:
            intake.users(_items(tree, entry))


def read_channels(tree: Tree, intake: Intake) -> None:
    listed, files = list(channels(tree)), _listed_files(tree, intake)
    places = {entry.name[:-1] for entry in tree.entries if entry.file in INDEXES}
    contents = folders.contents([e for e in tree.entries if e.file not in LISTS], places)
    owners = Owners(listed, contents)
    dated = {day.name for day in dated_days(tree, min(map(root_of, places)))}
    days: dict[Name, list[InputFile]] = defaultdict(list)
    for folder, entries in contents.items():
        channel = owners.of(folder)
        for entry in entries:
            stands_for_folder = not entry.is_in(folder)
            if entry.name in dated or (channel and (stands_for_folder or folders.is_day(entry))):
                days[folder].append(entry)
            elif channel and (its_files := folders.files_in(entry)):
                for file in its_files:
                    _, as_listed = files.get(file["id"], (None, {}))
                    files[file["id"]] = channel, file | as_listed
            elif channel or entry.is_placeholder or folders.has_messages(entry):
                intake.notes.append(f"{entry.shown} is no day of a channel, and was not read.")

    names = {entry.file for entry in tree.entries if entry.name[:-1] in places}
    if _ONLY_IN_SLACKS_OWN in names:
        intake.survey.kinds = {kind for index, kind in _KINDS.items() if index in names}
    starts = (_time_of(day).since for entries in days.values() for day in entries)
    intake.survey.first_day = min(filter(None, starts), default=END)

    for channel, file in files.values():
        intake.listed_file(channel, file)
    for each in listed:
        _read_channel(each, files, intake)
    strays = {place: days.pop(place, []) for place in places}
    _read_folders(days, owners, intake)
    # A day that lies beside an index may be that of any channel in it.
    for each in listed:
        for day in strays[each.place]:
            fault = f"{day.shown} is in no channel's folder"
            intake.damage(each.info["id"], _in_any_zone(_time_of(day)), fault)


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


def _listed_files(tree: Tree, intake: Intake) -> dict[str, tuple[str | None, Json]]:
    """By id: the canvases, lists and transcripts, each with a channel that it is shared in."""
    found = {}
    for entry in (entry for entry in tree.entries if entry.file in FILE_LISTS):
        try:
            listed = [payloads.anything(item) for item in json_text.items(entry, may_be_null=True)]
        except (Broken, Unreadable):
            intake.notes.append(f"{entry.shown} is damaged, so the files in it were not read.")
            continue
        for file in filter(folders.is_file, listed):
            intake.age.was_made(timestamps.parse(str(file.pop("export_timestamp", ""))))
            shares = file["shares"] if isinstance(file.get("shares"), list) else []
            shared_in = (share.get("channel") for share in shares if isinstance(share, dict))
            found[file["id"]] = next(filter(is_channel_id, shared_in), None), file
    return found


def _read_channel(listed: Listed, files: Mapping[str, tuple[object, Json]], intake: Intake) -> None:
    info = listed.info
    if info.get("is_general") is True:
        intake.teams.general_channels.add(info["id"])
    members = info.get("members")
    if info["is_im"] and not info.get("user") and isinstance(members, list) and members:
        info["user"] = members[-1]
    if file_id := listed.file_id:
        _, file = files.get(file_id, (None, {}))
        # Whoever can read the file can read its comments, and nothing else says who that is.
        info |= {"is_file": True, "is_private": file.get("is_public") is not True}
        if title := file.get("title"):
            info["name"] = f"FC:{file_id}:{title}"
    if intake.wants(info["id"]):
        intake.survey.channel(info, _kind(info), list(edit_log.pin_ids(info)))
        intake.channel(info)


def _kind(info: Json) -> str:
    flags = {"is_file": "file", "is_im": "im", "is_mpim": "mpim", "is_private": "private_channel"}
    return next((kind for flag, kind in flags.items() if info.get(flag)), "public_channel")


def _read_folders(days: Mapping[Name, list[InputFile]], owners: Owners, intake: Intake) -> None:
    has_unlisted = False
    for folder, entries in days.items():
        if not (channel := owners.of(folder)):
            name = folder[-1] if folder else "."
            intake.writer.unlisted(name, *_first_and_last(entries), owners.why_none(folder))
            has_unlisted |= not FILE_CONVERSATION.match(name)
        elif intake.wants(channel):
            _read_days(entries, channel, intake)
    # A channel without a folder was quiet, unless its folder is one that has another name.
    for channel in {c.info["id"] for c in owners.listed} - set(map(owners.of, days)):
        if intake.wants(channel) and not has_unlisted:
            intake.cover(channel, is_quiet=True)


def _read_days(entries: list[InputFile], channel: str, intake: Intake) -> None:
    """A file with Slack's own name for a day comes last, and wins."""
    intake.cover(channel)
    for day in sorted(
        entries, key=lambda day: bool(DATE.fullmatch(day.file.removesuffix(".json")))
    ):
        time = _time_of(day)
        try:
            intake.messages(channel, json_text.items(day), time)
        except Broken as fault:
            intake.damage(channel, _in_any_zone(time), f"{day.shown} {fault}")
            intake.survey.damaged_file(channel, time)
        intake.progress(day.size)


def _in_any_zone(day: Span) -> Span:
    """An export does not name the time zone of its days."""
    return Span(max(day.since - EASTMOST, 0), min(day.until + WESTMOST, END))


def _first_and_last(entries: list[InputFile]) -> tuple[int | None, int | None]:
    """The messages by which a folder can be told in another export, whatever its name there."""
    times: list[int] = []
    for day in (entries[0], entries[-1]):
        with suppress(Broken):
            times += times_of(json_text.items(day))
    return min(times, default=None), max(times, default=None)


def _time_of(day: InputFile) -> Span:
    """All time if its name has no date."""
    with suppress(ValueError):
        year, month, number = map(int, next(iter(DATE.findall(day.file)), ()))
        start = timestamps.of(datetime(year, month, number, tzinfo=UTC))
        if 0 < start < END - 2 * DAY:
            return Span(start, start + DAY)
    return ALL_TIME
