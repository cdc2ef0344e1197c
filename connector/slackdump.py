"""Running slackdump: its environment, its limits and what its exit codes mean."""

import ctypes
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from connector.errors import ConnectorError
from connector.output import Output
from connector.settings import Settings
from protocol.messages import Action
from protocol.redaction import Tail

HEARTBEAT_SECONDS = 15
STOP_SECONDS = 20
MAX_STDOUT_BYTES = 16 * 1024 * 1024

_UPGRADE = "Use slackdump 4.4 or later, or upgrade Highwater."
_SIGN_IN = "Copy a fresh SLACK_TOKEN and SLACK_COOKIE."
_EXITS: dict[int, tuple[str, Action, str]] = {
    2: ("slackdump_usage", "retry_on_connector_upgrade", _UPGRADE),
    3: ("slackdump_parameters", "retry_on_connector_upgrade", _UPGRADE),
    4: ("slackdump_auth", "refresh_credentials", _SIGN_IN),
    5: ("slackdump_initialization", "refresh_credentials", _SIGN_IN),
    6: ("slackdump_application", "retry_by_runtime", "Run again; it resumes."),
    7: ("slackdump_workspace", "manual_action_required", "Check SLACK_WORKSPACE."),
    8: ("slackdump_cache", "manual_action_required", "Check that TMPDIR is writable."),
    9: ("slackdump_user", "manual_action_required", "Check the channel ids."),
    10: ("slackdump_cancelled", "retry_by_runtime", "Run again; it resumes."),
}
_OTHER_EXIT: tuple[str, Action, str] = ("slackdump_failed", "unknown", "Run again.")
# These would redirect slackdump's logs or pick another workspace. The last is not its to see.
_WITHHELD = {"SLACK_WORKSPACE", "DEBUG", "LOG_FILE", "TRACE_FILE", "PDPP_OWNER_TOKEN"}
_PR_SET_PDEATHSIG = 1


class _LogLine(msgspec.Struct):
    level: str = ""
    msg: str = ""
    error: str = ""


class Slackdump:
    """`lock` is passed on, so that the archives stay locked for as long as slackdump lives."""

    def __init__(self, settings: Settings, output: Output, folder: Path, lock: int) -> None:
        self._settings, self._output, self._folder, self._lock = settings, output, folder, lock
        self._secrets = {"SLACK_TOKEN": settings.token, "SLACK_COOKIE": settings.cookie}
        self._stall, self._most = settings.stall_seconds, settings.max_seconds
        self._binary = settings.slackdump
        if os.sep in self._binary:
            self._binary = str(Path(self._binary).expanduser().absolute())

    def run(
        self, arguments: Sequence[str], database: Path | None = None, keep: bool = False
    ) -> bytes:
        """Growth of `database` counts as progress. With `keep`, returns what was printed."""
        name = arguments[0]
        with self._spawn(arguments) as process:
            try:
                printed, log = self._watch(process, name, database, keep)
            finally:
                _stop(process)
        if process.returncode:
            code, action, remedy = _EXITS.get(process.returncode, _OTHER_EXIT)
            cause = _last_error(log.text(self._secrets.values()))
            message = f"slackdump {name} exited with {process.returncode}. {remedy} {cause}"
            raise ConnectorError(code, message.strip(), action)
        return printed

    def _spawn(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        inherited = {k: v for k, v in self._settings.environment.items() if k not in _WITHHELD}
        try:
            # In a session of its own it misses the SIGTERM that stops a run, for which it has
            # no handler, and gets a SIGINT from us instead.
            return subprocess.Popen(
                [self._binary, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._folder,
                env=inherited | self._secrets,
                pass_fds=[self._lock],
                start_new_session=True,
                preexec_fn=_follow_parent,
            )
        except OSError as error:
            raise ConnectorError(
                "slackdump_missing",
                f"Cannot run {self._binary} ({error.strerror}). Install slackdump from "
                "https://github.com/rusq/slackdump, or set SLACKDUMP_BIN. To read an existing "
                "archive instead, set SLACK_ARCHIVE or pass --archive.",
            ) from None

    def _watch(
        self, process: subprocess.Popen[bytes], name: str, database: Path | None, keep: bool
    ) -> tuple[bytes, Tail]:
        printed, log = bytearray(), Tail(8192)
        started = active = reported = time.monotonic()
        state = _file_state(database)
        self._output.progress(f"Running slackdump {name}")
        with selectors.DefaultSelector() as selector:
            for pipe in filter(None, (process.stdout, process.stderr)):
                selector.register(pipe, selectors.EVENT_READ)
            while True:
                exited = process.poll() is not None
                ready = selector.select(0 if exited else 0.05)
                if exited and not ready:
                    return bytes(printed), log
                for key, _ in ready:
                    if not (chunk := os.read(key.fd, 65_536)):
                        selector.unregister(key.fileobj)
                    elif keep and key.fileobj is process.stdout:
                        printed += chunk
                    else:
                        log.add(chunk)
                now, before, state = time.monotonic(), state, _file_state(database)
                if ready or state != before:
                    active = now
                self._check_limits(name, now - active, now - started, len(printed))
                if now - reported > HEARTBEAT_SECONDS:
                    reported, size = now, sum(size for size, _ in state) / 1e6
                    self._output.progress(f"Running slackdump {name}: {size:,.1f} MB archived")

    def _check_limits(self, name: str, silent: float, running: float, printed: int) -> None:
        if silent > self._stall:
            code, fault = "slackdump_timeout", "was silent for longer than SLACKDUMP_TIMEOUT_MS"
        elif running > self._most:
            code, fault = "slackdump_max_runtime", "ran for longer than SLACKDUMP_MAX_RUNTIME_MS"
        elif printed > MAX_STDOUT_BYTES:
            code, fault = "slackdump_output", f"printed more than {MAX_STDOUT_BYTES >> 20} MiB"
        else:
            return
        message = f"slackdump {name} {fault} and was stopped. Run again; it resumes."
        raise ConnectorError(code, message, "retry_by_runtime")


def _follow_parent() -> None:
    """On Linux, have the kernel stop slackdump if the connector is killed outright."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGINT)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """SIGINT lets slackdump close its database. Its pipes are drained so that it can."""
    if process.poll() is not None:
        return
    os.killpg(process.pid, signal.SIGINT)
    deadline = time.monotonic() + STOP_SECONDS
    try:
        while process.poll() is None and time.monotonic() < deadline:
            for pipe in filter(None, (process.stdout, process.stderr)):
                os.set_blocking(pipe.fileno(), False)
                with suppress(BlockingIOError):
                    os.read(pipe.fileno(), 1 << 20)
            time.sleep(0.01)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _file_state(database: Path | None) -> list[tuple[int, int]]:
    """Sizes and times, because a query would contend with slackdump for the archive."""
    state = []
    for suffix in ("", "-wal") if database else ():
        with suppress(FileNotFoundError):
            status = Path(f"{database}{suffix}").stat()
            state.append((status.st_size, status.st_mtime_ns))
    return state


def _last_error(log: str) -> str:
    for line in reversed(log.splitlines()):
        try:
            entry = msgspec.json.decode(line, type=_LogLine)
        except (msgspec.DecodeError, RecursionError):
            entry = _LogLine("ERROR", line)
        if entry.level == "ERROR" and (said := f"{entry.msg} {entry.error}".strip()):
            return f"It said: {said[-200:]}"
    return ""
