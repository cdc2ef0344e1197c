"""Taking exports and backups into a connection. A run then sends what they added."""

import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import asdict, replace

from connector import interface
from connector.interface import Layout, MessagesCursor, Stated, data_folder
from highwater import dates
from highwater.connection import Connection, ConnectionSettings
from highwater.dates import When
from highwater.errors import InvalidRequest
from protocol.messages import Progress
from runner.operator import Operator
from runner.store import Store, is_url
from runner.store.runs import Run
from slackmodel import timestamps
from slackmodel.sources import Source


class ImportRun(Run):
    sources: list[Source] = []  # noqa: RUF012 - msgspec copies it

    @classmethod
    def of(cls, run: Run, sources: Sequence[Source]) -> "ImportRun":
        return cls(**asdict(run), sources=list(sources))


def stated(since: When | None, until: When | None) -> Stated:
    period = dates.period(since, until)
    if period.since >= timestamps.now():
        raise InvalidRequest("`since` lies in the future. Give the day on which the export begins.")
    return Stated(None if since is None else period.since, None if until is None else period.until)


def take_in(
    connection: Connection,
    paths: Sequence[str],
    window: Stated | None = None,
    only: Collection[str] | None = None,
    operator: Operator | None = None,
) -> list[Source]:
    """All of them or none. `only` limits it to some channels."""

    def report(path: Path, done: int, total: int) -> None:
        if operator:
            operator.progress(Progress(f"Importing {path.name}", None, done, total), 0)

    with Store(connection.store, "read") as store:
        settings, cursor = connection.settings(store), connection.cursor(store)
    imports, layout = _folder(connection, settings, cursor), connection.layout(settings, cursor)
    sources = interface.import_into(
        Layout(layout.home if layout else imports, imports),
        [Path(path) for path in paths],
        cursor.ledger.team,
        stated=window or Stated(),
        only=only,
        progress=report,
    )
    with Store(connection.store) as store:
        settings = replace(connection.settings(store), imports=str(imports))
        # A first run that failed may have left the name of an archive that is not there.
        if not (cursor.archive_dir or (layout and layout.database.exists())):
            settings = replace(settings, archive=str(imports))
        connection.remember(store, settings)
    return sources


def folder(connection: Connection) -> Path:
    """The one that it remembers, or else a new one beside a SQLite store or in the data folder."""
    with Store(connection.store, "read") as store:
        return _folder(connection, connection.settings(store), connection.cursor(store))


def root(connection: Connection) -> Path:
    """The folder that has a folder for each connection's imports."""
    if is_url(connection.store):
        return data_folder() / "imports"
    return Path(connection.store).with_name(f"{Path(connection.store).stem}-imports")


def _folder(connection: Connection, settings: ConnectionSettings, cursor: MessagesCursor) -> Path:
    if known := settings.imports or cursor.ledger.imports:
        return Path(known)
    name = re.sub(r"\W", "-", connection.id)
    # One with archives in it is another store's, or was left by a store that has been deleted.
    candidates = (root(connection) / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    return next(path for path in candidates if not Layout(path, path).scoped())
