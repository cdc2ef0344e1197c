"""Removing a connection: its rows in the store, and the copies that Highwater made for it."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from connector import interface
from connector.interface import Layout
from highwater.collect import imports
from highwater.connection import Connection
from protocol.errors import Error
from runner.errors import DamagedRow
from runner.store import Store
from slackmodel.records import CONNECTOR_KEY


class Removal(Struct):
    """Paths."""

    # The copies of its imports, and of the backups that were backfilled.
    deleted: list[str]
    # The owner's own archives, those fetched from Slack, and copies that something else may read.
    kept: list[str]


def delete_copies(store: Store, connection: Connection) -> Removal:
    """Before its rows go, so that a removal which is cut short can be made again."""
    if not (layout := _layout(store, connection)):
        guessed = imports.root(connection)
        return Removal([], [str(guessed)] if guessed.exists() else [])
    others = (replace(connection, id=id) for id in store.connections(CONNECTOR_KEY))
    theirs = (_layout(store, other) for other in others if other != connection)
    shared = {path.parent for its in theirs if its for path in its.databases().values()}
    # A copy of a store remembers the imports of the original, which are not its own.
    own_roots = {imports.root(connection), layout.scoped_root.parent if layout.has_main else None}
    copies = [
        folder
        for folder in interface.private.copied(layout)
        if folder not in shared and folder.parent.parent in own_roots
    ]
    try:
        for folder in copies:
            shutil.rmtree(folder)
    except OSError as error:
        raise Error(
            f"Cannot delete {error.filename}: {error.strerror}. Allow it, and run again."
        ) from None
    for parent in {folder.parent for folder in copies}:
        _remove_if_unused(parent)
    left = (Layout(path).home for path in layout.databases().values() if path.exists())
    return Removal(list(map(str, copies)), list(map(str, left)))


def _layout(store: Store, connection: Connection) -> Layout | None:
    with suppress(DamagedRow):
        return connection.layout(connection.settings(store), connection.cursor(store))
    return None


def _remove_if_unused(folder: Path) -> None:
    """Its hidden files are locks, and what an import that was killed has left."""
    if all(path.name.startswith(".") for path in folder.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)
