"""slackdump's dump: one JSON file for each channel or thread, with the replies nested."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from connector.formats import export, json_text
from connector.formats.intake import Intake
from connector.formats.json_text import Broken, encoded
from connector.formats.tree import InputFile, Tree, refusal
from protocol.patterns import lazy_pattern
from slackmodel.spans import ALL_TIME

_FILE = lazy_pattern(r"([CDG][A-Z0-9]{1,31})(-\d+\.\d+)?\.json")
_REPLIES = "slackdump_thread_replies"


def is_conversation(entry: InputFile) -> bool:
    return bool(_FILE.fullmatch(entry.name[-1]))


def read_people(tree: Tree, intake: Intake) -> None:
    export.read_people(tree, intake)
    for entry in tree.entries:
        if entry.name[-1] == "workspace.json":
            with suppress(Broken), json_text.reading(entry) as reader:  # users name the team too
                intake.workspace(reader.value())


def read_channels(tree: Tree, intake: Intake) -> None:
    infos = {listed.info["id"]: listed.info for listed in export.channels(tree)}
    for entry in tree.entries:
        if not (name := _FILE.fullmatch(entry.name[-1])) or not intake.wants(name[1]):
            continue
        channel, is_thread = name[1], bool(name[2])
        # Nothing says that such a channel is public.
        info = {"id": channel, "is_private": True, "is_im": channel.startswith("D")}
        intake.begin_file(channel, is_thread=is_thread)
        try:
            intake.messages(channel, _messages(entry, info))
        except Broken as fault:
            if is_thread:
                raise refusal(tree.path, f"{entry.shown} {fault}. Dump it again.") from None
            intake.damage(channel, ALL_TIME, f"{entry.shown} {fault}")
        intake.channel(dict(infos.get(channel, info)))
        intake.progress(entry.size)


def _messages(entry: InputFile, info: dict[str, Any]) -> Iterator[bytes]:
    """It also puts the channel's name into `info`."""
    with json_text.reading(entry) as reader:
        has_messages = False
        for key in reader.keys():  # noqa: SIM118 - it is no dict
            if key == "messages":
                has_messages = True
                for message in reader.array(may_be_null=True):
                    replies = message.pop(_REPLIES, None) if isinstance(message, dict) else None
                    yield encoded(message)
                    yield from map(encoded, replies if isinstance(replies, list) else ())
            elif (value := reader.value()) and key == "name":
                info["name"] = value
        if not has_messages:
            raise Broken
