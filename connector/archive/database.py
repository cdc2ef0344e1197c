"""One slackdump archive, opened read only and read in one transaction."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, cached_property, lru_cache
from operator import sub
from pathlib import Path
from typing import Any, Self

from connector.archive import queries
from connector.archive.layout import MAIN
from connector.archive.opening import connect, file_state, unreadable
from connector.errors import ConnectorError
from connector.policy.receipts import Mark, tag
from connector.policy.sessions import Session
from slackmodel.copies import CopyOrigin
from slackmodel.timestamps import END, SECOND, now

Parameters = Sequence[object] | Mapping[str, object]
_TABLES = {"SESSION", "CHUNK", "MESSAGE", "CHANNEL"}
_CLOCK_TOLERANCE = 5 * 60 * SECOND


class Archive:
    def __init__(
        self, name: str, path: Path, *, at_rest: bool = False, stays_open: bool = True
    ) -> None:
        """With `at_rest`, a backup is read without creating SQLite's side files next to it.

        Unless it `stays_open`, it is opened anew for each statement.
        """
        self._stays_open, self._at_rest = stays_open, at_rest
        self._files: tuple[int, ...] = ()
        self.name, self.path = name, path
        # The archive cannot change while it is read, so each of these is looked up once.
        self.origin = lru_cache(maxsize=1 << 15)(self._origin)
        self.count = cache(lambda table: self.value(queries.COUNT.format(table=table)))
        self.session, self.chunks_of = cache(self._session), cache(self._chunks_of)
        self.extremes, self.mark = cache(self._extremes), cache(self._mark)
        self.channels_after = cache(self._channels_after)
        self._db: sqlite3.Connection | None = None
        self._opened, self.holds_exports = 0, False
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._db:
            self._db.close()

    def rows(self, sql: str, parameters: Parameters = ()) -> Iterator[Any]:
        try:
            if self._db:
                # `yield from` would close the cursor, which fails once the archive is closed.
                for row in self._db.execute(sql, parameters):  # noqa: UP028
                    yield row
            elif not self._stays_open:
                yield from self._read_once(sql, parameters)
        except sqlite3.Error as error:
            raise unreadable(self.name, self.path, error) from None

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
        return self.corrected_time(*self.row(queries.LAST_FETCH_TIME) or (0, 0))

    @property
    def last_session(self) -> Session:
        """Its number is zero if there is none."""
        return self.session(self.value(queries.LAST_SESSION) or 0)

    def started(self, session: int) -> int | None:
        """The time of a session's first chunk, if it has any."""
        chunks = self.chunks_of(session)
        time: int | None = self.value(queries.FIRST_FETCH_TIME, [chunks.start, chunks.stop])
        return time

    def corrected_time(self, time: int, session: int) -> int:
        """A chunk's time. For one in the future, the time of its session's newest message."""
        if time <= self._opened + _CLOCK_TOLERANCE:
            return min(time, self._opened)
        return self.extremes(session)[1]

    def has_message(self, channel: str, first: int = 0, last: int = END, until: int = END) -> bool:
        """Whether a chunk from `first` and before `last` holds a message no newer than `until`."""
        parameters = {"channel": channel, "first": first, "last": last, "until": until}
        return bool(self.value(queries.HAS_MESSAGE, parameters))

    def _read_once(self, sql: str, parameters: Parameters) -> list[Any]:
        """No single transaction covers these reads, so the files must not change between them."""
        with closing(connect(self.path, self._at_rest)) as db:
            self._files = self._files or file_state(self.path)
            if file_state(self.path) != self._files:
                message = f"Another program is writing to the archive {self.path}. Run again later."
                raise ConnectorError("archive_locked", message, "retry_by_runtime")
            return db.execute(sql, parameters).fetchall()

    def _channels_after(self, mark: Mark | None) -> frozenset[str]:
        """Those with messages in chunks after a mark."""
        if mark is None:
            return self.with_messages
        return frozenset(self.column(queries.CHANNELS_ABOVE, [mark.chunk]))

    def _mark(self, table: str, chunk: int | None = None) -> Mark:
        """The mark of a table at a chunk, by default the highest."""
        if chunk is None:
            return self.mark(table, self.value(queries.TOP.format(table=table)))
        names = {"table": table, "content": "USER_ID" if table == "CHANNEL_USER" else queries.DATA}
        statements = (queries.COUNTS_ABOVE, queries.SEAL_CHUNK, queries.SEAL_ROWS)
        seal = [list(self.rows(sql.format(**names), {"chunk": chunk})) for sql in statements]
        seal[0] = [tuple(map(sub, (self.count("CHUNK"), self.count(table)), seal[0][0]))]
        return Mark(chunk, tag(seal))

    def _session(self, number: int) -> Session:
        row = self.row(queries.SESSION, [number]) or ("unknown", None, None, None, False)
        return Session(number, *row)

    def _chunks_of(self, session: int) -> range:
        """The ids between which a session's chunks lie. SESSION_ID has no index, but only rises."""

        def session_from(chunk: int) -> int:
            return int(self.value(queries.SESSION_FROM_CHUNK, [chunk]))

        chunks = range(self.value(queries.LAST_CHUNK) + 1)
        return range(*(bisect_left(chunks, n, 1, key=session_from) for n in (session, session + 1)))

    def _extremes(self, session: int) -> tuple[int, int]:
        """A session's oldest and newest message; zero if it has none."""
        oldest, newest = self.row(queries.EXTREMES_OF_SESSION, [session, self._opened])
        return oldest, newest

    def _origin(self, chunk: int, channel: str | None = None) -> CopyOrigin:
        """When a row of a chunk was fetched. For a message, give its channel."""
        time, session, its_channel = self.row(queries.CHUNK, [chunk]) or (None, 0, None)
        # `tools cleanup` leaves rows without their chunk, and a later chunk gets the same id.
        if time is None or channel not in (None, its_channel):
            return CopyOrigin(self.name, chunk)
        if self.holds_exports:
            taken = self.value(queries.TAKEN, [chunk])
            return CopyOrigin(self.name, chunk, taken, False, taken)
        is_dated = self.session(session).dated
        # What a merge or a conversion copied was fetched no earlier than its newest message.
        fetched = self.corrected_time(time, session) if is_dated else self.extremes(session)[1]
        # The main archive is what the owner has now. A guess at its age must not count against it.
        is_guess = not is_dated or time > self._opened + _CLOCK_TOLERANCE
        for_store = 0 if is_guess and self.name == MAIN else fetched
        return CopyOrigin(self.name, chunk, fetched, is_dated and time > 0, for_store)

    def _open(self) -> None:
        advice = "Name the folder that `slackdump archive` wrote."
        try:
            self.path.open("rb").close()
            self._db = connect(self.path, self._at_rest) if self._stays_open else None
        except (FileNotFoundError, NotADirectoryError):
            message = f"No archive found at {self.path}. {advice}"
            raise ConnectorError("archive_not_found", message) from None
        except OSError as error:
            message = f"Cannot open the archive ({error.strerror}): {self.path}"
            raise ConnectorError("archive_unreadable", message) from None
        except sqlite3.Error as error:
            raise unreadable(self.name, self.path, error) from None
        tables = self.column(queries.TABLE_NAMES)
        self._opened, self.holds_exports = now(), "EXPORTED" in tables
        if missing := sorted(_TABLES.difference(tables)):
            self.close()
            fault = f"Not a slackdump archive, or a damaged one (no table {missing[0]})"
            raise ConnectorError("archive_unreadable", f"{fault}: {self.path}. {advice}")
