"""Answers about files. A file is shown only if one of its channels is."""

from collections.abc import Sequence
from typing import get_args

import msgspec
from msgspec import Struct

from highwater import paging
from highwater.coverage.judge import Judge
from highwater.errors import InvalidRequest, Refused
from highwater.tables.files import FileFacts, FileScope
from highwater.tables.rows import FileState, FileText
from protocol.errors import quoted
from slackmodel import timestamps
from slackmodel.document.nodes import Document, Mention, walk
from slackmodel.document.plain import PLAIN

_WHY_NOT_KEPT = {
    "link_only": "the archive has only a link to it",
    "gone": "it was deleted, or Slack hides it",
    "external": "it lies with another service",
}


class FileInfo(Struct):
    id: str
    name: str | None
    title: str | None
    mimetype: str | None
    size: int | None
    state: FileState
    sha256: str | None
    # Whether all its text is in the search index.
    searched: bool
    # The messages that have it, oldest first. A channel's canvas may have none.
    message_ids: list[str]
    # Why it is not kept, or else why it was not searched.
    reason: str | None
    channel_id: str | None
    created_at: str | None
    # Of a kept image that a browser can safely show: its true media type.
    image_type: str | None

    @property
    def label(self) -> str:
        return self.title or self.name or self.id


class FilesAnswer(Struct):
    # Newest first.
    data: list[FileInfo]
    has_more: bool
    next_cursor: str | None


class FileContents(Struct):
    file: FileInfo
    text: str
    # Of a canvas or a post.
    document: Document | None


class FileAnswers:
    def __init__(self, judge: Judge) -> None:
        self._tables, self._names = judge.tables, judge.names
        self._visible = FileScope(list(judge.names.channels) if judge.names.is_limited else None)

    def page(
        self, channels: Sequence[str], states: Sequence[str], limit: int, cursor: str | None
    ) -> FilesAnswer:
        if unknown := [state for state in states if state not in get_args(FileState)]:
            known = ", ".join(get_args(FileState))
            raise InvalidRequest(f"There is no state {quoted(unknown[0])}. Choose from {known}.")
        scope = FileScope(self._names.resolve_all(channels)) if channels else self._visible
        request = "files", channels, states
        after = None if cursor is None else paging.position_in(cursor, request, tuple[int, str])
        rows = self._tables.files.page(scope, limit + 1, after, states=states)
        last = rows[limit - 1] if rows[limit:] else None
        next_cursor = paging.cursor_of(request, (last.created, last.id)) if last else None
        return FilesAnswer(self._infos(rows[:limit]), bool(last), next_cursor)

    def among(self, ids: Sequence[str]) -> dict[str, FileInfo]:
        """Those that exist, and are shown."""
        ids = [id for id in dict.fromkeys(ids) if id.isascii() and id.isalnum()]
        parts = (ids[n : n + 500] for n in range(0, len(ids), 500))
        rows = [
            row for part in parts for row in self._tables.files.page(self._visible, 500, ids=part)
        ]
        return {info.id: info for info in self._infos(rows)}

    def one(self, id: str) -> FileInfo:
        if not (found := self.among([id.strip().upper()])):
            raise Refused(404, "not_found", f"There is no file {quoted(id)}. Check the id.")
        return found.popitem()[1]

    def kept(self, id: str) -> tuple[FileInfo, FileText]:
        """Its text is empty until it has been read."""
        if not (file := self.one(id)).sha256:
            raise Refused(404, "not_found", f"{file.id} is not kept, because {file.reason}.")
        [text] = self._tables.get(FileText, [file.sha256]) or [FileText(file.sha256, 0)]
        return file, text

    def contents(self, id: str) -> FileContents:
        file, text = self.kept(id)
        document = self._document_in(text)
        # The stored text may name a withheld channel, which the document no longer does.
        shown = PLAIN.of(document) if document and self._names.is_limited else text.text
        return FileContents(file, self._names.masked(shown), document)

    def document(self, file: FileInfo) -> Document | None:
        """Of a kept canvas or post."""
        found = self._tables.get(FileText, [file.sha256] if file.sha256 else [])
        return self._document_in(found[0]) if found else None

    def canvases(self, channels: Sequence[str]) -> list[tuple[str, FileInfo]]:
        """Those that were made in these channels, each with its channel. Oldest first."""
        wanted = set(channels)
        rows = self._tables.files.page(FileScope(channels), 2**62)
        rows = [row for row in reversed(rows) if row.channel_id in wanted]
        return list(zip((row.channel_id for row in rows), self._infos(rows), strict=True))

    def _document_in(self, text: FileText) -> Document | None:
        if not text.document:
            return None
        document = msgspec.json.decode(text.document, type=Document)
        mentions = (part for part in walk(document) if isinstance(part, Mention))
        self._names.load_people(mention.id for mention in mentions if mention.sign == "@")
        return self._names.named(document)

    def _infos(self, rows: Sequence[FileFacts]) -> list[FileInfo]:
        shares, names = self._tables.files.message_ids(row.id for row in rows), self._names
        infos = []
        for row in rows:
            messages = [m for m in shares[row.id] if names.is_visible(m.partition(":")[0])]
            is_unread = row.state == "kept" and not row.is_searched
            reason = (
                _WHY_NOT_KEPT.get(row.state) or row.reason or "it has not been read yet" * is_unread
            )
            channel = messages[0].partition(":")[0] if messages else row.channel_id
            infos.append(
                FileInfo(
                    id=row.id,
                    name=row.name,
                    title=row.title and names.masked(row.title),
                    mimetype=row.mimetype,
                    size=row.size,
                    state=row.state,
                    sha256=row.sha256,
                    searched=bool(row.is_searched),
                    message_ids=messages,
                    reason=reason or None,
                    channel_id=channel or None,
                    created_at=timestamps.iso(row.created),
                    image_type=row.image_type,
                )
            )
        return infos
