"""Getting ready for a backfill: which channels, from where, and whether to send them whole."""

from pathlib import Path

from msgspec import Struct

from connector.archive import Archive
from connector.evidence import Evidence
from connector.extract import extract
from connector.layout import Layout
from highwater.connection import Connection
from highwater.coverage import Coverage
from highwater.directory import Listing
from highwater.errors import InvalidRequest
from runner.store import Store


class Backfill(Struct):
    channels: list[str]
    # Whether to read what is on disk, even if the connection is live.
    offline: bool
    full: bool


def prepare(connection: Connection, given: list[str], old_archive: str | None) -> Backfill:
    """With `old_archive`, this copies the channels into their scoped archive."""
    with Store(connection.store, "read") as store:
        coverage, source = Coverage(store, connection), connection.source(store)
        if old_archive:
            known = coverage.directory.channels
            known |= {
                c: it
                for c, it in _listings(old_archive).items()
                if known.get(c) in (None, Listing())
            }
        channels = coverage.channels(given)
    ledger = coverage.cursor.ledger
    entries = [entry for channel in channels if (entry := ledger.channels.get(channel))]
    # Otherwise an older cursor would go on hiding the very history that is being fetched.
    full = ledger.inherited is not None or any(map(ledger.trusted, entries))
    if not old_archive:
        return Backfill(channels, False, full)
    home = source.archive or coverage.cursor.archive_dir
    if not home:
        raise InvalidRequest(
            "This connection has no archive to keep the channel beside. Run "
            f"`{connection.command('collect', '--archive', 'PATH')}` first."
        )
    extract(Path(old_archive), channels, Layout(Path(home)), ledger.team)
    return Backfill(channels, True, full)


def _listings(path: str) -> dict[str, Listing]:
    with Archive("source", Layout(Path(path)).database, at_rest=True) as archive:
        evidence = Evidence(archive)
        infos = {channel: evidence.listing(channel)[1] for channel in archive.channels}
    return {channel: Listing(info.name if info else None) for channel, info in infos.items()}
