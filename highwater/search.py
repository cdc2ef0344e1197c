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
    connection = coverage.connection.id
    # One more than the limit tells whether there are more.
    newest: list[tuple[str, str]] = []
    since = window.since
    for channel in channels:
        rows = records.newest_first(
            connection, "messages", channel, replace(window, since=since), "text"
        )
        for time, key, text in rows:
            if time < since:
                break
            if not needle or _matches(needle, text or "", directory):
                keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
                keep(newest, (time, key))
                since = newest[0][0] if len(newest) > limit else since
    keys = [key for _, key in sorted(newest)[-limit:]]
    found = {row.key: row for row in records.get(connection, "messages", keys)}
    data = [_named(found[key], directory) for key in keys]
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
