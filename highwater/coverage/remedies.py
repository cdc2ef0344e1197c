"""What mends a gap, as a value. `Highwater.mend` acts on it, and `command` renders it."""

from msgspec import Struct

from connector.interface import Action
from highwater.connection import Connection

OTHER_ARCHIVE = "OTHER_ARCHIVE"


class Remedy(Struct, frozen=True):
    action: Action
    # The channel to backfill.
    channel_id: str | None = None
    # The archive to read, where it is known.
    archive: str | None = None
    # Whether the owner has to name one: a connection that is not live cannot ask Slack.
    needs_archive: bool = False


def command(remedy: Remedy, connection: Connection) -> str:
    if remedy.action == "backfill":
        archive = remedy.archive or (OTHER_ARCHIVE if remedy.needs_archive else None)
        source = ["--from", archive] if archive else []
        return connection.command("backfill", remedy.channel_id or "", *source)
    full = ["--full"] if remedy.action == "resend" else []
    source = ["--archive", remedy.archive] if remedy.archive else []
    return connection.command("collect", *full, *source)
