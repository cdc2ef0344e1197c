"""A connection: one Slack workspace in one store, and the settings that it remembers."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from highwater.errors import InvalidRequest, Refused
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from runner.store import Store, is_url
from slackmodel.records import CONNECTOR_KEY

if TYPE_CHECKING:
    from runner.process import Launcher

DEFAULT = "default"
# The note of what `homes` gave when the connection's cursor was written.
HOMES = "homes"
AnyPath = str | os.PathLike[str]
_LONGEST_PATH, _LONGEST_NAME = 4_000, 255
_ID = lazy_pattern(r"\w[\w.:@-]{0,127}")


class ConnectionSettings(Struct, frozen=True, omit_defaults=True):
    """Either an archive that is read as it is, or a workspace that is collected live."""

    archive: str | None = None
    workspace: str | None = None
    # The folder that a live connection's archives are kept under, if not the data folder.
    root: str | None = None
    # The folder of the archives that its imports went into.
    imports: str | None = None
    # In seconds: data older than this is stale.
    max_age: int | None = None


class Visibility(Struct, frozen=True):
    """A channel is shown if it is public and `public` is set, or if its id is among `channels`."""

    public: bool = False
    channels: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Connection:
    store: str
    id: str
    # None if every channel is visible.
    visibility: Visibility | None = None
    # Starts the connector's process; None for the usual way.
    launcher: "Launcher | None" = None

    def __post_init__(self) -> None:
        if not _ID.fullmatch(self.id):
            raise InvalidRequest(
                f"{quoted(self.id)} cannot be a connection id. Use letters, digits and . _ : @ -"
            )

    def settings(self, store: Store) -> ConnectionSettings:
        """With each path where it is now."""
        stored = store.source(self.id, ConnectionSettings)
        paths = {name: getattr(stored, name) for name in ("archive", "root", "imports")}
        return replace(stored, **{name: self.follow(store, it) for name, it in paths.items()})

    def follow(self, store: Store, path: str | None) -> str | None:
        """Where a path that it remembers is now, if that was moved or copied with the store."""
        if not path:
            return path
        old = Path(path)
        own = imports_root(store.location) / old.name
        is_imports = old.parent.name.endswith("imports") and old != own and own.is_dir()
        if os.path.lexists(old) and not is_imports:
            return path
        then = store.notes.get(self.id, HOMES, list[str])
        # Imports go with a copy of the store's whole folder too, and with a new name for both.
        is_copied = then and then[0] != homes(store.location)[0]
        if is_imports and (is_copied or not os.path.lexists(old)):
            return str(own)
        return moved(path, then, store.location)

    def remember(self, store: Store, settings: ConnectionSettings) -> None:
        store.remember(CONNECTOR_KEY, self.id, msgspec.to_builtins(settings))

    @property
    def turn_lock(self) -> str:
        """The name of the lock that `watch` holds for all of the connection's turn."""
        return f"watch {self.id}"

    def command(self, *words: str) -> str:
        """A `highwater` command for this connection, safe to print and ready to paste."""
        return shlex.join(["highwater", *words, *self._options])

    @cached_property
    def _options(self) -> list[str]:
        options = [] if self.id == DEFAULT else ["--connection", self.id]
        if is_url(self.store):
            url = re.sub(r"(://[^:/]*):.*@", r"\1@", self.store)
            options += "--store", re.sub(r"password=[^&]*&?", "", url).rstrip("?&")
        elif self.store != default_store():
            options += "--store", self.store
        return options


def data_folder() -> Path:
    from platformdirs import user_data_path  # slow to import

    return user_data_path("highwater")


def imports_root(store: str) -> Path:
    """The folder that has a folder for each connection's imports."""
    if is_url(store):
        return data_folder() / "imports"
    return Path(store).with_name(f"{Path(store).stem}-imports")


def homes(store: str) -> list[str]:
    """The folders that may be moved as a whole: a SQLite store's, and the data folder."""
    return [str(data_folder())] if is_url(store) else [str(Path(store).parent), str(data_folder())]


def moved(path: str, then: Sequence[str] | None, store: str) -> str:
    """If it is gone, what has the same place in a home as it had in one of those of `then`.

    Up to 0.2.0 a store noted no homes, so any folder above the path may have been one.
    """
    old, now = Path(path), homes(store)
    if then == now:
        return path
    former = [home for home in then or map(str, reversed(old.parents)) if home != now[0]]
    inner = (old.relative_to(home) for home in former if old.is_relative_to(home))
    candidates = (str(home / part) for part in inner for home in now)
    return next(filter(os.path.lexists, [path, *candidates]), path)


def default_store() -> str:
    return str(data_folder() / "store.sqlite")


def store_location(store: AnyPath | None) -> str:
    """Whatever looks like a URL is left as it is, for the store to take or refuse."""
    if store is None:
        return default_store()
    text = os.fspath(store)
    return text if "://" in text or "password=" in text else absolute(text)


def absolute(path: AnyPath) -> str:
    if not os.fspath(path).strip():
        raise InvalidRequest("A path is empty. Name a file or a folder.")
    try:
        text = str(Path(path).expanduser().absolute())
        text.encode()
    except (UnicodeError, RuntimeError):
        raise InvalidRequest(f"The path {quoted(str(path))} cannot be used. Rename it.") from None
    is_too_long = len(text) > _LONGEST_PATH or any(
        len(p.encode()) > _LONGEST_NAME for p in Path(text).parts
    )
    if is_too_long or "\0" in text:
        raise InvalidRequest(f"No file can have the path {quoted(text)}. Check it.")
    return text


def check_exists(store: Store, connection: str) -> None:
    """The default connection and an empty store pass: their answers say that nothing is there."""
    if connection != DEFAULT and store.connections(CONNECTOR_KEY):
        existing_connection(store, connection)


def existing_connection(store: Store, named: str | None) -> str:
    """The connection that was named, or else the only one there is."""
    known = store.connections(CONNECTOR_KEY)
    listing = ", ".join(known[:10]) or "none yet; run `highwater collect` first"
    if named in known or (named is None and len(known) == 1):
        return named or known[0]
    if named is None and known:
        raise Refused(409, "ambiguous_connection", f"Name one of these connections: {listing}.")
    message = f"There is no connection {quoted(named or DEFAULT)}. This store has: {listing}."
    raise Refused(404, "connector_instance_not_found", message)
