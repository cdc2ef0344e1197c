"""slackdump's commands as live collection gives them, each with the proof that it worked."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from connector.archive import private
from connector.archive.fetches.holdings import Holdings
from connector.archive.layout import DATABASE, Layout
from connector.archive.opening import lock_archives
from connector.errors import ConnectorError
from connector.live.slackdump import Slackdump
from connector.live.slackdump_errors import SlackdumpError, SlackdumpFailed, quotation
from connector.live.treadmill import Treadmill
from connector.policy.sessions import OWN_FOLDER
from connector.settings import Settings
from connector.streams.output import Output
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.records import CHANNEL_ID
from slackmodel.timestamps import END

# Earlier ones give up on an author whom Slack no longer knows.
OLDEST_VERSION = (4, 4, 2)
# slackdump has one count of tries for rate limits and for errors. Its own 3 abort long dumps.
PATIENT_TRIES = 20

_VERSION = lazy_pattern(rb"Slackdump [vV]?(\d{1,9})\.(\d{1,9})\.(\d{1,9})")


def api_limits(tries: int = PATIENT_TRIES) -> str:
    """slackdump's defaults, but for the tries. An omitted key would be zero."""
    return f"""\
workers = 4
download_retries = 3
tier_2 = {{ boost = 20, burst = 3, retries = {tries} }}
tier_3 = {{ boost = 120, burst = 5, retries = {tries} }}
tier_4 = {{ boost = 10, burst = 7, retries = {tries} }}
per_request = {{ conversations = 100, channels = 100, replies = 200 }}
"""


def entity(channel: str, since: int, until: int = END) -> str:
    """A channel between two times, as slackdump takes it. It drops parts of a second."""
    times = (
        f"{timestamps.moment(t):%Y-%m-%dT%H:%M:%S}" if 0 < t < END else "" for t in (since, until)
    )
    return ",".join([channel, *times]).rstrip(",")


class Commands:
    """Signs slackdump in at once. `stack` gets the archives' lock and the credentials' folder."""

    def __init__(
        self, settings: Settings, layout: Layout, output: Output, stack: ExitStack
    ) -> None:
        workspace, self._error_tries = settings.workspace, max(settings.error_tries, 1)
        lock = stack.enter_context(lock_archives(layout))
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix=OWN_FOLDER[1:])))
        self._slackdump = Slackdump(settings, output.progress, self.folder, lock.fileno())
        self._check_version()
        cache = ["-log-json", "-cache-dir", str(self.folder), "-no-encryption"]
        self._slackdump.ask(["workspace", "new", *cache, workspace])
        self._signed_in = [*cache, "-workspace", workspace]

    def list_channels(self, filters: Sequence[str]) -> set[str]:
        command = ["list", "channels", *self._signed_in, *filters, "-no-json", "-b"]
        channels = set(self._slackdump.ask(command).decode(errors="replace").split())
        if not all(map(CHANNEL_ID.fullmatch, channels)):
            message = "slackdump list printed something other than channel ids. Upgrade Highwater."
            raise ConnectorError("slackdump_output", message, "retry_on_connector_upgrade")
        return channels

    def fetch(
        self,
        command: str,
        flags: Sequence[str],
        database: Path,
        entities: Sequence[str],
        *,
        is_hurried: bool = False,
        stall_seconds: float = float("inf"),
    ) -> None:
        """Archive or resume. Exit 0 proves nothing, so a newly finished session must show.

        It is stopped when a request has failed too often, and then does not say which. If it
        `is_hurried`, it gives up by itself after as many tries, and names the channel.
        """
        before = last_session(database)
        place = str(database.parent if database.name == DATABASE else database)
        if command == "archive":
            private.folder(database.parent)
            flags = [*flags, "-y", "-o"]
        limits = self._limits(self._error_tries if is_hurried else PATIENT_TRIES)
        # After the nth error in a row it sleeps n³ seconds.
        treadmill = Treadmill(command, database, END if is_hurried else self._error_tries**3)
        words = [command, *self._signed_in, *limits, *flags, place, *entities]
        _, error = self._slackdump.run(words, database, stall_seconds, treadmill.watch)
        with Holdings(database) as archive:
            has_finished = archive.last_finished_session > before
        if not has_finished:
            raise ConnectorError(
                "slackdump_no_fetch",
                f"slackdump {command} exited with 0 but finished no fetch into {place}. "
                f"Check that the folder is writable, and run again.{quotation(error)}",
                "retry_by_runtime",
            )

    def probe(self, entity: str) -> SlackdumpError | None:
        """How a fetch fails that tries each request once. What it gets is thrown away."""
        with TemporaryDirectory(dir=self.folder) as place:
            database = Path(place, DATABASE)
            flags = [*self._signed_in, *self._limits(1), "-files=false", "-channel-users"]
            watch = Treadmill("archive", database, END).watch
            try:
                self._slackdump.run(
                    ["archive", *flags, "-y", "-o", place, entity], database, watch=watch
                )
            except SlackdumpError as failure:
                if not (isinstance(failure, SlackdumpFailed) or failure.fault):
                    raise
                return failure
        return None

    def _limits(self, tries: int) -> list[str]:
        (path := self.folder / "limits.toml").write_text(api_limits(tries))
        return ["-api-config", str(path)]

    def _check_version(self) -> None:
        """One that was built with `go install` calls itself "unknown"."""
        found = _VERSION.search(self._slackdump.ask(["version"]))
        if found and (version := tuple(map(int, found.groups()))) < OLDEST_VERSION:
            its, needed = (".".join(map(str, parts)) for parts in (version, OLDEST_VERSION))
            raise ConnectorError(
                "slackdump_too_old",
                f"This is slackdump {its}, and live collection needs {needed} or later. Get it "
                "from https://github.com/rusq/slackdump, or set SLACKDUMP_BIN.",
            )


def last_session(database: Path) -> int:
    with Holdings(database) as archive:
        return archive.last_session.number
