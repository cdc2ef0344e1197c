"""Reading and searching the stored messages."""

import heapq
import re
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from highwater.coverage import Coverage, Summary
from highwater.dates import Period
from highwater.directory import Directory, fold
from runner.store.records import Stored

_MENTION = re.compile(r"<([@#])([A-Z0-9]+)(?:\|([^<>]*))?>")


class _Text(Struct, gc=False):
    text: str | None = None


class Answer(Struct):
    data: list[dict[str, Any]]
    has_more: bool
    coverage: Summary


def search(
    coverage: Coverage, channels: list[str], period: Period, grep: str | None, limit: int
) -> Answer:
    """The newest `limit` matches, oldest first."""
    directory, records = coverage.directory, coverage.store.records
    needle, window = fold(grep or ""), period.window
    decode = msgspec.json.Decoder(_Text).decode
    # One more than the limit tells whether there are more.
    newest: list[tuple[str, str, Stored]] = []
    for channel in channels:
        for row in records.newest_first(coverage.connection.id, "messages", channel, window):
            if row.time < window.since:
                break
            if needle and not _matches(needle, decode(row.json).text or "", directory):
                continue
            keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
            keep(newest, (row.time, row.key, row))
            if len(newest) > limit:
                window = replace(window, since=newest[0][0])
    data = [_named(row, directory) for _, _, row in sorted(newest)[-limit:]]
    return Answer(data, len(newest) > limit, coverage.summary(channels, period))


def readable(text: str, directory: Directory) -> str:
    """Slack's wire text as a person sees it: names for mentions, and & < > unescaped."""

    def name(mention: re.Match[str]) -> str:
        sign, key, given = mention.groups()
        known = directory.person(key) if sign == "@" else directory.name(key)
        return f"{sign}{known or given or key}"

    text = _MENTION.sub(name, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _matches(needle: str, text: str, directory: Directory) -> bool:
    marked_up = "<" in text or "&" in text
    return needle in fold(text) or (marked_up and needle in fold(readable(text, directory)))


def _named(row: Stored, directory: Directory) -> dict[str, Any]:
    message: dict[str, Any] = msgspec.json.decode(row.json)
    user = message.get("user_id")
    return message | {
        "channel_name": directory.name(message["channel_id"]),
        "user_name": directory.person(user) if user else None,
        "display_text": readable(message.get("text") or "", directory),
    }
