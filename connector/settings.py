"""The connector's settings, from the environment. docs/connector.md lists them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from connector.archive.layout import Layout, is_export
from connector.errors import ConnectorError
from connector.policy.cursor import MessagesCursor
from connector.policy.receipts import tag
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel.records import CHANNEL_ID

T = TypeVar("T")

_ARTIFACTS = "connector-artifacts"
_CHANNEL_TYPES = ("mpim", "im", "public_channel", "private_channel")
_WORKSPACE = lazy_pattern(
    r"(?:https://)?([a-z0-9][a-z0-9-]{0,62})(?:(?:\.enterprise)?\.slack\.com/?)?"
)
_SECRET = lazy_pattern(r"[!-~]{1,4096}")
# The reference reads every other word as false, even `y`, so those that mean yes are refused.
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n", "off", "none", "disabled"), False
)


def data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("highwater")


def _path(text: str) -> Path | None:
    try:
        text.encode()
        return Path(text).expanduser()
    except (UnicodeError, RuntimeError):
        raise ValueError("must be a UTF-8 path, with no ~ but that of a known user") from None


def _flag(text: str) -> bool:
    if (value := _BOOLEANS.get(text.strip().lower())) is None:
        raise ValueError("must be true or false")
    return value


def _number(unit: str, most: int, text: str) -> int:
    """It may be followed by its own unit, as in 7d, and by no other."""
    pattern = rf"\+?([0-9]{{1,13}}(?:\.[0-9]*)?(?:e[0-9]{{1,2}})?) ?(?:{unit})?"
    match = re.fullmatch(pattern, text.strip().lower())
    if not match or not (number := float(match[1])).is_integer() or number > most:
        raise ValueError(f"must be a whole number from 0 to {most:,}")
    return int(number)


def _seconds(milliseconds: str) -> float:
    return _number("ms", 10**12, milliseconds) / 1000


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _channel_ids(text: str) -> list[str]:
    for word in _words(text):
        if not CHANNEL_ID.fullmatch(word):
            raise ValueError(f"holds {quoted(word)}, which is not a channel id like C0123ABCD")
    return _words(text)


def _channel_types(text: str) -> list[str]:
    types = [f"{n}_channel" if n in ("public", "private") else n for n in _words(text.lower())]
    if not set(types).issubset(_CHANNEL_TYPES):
        raise ValueError("must list some of public, private, im and mpim")
    return types or list(_CHANNEL_TYPES)


def _workspace(text: str) -> str:
    if not (match := _WORKSPACE.fullmatch(text.strip().lower())):
        raise ValueError("must be a name like acme, from acme.slack.com")
    return match[1]


def _secret(name: str, prefix: str, text: str) -> str:
    if not _SECRET.fullmatch(text.strip()):
        message = f"{name} holds a space or an unprintable character. Copy it again."
        raise ConnectorError("credentials_invalid", message, "refresh_credentials")
    return text.strip().removeprefix(prefix)


def _api_url(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
        if (url.scheme == "https" or is_local) and url.port != 0:  # a bad port raises
            return text.strip().rstrip("/") + "/"
    raise ValueError("must be https, or http on localhost: it gets the token")


class _Variable(Generic[T]):
    """It is checked when it is used, so a variable that a run ignores cannot fail it."""

    def __init__(self, name: str, parse: Callable[[str], T], default: T) -> None:
        self.name, self._parse, self._default = name, parse, default

    def __get__(self, settings: "Settings", _: object) -> T:
        text = settings.environment.get(self.name, "")
        try:
            return self._parse(text) if text.strip() else self._default
        except ValueError as fault:
            raise ConnectorError("invalid_settings", f"{self.name} {fault}.") from None


class Settings:
    archive = _Variable("SLACK_ARCHIVE", _path, None)
    _imports = _Variable("SLACK_IMPORTS", _path, None)
    _artifact_root = _Variable("PDPP_CONNECTOR_ARTIFACT_ROOT", _path, None)
    _skips_slackdump = _Variable("PDPP_SLACK_SKIP_SLACKDUMP", _flag, False)
    _workspace_name = _Variable("SLACK_WORKSPACE", _workspace, "")
    token = _Variable("SLACK_TOKEN", partial(_secret, "SLACK_TOKEN", ""), "")
    cookie = _Variable("SLACK_COOKIE", partial(_secret, "SLACK_COOKIE", "d="), "")
    slackdump = _Variable("SLACKDUMP_BIN", str.strip, "slackdump")
    lookback_days = _Variable("SLACK_LOOKBACK_DAYS", partial(_number, "d|days?", 36_500), 7)
    short_hours = _Variable("SLACK_SHORT_LOOKBACK_HOURS", partial(_number, "h|hours?", 876_000), 0)
    allowlist = _Variable("SLACK_CHANNEL_ALLOWLIST", _channel_ids, list[str]())
    channel_types = _Variable("SLACK_CHANNEL_TYPES", _channel_types, list(_CHANNEL_TYPES))
    member_only = _Variable("SLACK_MEMBER_ONLY", _flag, True)
    # If it is not set, the kind of workspace decides.
    channel_users = _Variable[bool | None]("SLACK_CHANNEL_USERS", _flag, None)
    skip_files = _Variable("SLACK_SKIP_FILES", _flag, True)
    _reclaims_uploads = _Variable("SLACK_RECLAIM_UPLOADS", str.strip, "no")
    # Zero, the default, leaves these three to live/slackdump.py.
    progress_seconds = _Variable("SLACKDUMP_PROGRESS_INTERVAL_MS", _seconds, 0.0)
    stall_seconds = _Variable("SLACKDUMP_TIMEOUT_MS", _seconds, 0.0)
    max_seconds = _Variable("SLACKDUMP_MAX_RUNTIME_MS", _seconds, 0.0)
    error_tries = _Variable("SLACK_ERROR_TRIES", partial(_number, "", 20), 4)
    api_url = _Variable("SLACK_API_URL", _api_url, "https://slack.com/api/")

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)

    @property
    def live(self) -> bool:
        return not self.archive and not self._skips_slackdump

    @property
    def skips_files_by_choice(self) -> bool:
        """Whether the owner said so. `skip_files` is also true when nothing is said."""
        return bool(self._text("SLACK_SKIP_FILES")) and self.skip_files

    def export(self, cursor: MessagesCursor) -> Path | None:
        """`SLACK_ARCHIVE`, if it names an export, even one that was imported and then deleted."""
        path = self.archive and self.archive.absolute()
        was_one = path and str(path) == cursor.ledger.export and not path.exists()
        return path if path and (was_one or is_export(path)) else None

    def layout(self, cursor: MessagesCursor) -> Layout:
        remembered, imports = map(_stored_path, (cursor.archive_dir, cursor.ledger.imports))
        imports = self._imports or imports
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
        return self._artifact_root or self._beside_server or data_folder()

    @property
    def _roots_in_use(self) -> list[Path]:
        """Highwater's own, and then the reference connector's."""
        if self._artifact_root:
            return [self._root]
        home = self._others_path("HOME") or Path.home()
        return [data_folder(), self._beside_server or home / ".pdpp" / _ARTIFACTS]

    @property
    def _beside_server(self) -> Path | None:
        if self._text("PDPP_DB_PATH") == ":memory:":
            return None
        return (path := self._others_path("PDPP_DB_PATH")) and path.absolute().with_name(_ARTIFACTS)

    @property
    def names_a_folder(self) -> bool:
        """Whether a variable says where the archive goes. If not, it is under the home folder."""
        return bool(self.archive or self._artifact_root or self._beside_server)

    def not_honoured(self) -> list[str]:
        """A note for each of the reference connector's variables that is set and ignored."""
        if _BOOLEANS.get(self._reclaims_uploads.lower()) is False:
            return []
        return [
            "SLACK_RECLAIM_UPLOADS is not honoured: Highwater deletes nothing from an archive. "
            "Delete its __uploads folder yourself, and leave SLACK_SKIP_FILES on."
        ]

    def missing_credentials(self) -> list[str]:
        """Only a browser session's token needs its cookie. A rotating one begins with `xoxe.`."""
        names = ["SLACK_WORKSPACE", "SLACK_TOKEN"]
        if not self._text("SLACK_TOKEN").removeprefix("xoxe.").startswith(("xoxp-", "xoxb-")):
            names.append("SLACK_COOKIE")
        return [name for name in names if not self._text(name)]

    @property
    def workspace(self) -> str:
        if not self._workspace_name:
            message = "No archive is named. Set SLACK_ARCHIVE, or SLACK_WORKSPACE."
            raise ConnectorError("invalid_settings", message)
        return self._workspace_name

    def _text(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    def _others_path(self, name: str) -> Path | None:
        """From a variable that is not the connector's own, and so not in its manifest."""
        return _Variable(name, _path, None).__get__(self, None)


VARIABLES = tuple(it.name for it in vars(Settings).values() if isinstance(it, _Variable))


def _has_archives(archive: Path) -> bool:
    layout = Layout(archive)
    return layout.database.exists() or bool(layout.scoped())


def _stored_path(text: str | None) -> Path | None:
    return Path(text) if text and "\0" not in text else None
