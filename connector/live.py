"""Live collection: what to ask of slackdump, and the proof that it did it."""

import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from connector import queries
from connector.archive import Archive
from connector.cursor import CHANNEL_ID
from connector.errors import ConnectorError
from connector.evidence import Evidence
from connector.layout import DATABASE, IMPORTED, MAIN, Layout, has_content, scope_digest
from connector.locks import lock_archives
from connector.output import Output
from connector.settings import Settings
from connector.slackdump import Slackdump
from connector.timestamps import SECOND

# Threads with a reply this recent are checked for more, however old their parent is.
THREAD_DAYS = 30

# slackdump's defaults with more retries: three abort long dumps. An omitted key would be zero.
_API_LIMITS = """\
workers = 4
download_retries = 3
tier_2 = { boost = 20, burst = 3, retries = 20 }
tier_3 = { boost = 120, burst = 5, retries = 20 }
tier_4 = { boost = 10, burst = 7, retries = 20 }
per_request = { conversations = 100, channels = 100, replies = 200 }
"""


class Fetcher:
    """Holds the archives' lock, and a private folder for slackdump's copy of the credentials."""

    def __init__(self, settings: Settings, layout: Layout, output: Output) -> None:
        self._settings, self._layout, self._output = settings, layout, output
        self._types, self._allowlist = settings.channel_types, settings.allowlist
        self._member_only = ["-member-only"] if settings.member_only else []
        self._lookback = settings.lookback_days
        self._thread_days = max(THREAD_DAYS, self._lookback)
        self._files = f"-files={str(not settings.skip_files).lower()}"
        self._workspace = settings.workspace

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            lock = stack.enter_context(lock_archives(self._layout))
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="highwater-")))
            self._limits = folder / "limits.toml"
            self._limits.write_text(_API_LIMITS)
            self._slackdump = Slackdump(self._settings, self._output, folder, lock.fileno())
            cache = ["-cache-dir", str(folder), "-no-encryption"]
            self._slackdump.run(["workspace", "new", *cache, self._workspace])
            self._signed_in = [*cache, "-workspace", self._workspace]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def fetch(self, channels: Collection[str] | None) -> dict[str, int]:
        """Returns the backfilled channels that could not be refreshed, and when that was."""
        if channels:
            folder = self._layout.scoped_root / scope_digest(channels)
            # A bare id makes either command fetch the channel from its beginning.
            self._run(folder / DATABASE, [], sorted(channels))
            with Archive("scoped", folder / DATABASE) as archive:
                # An imported channel that Slack no longer has stays an import.
                if Evidence(archive).last_fetch_has_history():
                    (folder / IMPORTED).unlink(missing_ok=True)
            return {}
        self._fetch_main()
        unrefreshed: dict[str, int] = {}
        for database in self._layout.scoped().values():
            if not database.with_name(IMPORTED).exists():
                unrefreshed |= self._refresh(database)
        return unrefreshed

    def _fetch_main(self) -> None:
        database = self._layout.database
        filters = [*self._member_only, "-chan-types", ",".join(self._types)]
        if not has_content(database):
            self._run(database, filters, self._allowlist)
            return
        # `resume -refresh` would find new channels too, but it ignores -member-only.
        wanted = set(self._allowlist or self._list(filters))
        with Archive(MAIN, database) as archive:
            resumable = set(archive.column(queries.RESUMABLE_CHANNELS))
            unwanted = self._unwanted(archive, resumable - wanted)
            unwanted += sorted(Evidence(archive).asked_for - wanted - resumable)
            entities = [*sorted(wanted - resumable), *self._exclusions(archive, unwanted)]
        self._run(database, filters, entities, resume=bool(wanted or resumable))

    def _unwanted(self, archive: Archive, unlisted: set[str]) -> list[str]:
        """Of the archived channels that Slack did not list, those that the settings leave out.

        The others may be lost, and stay in the fetch so that their absence becomes a gap.
        """
        if self._allowlist:
            return sorted(unlisted)
        evidence = Evidence(archive)
        kinds = {c: info.kind for c in unlisted if (info := evidence.listing(c)[1])}
        unwanted = {channel for channel, kind in kinds.items() if kind not in self._types}
        public = {c for c, kind in kinds.items() if kind == "public_channel"} - unwanted
        if public and self._member_only:
            unwanted |= public & self._list(["-chan-types", "public_channel"])
        return sorted(unwanted)

    def _exclusions(self, archive: Archive, channels: Iterable[str]) -> Iterable[str]:
        """`^ID` leaves out a channel's history, but each of its threads must be named too."""
        recent = int(time.time() - (self._thread_days + 1) * 86_400) * SECOND
        for channel in filter(CHANNEL_ID.fullmatch, channels):
            yield f"^{channel}"
            for thread in archive.column(queries.THREADS_SINCE, [channel, recent]):
                yield f"^{channel}:{thread}"

    def _refresh(self, database: Path) -> dict[str, int]:
        with Archive("scoped", database) as archive:
            held = set(filter(CHANNEL_ID.fullmatch, archive.channels))
            empty = held.difference(archive.column(queries.RESUMABLE_CHANNELS))
        try:
            if held:
                self._run(database, [], sorted(empty))
        except ConnectorError as error:
            self._output.progress(f"Could not refresh {', '.join(sorted(held)[:3])}: {error}")
            return dict.fromkeys(held, time.time_ns() // 1000)
        return {}

    def _list(self, filters: list[str]) -> set[str]:
        arguments = ["list", "channels", *self._signed_in, *filters, "-no-json", "-b"]
        channels = set(self._slackdump.run(arguments, keep=True).decode(errors="replace").split())
        if not all(map(CHANNEL_ID.fullmatch, channels)):
            message = "slackdump list printed something other than channel ids. Upgrade Highwater."
            raise ConnectorError("slackdump_output", message, "retry_on_connector_upgrade")
        return channels

    def _run(
        self, database: Path, filters: list[str], entities: list[str], *, resume: bool = True
    ) -> None:
        """Archive or resume. Exit 0 proves nothing, so a newly finished invocation must show."""
        before = _last_finished(database)
        flags = [*self._signed_in, "-log-json", "-api-config", str(self._limits), self._files]
        place = str(database.parent if database.name == DATABASE else database)
        if resume and has_content(database):
            threads = ["-threads", "-skip-stale-threads", f"p{self._thread_days}d"]
            command = ["resume", *flags, *filters, "-lookback", f"p{self._lookback}d", *threads]
        else:
            database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            command = ["archive", *flags, *filters, "-y", "-o"]
        self._slackdump.run([*command, place, *entities], database)
        if _last_finished(database) <= before:
            raise ConnectorError(
                "slackdump_no_fetch",
                f"slackdump {command[0]} exited with 0 but finished no fetch into {place}. "
                "Check that the folder is writable, and run again.",
                "retry_by_runtime",
            )


def _last_finished(database: Path) -> int:
    if not has_content(database):
        return 0
    with Archive(MAIN, database) as archive:
        return int(archive.value(queries.FINISHED_SESSIONS) or 0)
