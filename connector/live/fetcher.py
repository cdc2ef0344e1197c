"""Live collection: what to ask of slackdump, and the proof that it did it.

One channel that Slack refuses makes slackdump give up on all of them. So a fetch is a series of
attempts. Each leaves out the channels refused so far, and finishes those that the attempt before
had begun. The refused ones are still named on the command line, so that the archive itself shows
that they were wanted and not reached.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from connector.archive import private
from connector.archive.fetches.holdings import Holdings
from connector.archive.layout import (
    DATABASE,
    IMPORTED,
    Layout,
    has_content,
    is_imported,
    scope_digest,
)
from connector.archive.opening import lock_archives
from connector.errors import ConnectorError
from connector.live import slack_errors
from connector.live.slackdump import STALLED, Slackdump
from connector.live.slackdump_errors import SlackdumpFailed, SlackdumpStopped, quotation
from connector.live.web_api import CallFailed, WebApi
from connector.policy.sessions import OWN_FOLDER, REFUSED_LIST
from connector.settings import Settings
from connector.streams.messages import LiveReport
from connector.streams.output import Output
from slackmodel import timestamps
from slackmodel.records import CHANNEL_ID
from slackmodel.timestamps import DAY

# Threads with a reply this recent are checked for more, however old their parent is.
THREAD_DAYS = 30
# While it lists the workspace, slackdump hangs on an error instead of reporting it. Asking again
# with the channels' ids loses nothing, so this timeout is short.
FIRST_ARCHIVE_STALL_SECONDS = 60
# A server error in more channels than this is Slack's trouble, not theirs, and fails the run.
MAX_TROUBLED_CHANNELS = 3

# slackdump's defaults with more retries: three abort long dumps. An omitted key would be zero.
API_LIMITS = """\
workers = 4
download_retries = 3
tier_2 = { boost = 20, burst = 3, retries = 20 }
tier_3 = { boost = 120, burst = 5, retries = 20 }
tier_4 = { boost = 10, burst = 7, retries = 20 }
per_request = { conversations = 100, channels = 100, replies = 200 }
"""


class Fetcher:
    """Signs slackdump in at once. `stack` gets the archives' lock and the credentials' folder."""

    def __init__(
        self, settings: Settings, layout: Layout, output: Output, stack: ExitStack
    ) -> None:
        self._layout, self._output = layout, output
        self._types, self._allowlist = settings.channel_types, settings.allowlist
        # The reference keeps an allowlist's channels in a scoped archive. If it exists, resume it.
        self._primary = (
            layout.fetched_for(self._allowlist) if self._allowlist else None
        ) or layout.database
        self._member_only = ["-member-only"] if settings.member_only else []
        self._channel_users = settings.channel_users
        self._lookback_days = settings.lookback_days
        self._thread_days = max(THREAD_DAYS, self._lookback_days)
        self._files = f"-files={str(not settings.skip_files).lower()}"
        workspace, self._api = settings.workspace, WebApi(settings, output)
        # Slack's error code for each channel that it has refused in this run.
        self._refused: dict[str, str] = {}
        self._listed: set[str] = set()
        self._short_hours, self._looked_back_at = settings.short_hours, 0
        lock = stack.enter_context(lock_archives(layout))
        self._folder = Path(stack.enter_context(TemporaryDirectory(prefix=OWN_FOLDER[1:])))
        self._api_config = self._folder / "limits.toml"
        self._api_config.write_text(API_LIMITS)
        self._slackdump = Slackdump(settings, output.progress, self._folder, lock.fileno())
        cache = ["-log-json", "-cache-dir", str(self._folder), "-no-encryption"]
        self._slackdump.ask(["workspace", "new", *cache, workspace])
        self._signed_in = [*cache, "-workspace", workspace]

    def fetch(self, channels: Collection[str] | None, observed: Collection[str]) -> LiveReport:
        """Some channels, or else all. `observed` are those that are known to have existed."""
        failed: dict[str, ConnectorError] = {}
        if channels:
            self._backfill(channels)
        else:
            failed = self._fetch_all(observed)
        failed_at = dict.fromkeys([*failed, *self._refused], timestamps.now())
        passing = {c for c, error in failed.items() if error.action == "retry_by_runtime"}
        return LiveReport(
            self._listed, failed_at, self._looked_back_at, frozenset(passing - self._refused.keys())
        )

    def _fetch_all(self, observed: Collection[str]) -> dict[str, ConnectorError]:
        """Returns the channels of scoped archives that failed, unless another one reached them."""
        scoped = self._layout.scoped().values()
        others = [d for d in scoped if d != self._primary and not is_imported(d)]
        # For each archive that this run fetches, its last session before the run.
        sessions = {self._primary: _last_session(self._primary)}
        if self._primary == self._layout.database:
            self._fetch_main(observed, sessions[self._primary])
        else:
            self._resume_allowlist(sessions[self._primary])
        failed: dict[str, ConnectorError] = {}
        for database in others:
            sessions[database] = _last_session(database)
            if its_failed := self._refresh(database, sessions[database]):
                failed |= its_failed
                del sessions[database]
        for database, before in sessions.items() if failed else ():
            with Holdings(database) as archive:
                progress = archive.progress_after(before)
            failed = {c: error for c, error in failed.items() if progress.get(c) != "finished"}
        return failed

    def _fetch_main(self, observed: Collection[str], before: int) -> None:
        database = self._layout.database
        filters = [*self._member_only, "-chan-types", ",".join(self._types)]
        is_new = not has_content(database)
        if is_new and not self._allowlist and self._archive_workspace(database, filters):
            return
        # `resume -refresh` would find new channels too, but it ignores -member-only.
        self._listed = set() if self._allowlist else self._list(filters)
        wanted = self._listed.union(self._allowlist)
        with Holdings(database) as archive:
            new, left_out = wanted - archive.resumable, self._left_out(archive, wanted, observed)
            is_empty = not (wanted or archive.resumable - left_out)
        if is_empty:
            self._run(database, filters, [f"^{channel}" for channel in sorted(left_out)])
        else:
            self._fetch(database, filters, new, left_out, before)

    def _archive_workspace(self, database: Path, filters: list[str]) -> bool:
        """Returns whether it finished. Only this fetch records the channels that it leaves out."""
        try:
            self._run(database, filters, [], stall_seconds=FIRST_ARCHIVE_STALL_SECONDS)
        except SlackdumpStopped as stopped:
            if stopped.code != STALLED:
                raise
            self._output.progress("slackdump stalled. Asking it for the channels by their ids")
            return False
        except SlackdumpFailed as failure:
            self._blame_channel(failure)
            return False
        return True

    def _backfill(self, channels: Collection[str]) -> None:
        database = self._layout.scoped_root / scope_digest(channels) / DATABASE
        before = _last_session(database)
        self._fetch(database, [], set(channels), set(), before)
        with Holdings(database) as archive:
            # An imported channel that Slack no longer has stays an import.
            if archive.progress_after(before):
                database.with_name(IMPORTED).unlink(missing_ok=True)

    def _resume_allowlist(self, before: int) -> None:
        with Holdings(self._primary) as archive:
            new = set(self._allowlist) - archive.resumable
        self._fetch(self._primary, [], new, set(), before)

    def _refresh(self, database: Path, before: int) -> dict[str, ConnectorError]:
        """Returns the channels of a scoped archive if it could not be refreshed."""
        with Holdings(database) as archive:
            held = set(filter(CHANNEL_ID.fullmatch, archive.channels))
            left_out = held.difference(self._allowlist) if self._allowlist else set()
            held -= left_out
            empty = held - archive.resumable
        try:
            self._fetch(database, [], empty, left_out, before)
        except ConnectorError as error:
            self._output.progress(f"Could not refresh {', '.join(sorted(held)[:3])}: {error}")
            return dict.fromkeys(held, error)
        return {}

    def _fetch(
        self, database: Path, filters: list[str], new: set[str], left_out: set[str], before: int
    ) -> None:
        """Fetch the `new` channels from their beginning, and resume all others but `left_out`.

        `before` is the archive's last session from before this run.
        """
        with Holdings(database) as archive:
            suspects = archive.begun_without_history & ((new | archive.resumable) - left_out)
        for channel in sorted(suspects - self._refused.keys()):
            self._check_access(channel)
        while True:
            with Holdings(database) as archive:
                wanted = (new | archive.resumable) - left_out
                starts = dict(self._starts(archive, new, before))
                refused = sorted(self._refused.keys() & (wanted | starts.keys()))
                starts = {c: at for c, at in starts.items() if c not in left_out}
                entities = [*(f"{c}{at}" for c, at in starts.items() if c not in refused), *refused]
                # Given nothing to fetch, slackdump would fetch the whole workspace.
                if not ((wanted & archive.resumable) | starts.keys()).difference(refused):
                    return
                entities += self._exclusions(archive, sorted(left_out))
                if refused or archive.log.partly_listed():
                    lines = (f"{entity}\n" for entity in self._exclusions(archive, refused))
                    (self._folder / REFUSED_LIST).write_text("".join(lines))
                    entities.append(f"@{REFUSED_LIST}")
                can_resume = archive.can_resume
            try:
                self._run(database, filters, entities, resume=can_resume)
                return
            except SlackdumpFailed as failure:
                self._blame_channel(failure)

    def _starts(self, archive: Holdings, new: set[str], before: int) -> Iterator[tuple[str, str]]:
        """The channels that a plain resume would not fetch whole, each with where to start."""
        progress = archive.progress_after(before)
        for channel in sorted(new.union(progress)):
            if progress.get(channel) == "finished":
                continue
            if newest := channel not in new and archive.newest_message(channel, before):
                start = timestamps.moment(max(newest - self._lookback_days * DAY, 0))
                yield channel, f",{start:%Y-%m-%dT%H:%M:%S}"
            else:
                yield channel, ""

    def _lookback(self, database: Path) -> str:
        """The short one, if there is one and the full one was made less than a day ago."""
        full = f"p{self._lookback_days}d"
        if not 0 < self._short_hours < self._lookback_days * 24:
            return full
        with Holdings(database) as archive:
            looked_back_at = archive.looked_back_at(full, timestamps.now() - DAY)
        if database == self._primary:
            self._looked_back_at = looked_back_at
        return f"pt{self._short_hours}h" if looked_back_at else full

    def _blame_channel(self, failure: SlackdumpFailed) -> None:
        """Note the one channel that is to blame, or else raise the failure."""
        channel, code = failure.channel, failure.slack_error
        if not channel or not code or channel in self._refused:
            raise failure
        troubled = sum(other in slack_errors.SERVER_TROUBLE for other in self._refused.values())
        is_tolerated = code in slack_errors.SERVER_TROUBLE and troubled < MAX_TROUBLED_CHANNELS
        if not (is_tolerated or slack_errors.action(code) == "upstream_unblock"):
            raise failure
        self._note_refusal(channel, code)

    def _check_access(self, channel: str) -> None:
        """One request of our own is cheaper than an attempt that fails."""
        try:
            self._api.call("conversations.history", channel=channel, limit=1)
        except CallFailed as failure:
            if failure.code in slack_errors.NO_ACCESS:
                self._note_refusal(channel, failure.code)

    def _note_refusal(self, channel: str, code: str) -> None:
        self._refused[channel] = code
        self._output.progress(f"Slack refuses {channel} ({code}). Going on without it")

    def _left_out(self, archive: Holdings, wanted: set[str], observed: Collection[str]) -> set[str]:
        """Of the channels that earlier fetches set out for, those that the settings leave out.

        The others that Slack did not list may be lost. They stay in the fetch, so that their
        absence becomes a gap.
        """
        unlisted = (
            archive.resumable | archive.log.asked_for | archive.begun_without_history
        ) - wanted
        unlisted = set(filter(CHANNEL_ID.fullmatch, unlisted))
        if self._allowlist:
            return unlisted
        kinds = {c: info.kind if (info := archive.log.listing(c)[1]) else None for c in unlisted}
        mistyped = {c for c, kind in kinds.items() if not kind} - {*archive.resumable, *observed}
        left_out = {c for c, kind in kinds.items() if kind and kind not in self._types}
        public = {c for c, kind in kinds.items() if kind == "public_channel"} - left_out
        if public and self._member_only and not self._is_enterprise:
            left_out |= public & self._list(["-chan-types", "public_channel"])
        return left_out | mistyped

    def _exclusions(self, archive: Holdings, channels: Iterable[str]) -> Iterator[str]:
        """`^ID` leaves out a channel's history, but each of its threads must be named too."""
        recent = timestamps.now() - (self._thread_days + 1) * DAY
        for channel in channels:
            yield f"^{channel}"
            yield from (f"^{channel}:{thread}" for thread in archive.threads(channel, recent))

    @cached_property
    def _is_enterprise(self) -> bool:
        """True if neither Slack nor the archive says, as a wrong False can log the owner out."""
        try:
            return bool(self._api.call("auth.test").get("enterprise_id"))
        except CallFailed:
            with Holdings(self._primary) as archive:
                return archive.is_enterprise is not False

    def _list(self, filters: list[str]) -> set[str]:
        command = ["list", "channels", *self._signed_in, *filters, "-no-json", "-b"]
        channels = set(self._slackdump.ask(command).decode(errors="replace").split())
        if not all(map(CHANNEL_ID.fullmatch, channels)):
            message = "slackdump list printed something other than channel ids. Upgrade Highwater."
            raise ConnectorError("slackdump_output", message, "retry_on_connector_upgrade")
        return channels

    def _run(
        self,
        database: Path,
        filters: list[str],
        entities: list[str],
        *,
        resume: bool = False,
        stall_seconds: float = float("inf"),
    ) -> None:
        """Archive or resume. Exit 0 proves nothing, so a newly finished session must show."""
        before = _last_session(database)
        flags = [*self._signed_in, "-api-config", str(self._api_config), self._files, *filters]
        if self._is_enterprise if self._channel_users is None else self._channel_users:
            flags.append("-channel-users")
        place = str(database.parent if database.name == DATABASE else database)
        if resume:
            threads = ["-threads", "-skip-stale-threads", f"p{self._thread_days}d"]
            command = ["resume", *flags, "-lookback", self._lookback(database), *threads]
        else:
            private.folder(database.parent)
            command = ["archive", *flags, "-y", "-o"]
        _, error = self._slackdump.run([*command, place, *entities], database, stall_seconds)
        with Holdings(database) as archive:
            has_finished = archive.last_finished_session > before
        if not has_finished:
            raise ConnectorError(
                "slackdump_no_fetch",
                f"slackdump {command[0]} exited with 0 but finished no fetch into {place}. "
                f"Check that the folder is writable, and run again.{quotation(error)}",
                "retry_by_runtime",
            )


def _last_session(database: Path) -> int:
    with Holdings(database) as archive:
        return archive.last_session.number
