"""One slackdump archive, opened read only and read in one transaction."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from operator import sub
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from connector.archive import queries
from connector.archive.layout import MAIN
from connector.archive.opening import SharedConnection, connect
from connector.errors import ConnectorError
from connector.policy.copies import FetchTime
from connector.policy.receipts import Mark, tag
from connector.policy.sessions import Session
from slackmodel.timestamps import END, SECOND, now

Parameters = Sequence[object] | Mapping[str, object]
_TABLES = {"SESSION", "CHUNK", "MESSAGE", "CHANNEL"}
_BATCH = 512
_CLOCK_TOLERANCE = 5 * 60 * SECOND


class Chunk(Struct, frozen=True, gc=False):
    fetch_time: FetchTime
    # The time that a store is to rank its rows by; zero if it should not.
    time_for_store: int
    # Whose messages it holds, if any.
    channel: str | None


# `tools cleanup` leaves rows without their chunk. They keep their place in the order of the rows.
NO_CHUNK = Chunk((0, True), 0, None)


class Archive:
    def __init__(
        self,
        name: str,
        path: Path,
        *,
        at_rest: bool = False,
        shared: SharedConnection | None = None,
    ) -> None:
        """With `at_rest`, a backup is read without creating SQLite's side files next to it.

        With a `shared` connection it does not stay open, and a statement's rows come in one go.
        """
        self._shared, self._at_rest = shared, at_rest
        self.name, self.path = name, path
        self.chunk = lru_cache(maxsize=1 << 15)(self._chunk)
        self.count = cache(lambda table: self.value(queries.COUNT.format(table=table)))
        self._sorting = False
        self._sessions: dict[int, Session] = {}
        self._chunk_ranges: dict[int, range] = {}
        self._channels_after: dict[int, frozenset[str]] = {}
        self._extremes: dict[int, tuple[int, int]] = {}
        self._marks: dict[tuple[str, int], Mark] = {}
        self._check_file()
        try:
            self._db = None if shared else connect(path, at_rest)
        except sqlite3.Error as error:
            raise self._unreadable(error) from None
        self._opened = now()
        tables = self.column(queries.TABLE_NAMES)
        self.holds_exports = "EXPORTED" in tables
        if missing := sorted(_TABLES.difference(tables)):
            self.close()
            raise ConnectorError(
                "archive_unreadable",
                f"Not a slackdump archive, or a damaged one (no table {missing[0]}): {path}. "
                "Name the folder that `slackdump archive` wrote.",
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if opened := self._db or self._shared:
            opened.close()

    def rows(self, sql: str, parameters: Parameters = ()) -> Iterator[Any]:
        for batch in self.batches(sql, parameters):
            yield from batch

    def batches(self, sql: str, parameters: Parameters = ()) -> Iterator[list[Any]]:
        try:
            if self._db:
                cursor = self._db.execute(sql, parameters)
                while batch := cursor.fetchmany(_BATCH):
                    yield batch
            elif self._shared:
                db = self._shared.connection(self.path, self._at_rest)
                yield from filter(None, [db.execute(sql, parameters).fetchall()])
        except sqlite3.Error as error:
            raise self._unreadable(error) from None

    def row(self, sql: str, parameters: Parameters = ()) -> Any:
        return next(self.rows(sql, parameters), None)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        row = self.row(sql, parameters)
        return row[0] if row else None

    def column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    @cached_property
    def channels(self) -> frozenset[str]:
        """Those that are listed or have messages."""
        return self.with_messages.union(self.column(queries.LISTED_CHANNELS))

    @cached_property
    def with_messages(self) -> frozenset[str]:
        return frozenset(self.column(queries.CHANNELS_WITH_MESSAGES))

    @cached_property
    def is_all_fetched(self) -> bool:
        """Whether every row has the time at which Slack gave it."""
        return not (self.holds_exports or self.value(queries.HAS_UNDATED_SESSION))

    @cached_property
    def teams(self) -> list[str]:
        """The workspaces that it names as its own."""
        return self.column(queries.TEAMS_OF_EXPORTS if self.holds_exports else queries.TEAMS)

    @cached_property
    def last_fetch(self) -> int:
        if self.holds_exports:
            return int(self.value(queries.LAST_TAKEN))
        return self.believable(*self.row(queries.LAST_FETCH_TIME) or (0, 0))

    @property
    def last_session_finished(self) -> bool:
        return bool(self.session(self.value(queries.LAST_SESSION)).finished)

    def believable(self, time: int, session: int) -> int:
        """A chunk's time, unless it lies in the future. Then all that is known of its session is
        that it ran after its newest message was written."""
        if time <= self._opened + _CLOCK_TOLERANCE:
            return min(time, self._opened)
        return self.newest_message(session)

    def channels_after(self, mark: Mark | None) -> frozenset[str]:
        """Those with messages in chunks after a mark."""
        if mark is None:
            return self.with_messages
        if mark.chunk not in self._channels_after:
            channels = self.column(queries.CHANNELS_ABOVE, [mark.chunk])
            self._channels_after[mark.chunk] = frozenset(channels)
        return self._channels_after[mark.chunk]

    def has_message(self, channel: str, first: int = 0, last: int = END, until: int = END) -> bool:
        """Whether a chunk from `first` and before `last` holds a message no newer than `until`."""
        parameters = {"channel": channel, "first": first, "last": last, "until": until}
        return bool(self.value(queries.HAS_MESSAGE, parameters))

    def mark(self, table: str, chunk: int | None = None) -> Mark:
        """The mark of a table at a chunk, by default the highest."""
        if chunk is None:
            chunk = self.value(queries.TOP.format(table=table))
        if (table, chunk) not in self._marks:
            names = {"table": table, "content": queries.sealed_content(table)}
            statements = (queries.COUNTS_ABOVE, queries.SEAL_CHUNK, queries.SEAL_ROWS)
            seal = [list(self.rows(sql.format(**names), {"chunk": chunk})) for sql in statements]
            seal[0] = [tuple(map(sub, (self.count("CHUNK"), self.count(table)), seal[0][0]))]
            self._marks[table, chunk] = Mark(chunk, tag(seal))
        return self._marks[table, chunk]

    def prepare_to_sort(self) -> None:
        """The cache is also how much SQLite sorts in memory. A run that sorts nothing starts
        faster without, and scoped archives can be many."""
        if self.name == MAIN and not self._sorting:
            self._sorting = True
            self.row("PRAGMA cache_size = -24000")

    def session(self, number: int) -> Session:
        if number not in self._sessions:
            row = self.row(queries.SESSION, [number]) or ("unknown", None, None, None, False)
            self._sessions[number] = Session(number, *row)
        return self._sessions[number]

    def chunks_of(self, session: int) -> range:
        """The ids between which a session's chunks lie. SESSION_ID has no index, but only rises."""

        def session_from(chunk: int) -> int:
            return int(self.value(queries.SESSION_FROM_CHUNK, [chunk]))

        if session not in self._chunk_ranges:
            chunks = range(self.value(queries.LAST_CHUNK) + 1)
            ends = (bisect_left(chunks, n, 1, key=session_from) for n in (session, session + 1))
            self._chunk_ranges[session] = range(*ends)
        return self._chunk_ranges[session]

    def newest_message(self, session: int) -> int:
        """What a merge or a conversion copied was fetched no earlier than this."""
        return self.extremes(session)[1]

    def extremes(self, session: int) -> tuple[int, int]:
        """A session's oldest and newest message; zero if it has none."""
        if session not in self._extremes:
            self._extremes[session] = self.row(queries.EXTREMES_OF_SESSION, [session, self._opened])
        return self._extremes[session]

    def _chunk(self, number: int) -> Chunk:
        if not (row := self.row(queries.CHUNK, [number])):
            return NO_CHUNK
        time, session, channel = row
        if self.holds_exports:
            taken = self.value(queries.TAKEN, [number])
            return Chunk((taken, False), taken, channel)
        is_dated = self.session(session).dated
        fetched = self.believable(time, session) if is_dated else self.newest_message(session)
        # The main archive is what the owner has now. A guess at its age must not count against it.
        is_guess = not is_dated or time > self._opened + _CLOCK_TOLERANCE
        for_store = 0 if is_guess and self.name == MAIN else fetched
        return Chunk((fetched, is_dated and time > 0), for_store, channel)

    def _check_file(self) -> None:
        try:
            self.path.open("rb").close()
        except (FileNotFoundError, NotADirectoryError):
            raise ConnectorError(
                "archive_not_found",
                f"No archive found at {self.path}. Name the folder that `slackdump archive` wrote.",
            ) from None
        except OSError as error:
            raise ConnectorError(
                "archive_unreadable", f"Cannot open the archive ({error.strerror}): {self.path}"
            ) from None

    def _unreadable(self, error: sqlite3.Error) -> ConnectorError:
        from connector.archive import failures

        return failures.unreadable(self.name, self.path, error)
