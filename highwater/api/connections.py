"""The store and its connections, on which the other operations stand."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Self, TypeVar

from highwater import collect, dates
from highwater.api.arguments import Channels, listed
from highwater.collect import environment
from highwater.collect.reports import Removal
from highwater.connection import (
    DEFAULT,
    AnyPath,
    Connection,
    ConnectionSettings,
    Visibility,
    check_exists,
    existing_connection,
    store_location,
)
from highwater.coverage.judge import Judge
from highwater.errors import InvalidRequest
from highwater.files.reports import FilesMoved
from highwater.tables import Tables, schema
from highwater.tables.names import Names
from highwater.unattended import status
from highwater.unattended.status import ConnectionInfo
from highwater.wording import count
from runner.errors import DamagedRow, RunActive
from runner.operator import Operator
from runner.store import Store
from runner.store.database import Access
from slackmodel.records import CONNECTOR_KEY, CURRENT_STREAMS

if TYPE_CHECKING:
    from highwater.files.blobs import Blobs
    from runner.process import Launcher

Info = TypeVar("Info", bound=ConnectionInfo)


class Connections:
    def __init__(
        self,
        store: AnyPath | None = None,
        connection: str | None = None,
        *,
        tz: str | tzinfo = "UTC",
        operator: Operator | None = None,
        launcher: "Launcher | None" = None,
    ) -> None:
        """`store` is a SQLite file or a postgresql:// URL, by default a file in the data folder.

        Without a `connection` it is `default`, but a search covers all of the store's.

        `tz` is the time zone in which dates are read, and sentences give them. `operator` hears
        the progress of an export, and of building the search index. `launcher` starts the
        connector's process.
        """
        id = DEFAULT if connection is None else connection
        self._connection = Connection(store_location(store), id, launcher=launcher)
        # Whether a search covers all of the store's connections.
        self.covers_all = connection is None
        self._operator, self.zone = operator or Operator(), dates.zone_named(tz)

    @property
    def connection(self) -> str:
        return self._connection.id

    @property
    def withholds_channels(self) -> bool:
        return self._connection.visibility is not None

    def existing(self, connection: str | None = None) -> Self:
        """Another connection of the same store, which must exist. Without a name, the only one."""
        with self._store() as store:
            return self._with(id=existing_connection(store, connection))

    def named(self, connection: str) -> Self:
        """Another connection of the same store, which need not exist yet."""
        return self._with(id=connection)

    def connections(self) -> list[ConnectionInfo]:
        """All of the store's."""
        each = (self._with(id=id) for id in self.connection_ids())
        return [its._described(status.info, ConnectionInfo) for its in each]

    def connection_ids(self) -> list[str]:
        with self._store() as store:
            return store.connections(CONNECTOR_KEY)

    def remove(self) -> Removal:
        """Delete all that the store has of the connection, and what was copied for it."""
        from highwater.files import moving

        self.existing(self.connection)
        with (
            self._store("write") as store,
            store.runs.exclusive(self.connection),
            moving.no_other_move(store),
        ):
            _lock_or_refuse(store, self.connection, self._connection.turn_lock)
            tables = self._tables(store)
            if tables.files.blobs_of_no_other():
                # Another connection may just have added the same bytes, and not yet noted them.
                for other in store.connections(CONNECTOR_KEY):
                    if other != self.connection:
                        _lock_or_refuse(store, other, other)
            removal = collect.archives.delete_copies(store, self._connection)
            if hashes := tables.files.blobs_of_no_other():
                blobs = self._blobs(store)
                for sha256 in hashes:
                    blobs.delete(sha256)
                told = removal.deleted if blobs.owns(blobs.noted.location) else removal.kept
                told.append(f"{count(len(hashes), 'file')} in {blobs.location}")
            with store.db.transaction():
                store.db.lock_schema()
                tables.clear_all()
                store.remove(self.connection)
        return removal

    def move_files(self, to: AnyPath) -> FilesMoved:
        """Those of all the store's connections, to a folder or to s3://BUCKET/PREFIX."""
        from highwater.files import moving

        target = moving.destination(to)
        with self._store("write") as store, moving.no_other_move(store):
            self._tables(store)
            move = moving.Move(
                store, self._connection.store, lambda told: self._operator.progress(told, 0)
            )
            return move.to(target)

    def showing_only(self, channels: Channels = (), *, public: bool = False) -> Self:
        """One whose answers withhold all other channels. A name may be of any connection."""
        ids = {id for given in listed(channels) for id in self._in_any_connection(given)}
        return self._with(visibility=Visibility(public, frozenset(ids)))

    def in_zone(self, tz: str | tzinfo) -> Self:
        """One that reads and gives dates in another time zone."""
        other = copy(self)
        other.zone = dates.zone_named(tz)
        return other

    def settings(self) -> ConnectionSettings:
        """What the connection remembers. Never a credential."""
        with self._store() as store:
            return self._connection.settings(store)

    def set_up(self) -> None:
        """Create or upgrade the store, and create the connection if variables name its source."""
        with self._store("write") as store:
            self._tables(store)
            known = store.connections(CONNECTOR_KEY)
            if self.connection in known or not environment.names_a_source(os.environ):
                return
            # Variables that are meant for a named connection must not make a second one of it.
            others = (replace(self._connection, id=id).settings(store) for id in known)
            is_taken = any(environment.names_same_source(os.environ, its) for its in others)
            if self.connection != DEFAULT or not is_taken:
                self._connection.remember(store, ConnectionSettings())

    def command(self, *words: str) -> str:
        """A shell command for this store and connection. It never holds a password."""
        return self._connection.command(*words)

    def _with(self, **changes: Any) -> Self:
        other = copy(self)
        other._connection = replace(self._connection, **changes)
        other.covers_all = self.covers_all and "id" not in changes
        return other

    def _in_any_connection(self, channel: str) -> list[str]:
        found, errors = [], []
        for id in self.connection_ids() or [self.connection]:
            with self._store() as store:
                try:
                    names = Names(self._with(id=id)._tables(store))
                    found.append(names.resolve(channel, may_be_new=False))
                except InvalidRequest as error:
                    errors.append(error)
        if not found:
            raise errors[0]
        return found

    def _described(
        self, describe: Callable[[Judge], Info], shape: type[Info], max_age: int | None = None
    ) -> Info:
        """One damaged connection must not hide the others, so its damage is the description."""
        try:
            with self._judging(max_age=max_age) as judge:
                return describe(judge)
        except DamagedRow as error:
            return shape(self.connection, damage=str(error))

    def _in_zone(self) -> AbstractContextManager[None]:
        return dates.in_zone(self.zone)

    def _store(self, access: Access = "read") -> Store:
        return Store(self._connection.store, access)

    def _blobs(self, store: Store) -> "Blobs":
        from highwater.files.blobs import blobs_of

        return blobs_of(store, self._connection.store)

    def _tables(self, store: Store) -> Tables:
        if not schema.is_current(store.db):
            collect.account.build_tables(store, self._operator)
        return Tables(store, self.connection)

    @contextmanager
    def _judging(
        self, streams: Sequence[str] = CURRENT_STREAMS, max_age: int | None = None
    ) -> Iterator[Judge]:
        with self._in_zone(), self._store() as store:
            check_exists(store, self.connection)
            tables, own = self._tables(store), self._connection
            yield Judge(
                tables, own, lambda: collect.account.uncollected(store, own), streams, max_age
            )


def _lock_or_refuse(store: Store, connection: str, lock: str) -> None:
    """It takes the lock of the connection's downloads too."""
    from highwater.files.downloading.fetch import lock_of

    if not (store.db.try_lock(lock) and store.db.try_lock(lock_of(connection))):
        raise RunActive(connection)
