"""The connector's settings, from the environment. docs/connector.md lists them."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from connector.archive.layout import Layout, is_export
from connector.errors import ConnectorError
from connector.policy.cursor import MessagesCursor
from connector.policy.receipts import tag
from protocol.errors import quoted
from slackmodel.records import CHANNEL_ID

VARIABLES = (
    "SLACK_ARCHIVE",
    "SLACK_IMPORTS",
    "PDPP_CONNECTOR_ARTIFACT_ROOT",
    "PDPP_SLACK_SKIP_SLACKDUMP",
    "SLACK_WORKSPACE",
    "SLACK_TOKEN",
    "SLACK_COOKIE",
    "SLACKDUMP_BIN",
    "SLACK_LOOKBACK_DAYS",
    "SLACK_SHORT_LOOKBACK_HOURS",
    "SLACK_CHANNEL_ALLOWLIST",
    "SLACK_CHANNEL_TYPES",
    "SLACK_MEMBER_ONLY",
    "SLACK_CHANNEL_USERS",
    "SLACK_SKIP_FILES",
    "SLACK_RECLAIM_UPLOADS",
    "SLACKDUMP_PROGRESS_INTERVAL_MS",
    "SLACKDUMP_TIMEOUT_MS",
    "SLACKDUMP_MAX_RUNTIME_MS",
    "SLACK_API_URL",
)
STALL_SECONDS = 10 * 60
PROGRESS_SECONDS = 15
_ARTIFACTS = "connector-artifacts"
_CHANNEL_TYPES = ("mpim", "im", "public_channel", "private_channel")
_WORKSPACE = re.compile(
    r"(?:https://)?([a-z0-9][a-z0-9-]{0,62})(?:(?:\.enterprise)?\.slack\.com/?)?"
)
_SECRET = re.compile(r"[!-~]{1,4096}")
# The reference reads every other word as false, even `y`, so those that mean yes are refused.
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n", "off", "none", "disabled"), False
)


def data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("highwater")


class Settings:
    """A variable is checked when it is first used, so one that a run ignores cannot fail it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)

    @property
    def archive(self) -> Path | None:
        return self._path("SLACK_ARCHIVE")

    @property
    def live(self) -> bool:
        return not self.archive and not self._flag("PDPP_SLACK_SKIP_SLACKDUMP", default=False)

    def export(self, cursor: MessagesCursor) -> Path | None:
        """`SLACK_ARCHIVE`, if it names an export, even one that was imported and then deleted."""
        path = self.archive and self.archive.absolute()
        was_one = path and str(path) == cursor.ledger.export and not path.exists()
        return path if path and (was_one or is_export(path)) else None

    def layout(self, cursor: MessagesCursor) -> Layout:
        remembered, imports = map(_stored_path, (cursor.archive_dir, cursor.ledger.imports))
        imports = self._path("SLACK_IMPORTS") or imports
        if export := self.export(cursor):
            imports = imports or self._root / "slack-imports" / tag(str(export))
            return Layout(remembered or imports, imports)
        if self.archive:
            return Layout(self.archive, imports)
        archive = self._live_archive(remembered, is_ours=not cursor.foreign)
        # Offline, an allowlisted channel that the scoped archives lack is a gap like any other.
        found = Layout(archive)
        stands_in = self.allowlist and (
            found.fetched_for(self.allowlist) if self.live else found.scoped()
        )
        return Layout(archive, imports, needs_main=not stands_in)

    def _live_archive(self, remembered: Path | None, *, is_ours: bool) -> Path:
        """An archive that exists is preferred, so that no run starts a second one beside it."""
        # The reference names a scoped archive if that is all that it has fetched.
        is_scoped = remembered and remembered.parent.name == "archive-scoped" and not is_ours
        if remembered and is_scoped and (self.live or self.allowlist):
            remembered = remembered.parent.with_name("archive")
        if remembered and not _has_archives(remembered):
            remembered = None
        if remembered and not self._text("SLACK_WORKSPACE"):
            return remembered
        usual = [root / "slack" / self.workspace / "archive" for root in self._roots_in_use]
        if remembered and any(remembered == path.absolute() for path in usual):
            return remembered
        found = next(filter(_has_archives, usual), remembered)
        return found or self._root / "slack" / self.workspace / "archive"

    @property
    def _root(self) -> Path:
        """Where new archives and imports go."""
        return self._path("PDPP_CONNECTOR_ARTIFACT_ROOT") or self._beside_server or data_folder()

    @property
    def _roots_in_use(self) -> list[Path]:
        """Highwater's own, and then the reference connector's."""
        if self._text("PDPP_CONNECTOR_ARTIFACT_ROOT"):
            return [self._root]
        home = self._path("HOME") or Path.home()
        return [data_folder(), self._beside_server or home / ".pdpp" / _ARTIFACTS]

    @property
    def _beside_server(self) -> Path | None:
        database = None if self._text("PDPP_DB_PATH") == ":memory:" else self._path("PDPP_DB_PATH")
        return database and database.absolute().with_name(_ARTIFACTS)

    @property
    def names_a_folder(self) -> bool:
        """Whether a variable says where the archive goes. If not, it is under the home folder."""
        return bool(
            self.archive or self._text("PDPP_CONNECTOR_ARTIFACT_ROOT") or self._beside_server
        )

    def not_honoured(self) -> list[str]:
        """A note for each of the reference connector's variables that is set and ignored."""
        if _BOOLEANS.get(self._text("SLACK_RECLAIM_UPLOADS").lower() or "no") is False:
            return []
        return [
            "SLACK_RECLAIM_UPLOADS is not honoured: Highwater deletes nothing from an archive. "
            "Delete its __uploads folder yourself, and leave SLACK_SKIP_FILES on."
        ]

    def missing_credentials(self) -> list[str]:
        """Only a browser session's token needs its cookie."""
        names = ["SLACK_WORKSPACE", "SLACK_TOKEN"]
        if not self._text("SLACK_TOKEN").startswith(("xoxp-", "xoxb-")):
            names.append("SLACK_COOKIE")
        return [name for name in names if not self._text(name)]

    @property
    def workspace(self) -> str:
        if not self._text("SLACK_WORKSPACE"):
            message = "No archive is named. Set SLACK_ARCHIVE, or SLACK_WORKSPACE."
            raise ConnectorError("invalid_settings", message)
        match = _WORKSPACE.fullmatch(self._text("SLACK_WORKSPACE").lower())
        if not match:
            raise _invalid("SLACK_WORKSPACE", "must be a name like acme, from acme.slack.com")
        return match[1]

    @property
    def token(self) -> str:
        return self._secret("SLACK_TOKEN")

    @property
    def cookie(self) -> str:
        return self._secret("SLACK_COOKIE").removeprefix("d=")

    @property
    def slackdump(self) -> str:
        return self._text("SLACKDUMP_BIN") or "slackdump"

    @property
    def lookback_days(self) -> int:
        return self._number("SLACK_LOOKBACK_DAYS", "d|days?", default=7, most=36_500)

    @property
    def short_lookback_hours(self) -> int:
        return self._number("SLACK_SHORT_LOOKBACK_HOURS", "h|hours?", default=0, most=876_000)

    @property
    def allowlist(self) -> list[str]:
        channels = self._list("SLACK_CHANNEL_ALLOWLIST")
        for channel in channels:
            if not CHANNEL_ID.fullmatch(channel):
                fault = f"holds {quoted(channel)}, which is not a channel id like C0123ABCD"
                raise _invalid("SLACK_CHANNEL_ALLOWLIST", fault)
        return channels

    @property
    def channel_types(self) -> list[str]:
        names = [name.lower() for name in self._list("SLACK_CHANNEL_TYPES")]
        types = [f"{name}_channel" if name in ("public", "private") else name for name in names]
        if not set(types).issubset(_CHANNEL_TYPES):
            raise _invalid("SLACK_CHANNEL_TYPES", "must list some of public, private, im and mpim")
        return types or list(_CHANNEL_TYPES)

    @property
    def member_only(self) -> bool:
        return self._flag("SLACK_MEMBER_ONLY", default=True)

    @property
    def channel_users(self) -> bool | None:
        """None if it is not set: the kind of workspace then decides."""
        name = "SLACK_CHANNEL_USERS"
        return self._flag(name, default=False) if self._text(name) else None

    @property
    def skip_files(self) -> bool:
        return self._flag("SLACK_SKIP_FILES", default=True)

    @property
    def stall_seconds(self) -> float:
        return self._number("SLACKDUMP_TIMEOUT_MS", "ms", default=0) / 1000 or STALL_SECONDS

    @property
    def progress_seconds(self) -> float:
        given = self._number("SLACKDUMP_PROGRESS_INTERVAL_MS", "ms", default=0) / 1000
        return given or PROGRESS_SECONDS

    @property
    def max_seconds(self) -> float:
        return self._number("SLACKDUMP_MAX_RUNTIME_MS", "ms", default=0) / 1000 or float("inf")

    @property
    def api_url(self) -> str:
        url = self._text("SLACK_API_URL") or "https://slack.com/api/"
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.scheme != "https" and not local:
            raise _invalid(
                "SLACK_API_URL", "must be https, or http on localhost: it gets the token"
            )
        return url.rstrip("/") + "/"

    def _text(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    def _path(self, name: str) -> Path | None:
        try:
            self._text(name).encode()
            return Path(self.environment[name]).expanduser() if self._text(name) else None
        except (UnicodeError, RuntimeError):
            raise _invalid(
                name, "must be a UTF-8 path, with no ~ but that of a known user"
            ) from None

    def _list(self, name: str) -> list[str]:
        return list(dict.fromkeys(self._text(name).replace(",", " ").split()))

    def _flag(self, name: str, *, default: bool) -> bool:
        text = self._text(name).lower()
        if text and text not in _BOOLEANS:
            raise _invalid(name, "must be true or false")
        return _BOOLEANS.get(text, default)

    def _number(self, name: str, unit: str, *, default: int, most: int = 10**12) -> int:
        """It may be followed by its own unit, as in 7d, and by no other."""
        text = self._text(name).lower() or str(default)
        match = re.fullmatch(
            rf"\+?([0-9]{{1,13}}(?:\.[0-9]*)?(?:e[0-9]{{1,2}})?) ?(?:{unit})?", text
        )
        if not match or not (number := float(match[1])).is_integer() or number > most:
            raise _invalid(name, f"must be a whole number from 0 to {most:,}")
        return int(number)

    def _secret(self, name: str) -> str:
        if (text := self._text(name)) and not _SECRET.fullmatch(text):
            message = f"{name} holds a space or an unprintable character. Copy it again."
            raise ConnectorError("credentials_invalid", message, "refresh_credentials")
        return text


def _has_archives(archive: Path) -> bool:
    layout = Layout(archive)
    return layout.database.exists() or bool(layout.scoped())


def _stored_path(text: str | None) -> Path | None:
    return Path(text) if text and "\0" not in text else None


def _invalid(name: str, fault: str) -> ConnectorError:
    return ConnectorError("invalid_settings", f"{name} {fault}.")
