"""Reading and searching the stored messages."""

import heapq
import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from connector import interface
from highwater.dates import Period
from highwater.search.names import Names, fold
from runner.store import Store
from runner.store.records import Stored

_MENTION = re.compile(r"<([@#])([A-Z0-9]+)(?:\|([^<>]*))?>")


class Message(interface.Message):
    """A record of the `messages` stream, with what a reader needs beside it."""

    channel_name: str | None = None
    user_name: str | None = None
    display_text: str = ""
    attachment_texts: tuple[str, ...] = ()


class _Attachment(Struct, gc=False):
    message_id: str
    title: str | None = None
    text: str | None = None
    fallback: str | None = None


_decode_message = msgspec.json.Decoder(Message).decode
_decode_attachment = msgspec.json.Decoder(_Attachment).decode


class MessageReader:
    def __init__(self, store: Store, connection: str, names: Names) -> None:
        self._records, self._connection, self._names = store.records, connection, names

    def newest(
        self, channels: Sequence[str], period: Period, grep: str | None, limit: int
    ) -> tuple[list[Message], bool]:
        """The newest `limit` matches, oldest first, and whether there are more."""
        needle, window = fold(grep or ""), period.window
        # One more than the limit tells whether there are more.
        newest: list[tuple[str, str]] = []
        since = window.since
        for channel in channels:
            attached = self._attachments(channel) if needle else ()
            by_attachment = {message for message, text in attached if self._matches(needle, text)}
            part = replace(window, since=since)
            rows = self._records.newest_first(self._connection, "messages", channel, part, "text")
            for time, key, text in rows:
                if time < since:
                    break
                if not needle or key in by_attachment or self._matches(needle, text or ""):
                    keep = heapq.heappush if len(newest) <= limit else heapq.heappushpop
                    keep(newest, (time, key))
                    since = newest[0][0] if len(newest) > limit else since
        keys = [key for _, key in sorted(newest)[-limit:]]
        found = {row.key: row for row in self._records.get(self._connection, "messages", keys)}
        return [self._message(found[key]) for key in keys], len(newest) > limit

    def _readable(self, text: str) -> str:
        """Slack's wire text as a person sees it: names for mentions, and & < > unescaped."""

        def name(mention: re.Match[str]) -> str:
            sign, key, given = mention.groups()
            known = self._names.person(key) if sign == "@" else self._names.channel(key)
            return f"{sign}{known or given or key}"

        text = _MENTION.sub(name, text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _matches(self, needle: str, text: str) -> bool:
        marked_up = "<" in text or "&" in text
        return needle in fold(text) or (marked_up and needle in fold(self._readable(text)))

    def _attachments(self, owner: str) -> Iterator[tuple[str, str]]:
        """Each message id and text, of a channel or of one message."""
        for row in self._records.all(self._connection, "message_attachments", f"{owner}:"):
            a = _decode_attachment(row.json)
            yield a.message_id, "\n".join(filter(None, [a.title, a.text])) or a.fallback or ""

    def _message(self, row: Stored) -> Message:
        message = _decode_message(row.json)
        attached = self._attachments(row.key) if message.has_attachments else ()
        return replace(
            message,
            channel_name=self._names.channel(message.channel_id),
            user_name=self._names.person(message.user_id) if message.user_id else None,
            display_text=self._readable(message.text or ""),
            attachment_texts=tuple(self._readable(text) for _, text in attached if text),
        )
