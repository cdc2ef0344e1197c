"""What mends a gap, as a value. `Highwater.mend` acts on it, and `command` renders it."""

import shlex
from functools import cached_property

from msgspec import Struct

from connector.interface import Action, Gap, Layout, MessagesCursor
from highwater.connection import Connection

OTHER_ARCHIVE, OTHER_EXPORT = "OTHER_ARCHIVE", "OTHER_EXPORT"


class Remedy(Struct, frozen=True):
    action: Action
    # The channel to backfill.
    channel_id: str | None = None
    # The archive to read, where it is known.
    archive: str | None = None
    # Whether the owner has to name one: a connection that is not live cannot ask Slack.
    needs_archive: bool = False


class Remedies:
    """The remedy for each gap of one connection."""

    def __init__(
        self,
        connection: Connection,
        cursor: MessagesCursor,
        layout: Layout | None,
        *,
        is_live: bool,
    ) -> None:
        self._connection, self._cursor = connection, cursor
        self._layout, self._is_live = layout, is_live

    def of(self, gap: Gap) -> Remedy:
        if gap.action == "import" or self._only_an_export_helps(gap):
            return Remedy("import", needs_archive=True)
        if gap.action == "archive_again":
            main = str(self._layout.home) if self._layout else None
            return Remedy("collect") if self._is_live else Remedy(gap.action, archive=main)
        if gap.action == "backfill" or self._collect_is_in_vain(gap):
            return Remedy("backfill", gap.channel, needs_archive=not self._is_live)
        return Remedy(gap.action)

    def command(self, remedy: Remedy) -> str | None:
        return command(remedy, self._connection)

    def _only_an_export_helps(self, gap: Gap) -> bool:
        """Whether all that is known of the channel came from exports, and Slack cannot be asked."""
        if gap.cause == "too_old":
            return self._layout is not None and not self._layout.has_main
        state = self._cursor.state(gap.channel or "")
        is_about_time = gap.cause in ("before_archive", "after_last_fetch", "replies_missing")
        return is_about_time and bool(state.exported) and not (state.history.known or self._is_live)

    def _collect_is_in_vain(self, gap: Gap) -> bool:
        """Whether the channel is one that the main archive lacks."""
        if gap.cause in ("riders_behind", "rows_removed"):
            return not {"missing", "messages_gone"}.isdisjoint(
                self._cursor.state(gap.channel or "").causes
            )
        if gap.cause == "not_vouched_for" and not self._cursor.foreign:
            return True
        return (
            gap.cause in ("after_last_fetch", "not_vouched_for") and gap.channel in self._imported
        )

    @cached_property
    def _imported(self) -> frozenset[str]:
        return self._layout.imported_channels() if self._layout else frozenset()


def command(remedy: Remedy, connection: Connection) -> str | None:
    if remedy.action == "none":
        return None
    if remedy.action == "archive_again":
        return shlex.join(["slackdump", "archive", "-o", remedy.archive or "FOLDER"])
    if remedy.action == "import":
        return connection.command("import", remedy.archive or OTHER_EXPORT)
    if remedy.action == "backfill":
        archive = remedy.archive or (OTHER_ARCHIVE if remedy.needs_archive else None)
        source = ["--from", archive] if archive else []
        return connection.command("backfill", remedy.channel_id or "", *source)
    full = ["--full"] if remedy.action == "resend" else []
    source = ["--archive", remedy.archive] if remedy.archive else []
    return connection.command("collect", *full, *source)
