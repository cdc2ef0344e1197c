"""The store and its connections, on which the other operations stand."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

from highwater.api.arguments import Channels, listed
from highwater.collect import environment, removing
from highwater.collect.removing import Removal
from highwater.connection import (
    DEFAULT,
    AnyPath,
    Connection,
    ConnectionSettings,
    check_exists,
    existing_connection,
    store_location,
)
from highwater.coverage.judge import Judge
from highwater.search.index import writer
from highwater.search.names import read_names, resolve_in_any
from highwater.unattended import status
from highwater.unattended.status import ConnectionInfo
from highwater.visibility import Visibility
from runner.errors import DamagedRow, RunActive
from runner.operator import Operator
from runner.store import Store
from slackmodel.records import CONNECTOR_KEY, MESSAGE_STREAMS

T = TypeVar("T")


class Connections:
    def __init__(
        self,
        store: AnyPath | None = None,
        connection: str = DEFAULT,
        *,
        operator: Operator | None = None,
    ) -> None:
        """`store` is a SQLite file or a postgresql:// URL, by default a file in the data folder.

        `operator` hears the progress of an export, and of building the search index.
        """
        self._connection = Connection(store_location(store), connection)
        self._operator = operator or Operator()

    @property
    def connection(self) -> str:
        return self._connection.id

    @property
    def withholds_channels(self) -> bool:
        return self._connection.visibility is not None

    def existing(self, connection: str | None = None) -> Self:
        """Another connection of the same store, which must exist. Without a name, the only one."""
        with Store(self._connection.store, "read") as store:
            return self._with(id=existing_connection(store, connection))

    def connections(self) -> list[ConnectionInfo]:
        """All of the store's."""
        return self._of_every_connection(status.info, status.damaged_info)

    def remove(self) -> Removal:
        """Delete all that the store has of the connection, and what was copied for it."""
        from highwater.unattended import running

        self.existing(self.connection)
        with Store(self._connection.store) as store, store.runs.exclusive(self.connection):
            if not store.db.try_lock(running.turn_lock(self._connection)):
                raise RunActive(self.connection)
            writer.bring_up_to_date(store, self._operator)
            removal = removing.delete_copies(store, self._connection)
            with store.db.transaction():
                store.db.lock_schema()
                writer.remove(store, self.connection)
                store.remove(self.connection)
        return removal

    def connection_ids(self) -> list[str]:
        with Store(self._connection.store, "read") as store:
            return store.connections(CONNECTOR_KEY)

    def showing_only(self, channels: Channels = (), *, public: bool = False) -> Self:
        """One whose answers withhold all other channels. A name may be of any connection."""
        ids: set[str] = set()
        for given in listed(channels):
            with Store(self._connection.store, "read") as store:
                connections = store.connections(CONNECTOR_KEY) or [self.connection]
                every = [read_names(store, replace(self._connection, id=id)) for id in connections]
                ids.update(resolve_in_any(every, given))
        return self._with(visibility=Visibility(public, frozenset(ids)))

    def settings(self) -> ConnectionSettings:
        """What the connection remembers. Never a credential."""
        with Store(self._connection.store, "read") as store:
            return self._connection.settings(store)

    def set_up(self) -> None:
        """Create or upgrade the store, and create the connection if variables name its source."""
        with Store(self._connection.store) as store:
            writer.bring_up_to_date(store, self._operator)
            known = store.connections(CONNECTOR_KEY)
            if self.connection in known or not environment.names_a_source(os.environ):
                return
            # Variables that are meant for a named connection must not make a second one of it.
            others = (replace(self._connection, id=id).settings(store) for id in known)
            if self.connection != DEFAULT or not any(
                environment.name_the_source_of(os.environ, s) for s in others
            ):
                self._connection.remember(store, ConnectionSettings())

    def command(self, *words: str) -> str:
        """A shell command for this store and connection. It never holds a password."""
        return self._connection.command(*words)

    def _with(self, **changes: Any) -> Self:
        other = copy(self)
        other._connection = replace(self._connection, **changes)
        return other

    def _of_every_connection(
        self,
        describe: Callable[[Store, Connection, Judge], T],
        describe_damage: Callable[[Connection, DamagedRow], T],
        max_age: int | None = None,
        only: str | None = None,
    ) -> list[T]:
        with Store(self._connection.store, "read") as store:
            writer.bring_up_to_date(store, self._operator)
            ids = [only] if only else store.connections(CONNECTOR_KEY)
            found = []
            for connection in (replace(self._connection, id=id) for id in ids):
                try:
                    judge = Judge(store, connection, by_index=True, max_age=max_age)
                    found.append(describe(store, connection, judge))
                except DamagedRow as error:
                    found.append(describe_damage(connection, error))
            return found

    @contextmanager
    def _reading(self) -> Iterator[Store]:
        with Store(self._connection.store, "read") as store:
            check_exists(store, self.connection)
            yield store

    @contextmanager
    def _judging(self, streams: tuple[str, ...] = MESSAGE_STREAMS) -> Iterator[tuple[Store, Judge]]:
        with self._reading() as store:
            yield store, Judge(store, self._connection, streams)

    @contextmanager
    def _indexed(self) -> Iterator[tuple[Store, Judge]]:
        with self._reading() as store:
            writer.bring_up_to_date(store, self._operator)
            yield store, Judge(store, self._connection, by_index=True)
