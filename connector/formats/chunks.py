"""slackdump's chunk folder: gzipped JSON lines, each one page of one Slack API call."""

import gzip
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from connector.formats.intake import Intake, is_channel_id, times_of
from connector.formats.json_text import MAX_ITEM_BYTES, Broken
from connector.formats.tree import DAMAGE, InputFile, TooLarge, Tree, expansion_limit, refusal
from protocol.patterns import lazy_pattern
from slackmodel import payloads
from slackmodel.payloads import Unreadable
from slackmodel.spans import ALL_TIME, Span

_FILE = lazy_pattern(r"([CDG][A-Z0-9]{1,31})(-\d+\.\d+)?\.json\.gz")
_PEOPLE = ("users.json.gz", "workspace.json.gz")
_HISTORY, _THREAD = 0, 1


class _ChunkPage(Struct, rename={"kind": "t", "fetched": "ts", "is_last": "l", "messages": "m"}):
    kind: int = _HISTORY
    # In nanoseconds.
    fetched: int = 0
    is_last: bool = False
    messages: list[Raw] | None = None
    # Users, a channel's info, its members, and the workspace.
    u: list[Any] | None = None
    ci: dict[str, Any] | None = None
    cu: Any = None
    w: Any = None


_page = payloads.decoder(_ChunkPage)


def is_chunk_file(entry: InputFile) -> bool:
    return bool(_FILE.fullmatch(entry.name[-1]))


def read_people(tree: Tree, intake: Intake) -> None:
    for entry in (entry for entry in tree.entries if entry.name[-1] in _PEOPLE):
        try:
            for page in _pages(entry):
                intake.users(page.u or ())
                intake.workspace(page.w)
        except Broken:
            raise refusal(tree.path, f"{entry.shown} is damaged. Archive again.") from None


def channel_names(tree: Tree) -> dict[str, str | None]:
    names: dict[str, str | None] = {}
    for entry in tree.entries:
        if name := _FILE.fullmatch(entry.name[-1]):
            try:
                names[name[1]] = next((p.ci.get("name") for p in _pages(entry) if p.ci), None)
            except Broken:
                names[name[1]] = None
    return names


def read_channels(tree: Tree, intake: Intake) -> None:
    for entry in tree.entries:
        if not (name := _FILE.fullmatch(entry.name[-1])) or not intake.wants(name[1]):
            continue
        channel, is_thread = name[1], bool(name[2])
        intake.begin_file(channel, is_thread=is_thread)
        try:
            if (reached := _read_file(entry, channel, intake)) and not is_thread:
                intake.damage(channel, Span(0, reached), f"{entry.shown} lacks its last page")
        except Broken:
            if is_thread:
                raise refusal(tree.path, f"{entry.shown} is damaged. Archive again.") from None
            intake.damage(channel, ALL_TIME, f"{entry.shown} is damaged")
        intake.progress(entry.size)


def _read_file(entry: InputFile, channel: str, intake: Intake) -> int:
    """Returns how far back its history goes; zero if it has the last page."""
    reached = ALL_TIME.until
    for page in _pages(entry):
        if page.ci and is_channel_id(page.ci.get("id")):
            intake.channel(page.ci)
        intake.members(channel, page.cu)
        intake.age.shows(page.fetched // 1_000)
        if page.kind in (_HISTORY, _THREAD):
            intake.messages(channel, map(bytes, page.messages or ()))
        if page.kind == _HISTORY:
            times = [0] if page.is_last else times_of(map(bytes, page.messages or ()))
            reached = min([reached, *times])
    return reached


def _pages(entry: InputFile) -> Iterator[_ChunkPage]:
    allowed = expansion_limit(entry.size)
    try:
        with entry.open() as packed, gzip.open(packed) as file:
            while line := file.readline(MAX_ITEM_BYTES):
                if (allowed := allowed - len(line)) < 0 or len(line) == MAX_ITEM_BYTES:
                    raise TooLarge(f"{entry.shown} expands further than any chunk file does")
                yield _page(line)
    except (Unreadable, *DAMAGE):
        raise Broken from None
