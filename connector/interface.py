"""All that the other packages may import of the connector. It otherwise runs as a process."""

import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from connector.archive import copying, private
from connector.archive.copying import Compacted, Report
from connector.archive.layout import Layout, is_export, is_imported
from connector.archive.opening import lock_archives, raise_file_limit
from connector.errors import ConnectorError
from connector.formats.stated import Stated
from connector.manifest import build as manifest
from connector.policy.cursor import Cursor, MessagesCursor
from connector.policy.gaps import NAMED_BY_RUNS, Action, Cause, Gap
from connector.settings import Settings, data_folder
from protocol import __version__
from protocol.batches import batches
from slackmodel import markup, timestamps
from slackmodel.copies import Recency, is_intact
from slackmodel.records import (
    CHANNEL_ID,
    CONNECTOR_KEY,
    MESSAGE_STREAMS,
    WEB_STREAMS,
    ContentRecord,
    Data,
    MessageRecord,
    PublicFields,
    SharedFile,
)
from slackmodel.sources import Source

if TYPE_CHECKING:
    from connector.archive.uncollected import Uncollected
    from connector.streams.archived import ArchivedMessages

__all__ = [
    "CHANNEL_ID",
    "COMMAND",
    "CONNECTOR_KEY",
    "MESSAGE_STREAMS",
    "NAMED_BY_RUNS",
    "WEB_STREAMS",
    "Action",
    "Cause",
    "Compacted",
    "ConnectorError",
    "ContentRecord",
    "Cursor",
    "Data",
    "Gap",
    "Layout",
    "MessageRecord",
    "MessagesCursor",
    "PublicFields",
    "Recency",
    "Report",
    "Settings",
    "SharedFile",
    "Source",
    "Stated",
    "__version__",
    "archived_messages",
    "batches",
    "channel_names",
    "compact",
    "copy_channels",
    "data_folder",
    "fetched_size",
    "import_into",
    "is_export",
    "is_intact",
    "lock_archives",
    "manifest",
    "markup",
    "private",
    "raise_file_limit",
    "timestamps",
    "uncollected",
]

# -P keeps a folder named `connector` in the working directory from being imported.
COMMAND = (sys.executable, "-P", "-m", "connector")


# These import what reads archives only when they are called, so that answers start quickly.


def archived_messages(layout: Layout, team: str | None) -> "ArchivedMessages":
    from connector.streams.archived import ArchivedMessages

    return ArchivedMessages(layout, team)


def uncollected(layout: Layout) -> "Uncollected":
    from connector.archive.uncollected import Uncollected

    return Uncollected(layout)


def channel_names(backup: Path) -> dict[str, str | None]:
    from connector.archive import extract
    from connector.formats import importer

    return importer.channel_names(backup) if is_export(backup) else extract.channel_names(backup)


def copy_channels(
    backup: Path, channels: Collection[str], layout: Layout, team: str | None
) -> None:
    """From a backup into a new scoped archive."""
    from connector.archive import extract

    extract.extract(backup, channels, layout, team)


def import_into(
    layout: Layout,
    paths: Sequence[Path],
    team: str | None,
    *,
    stated: Stated = Stated(),  # noqa: B008 - it is frozen
    only: Collection[str] | None = None,
    progress: Callable[[Path, int, int], None] = lambda *_: None,
) -> list[Source]:
    """Into the layout's imports. `progress` hears the input, its bytes done and its size."""
    from connector.formats.importer import Importer

    return Importer(layout, team, stated, only, progress).run(paths)


def compact(layout: Layout, settings: Settings, report: Report) -> list[Compacted]:
    """The caller holds the archives' lock."""
    from connector.live import compaction

    return [compaction.compact(database, settings, report) for database in _fetched(layout)]


def fetched_size(layout: Layout) -> int:
    return sum(map(copying.size, _fetched(layout)))


def _fetched(layout: Layout) -> list[Path]:
    return [path for path in layout.databases().values() if not is_imported(path)]
