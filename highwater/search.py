"""Reading and searching the stored messages."""

import heapq
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from highwater.coverage import Coverage, Summary
from highwater.dates import Period
from highwater.directory import Directory, fold
from runner.store.records import Stored

_MENTION = re.compile(r"<([@#])([A-Z0-9]+)(?:\|([^<>]*))?>")


class _Attachment(Struct, gc=False):
    message_id: str
    title: str | None = None
    text: str | None = None
    fallback: str | None = None


_decode_attachment = msgspec.json.Decoder(_Attachment).decode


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
        by_attachment = {
            message
            for message, text in (_attachments(coverage, channel) if needle else ())
            if _matches(needle, text, directory)
        }
        part = replace(window, since=since)
        for time, key, text in records.newest_first(connection, "messages", channel, part, "text"):
            if time < since:
                break
            if not needle or key in by_attachment or _matches(needle, text or "", directory):
                keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
                keep(newest, (time, key))
                since = newest[0][0] if len(newest) > limit else since
    keys = [key for _, key in sorted(newest)[-limit:]]
    found = {row.key: row for row in records.get(connection, "messages", keys)}
    data = [_named(found[key], coverage) for key in keys]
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


def _attachments(coverage: Coverage, owner: str) -> Iterator[tuple[str, str]]:
    """Each message id and text, of a channel or of one message. A bot's words are often here."""
    stream, prefix = "message_attachments", f"{owner}:"
    for row in coverage.store.records.all(coverage.connection.id, stream, prefix):
        a = _decode_attachment(row.json)
        yield a.message_id, "\n".join(filter(None, [a.title, a.text])) or a.fallback or ""


def _named(row: Stored, coverage: Coverage) -> dict[str, Any]:
    message: dict[str, Any] = msgspec.json.decode(row.json)
    directory, user = coverage.directory, message.get("user_id")
    attached = _attachments(coverage, row.key) if message.get("has_attachments") else ()
    return message | {
        "channel_name": directory.name(message["channel_id"]),
        "user_name": directory.person(user) if user else None,
        "display_text": readable(message.get("text") or "", directory),
        "attachment_texts": [readable(text, directory) for _, text in attached if text],
    }
