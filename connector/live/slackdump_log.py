"""Reading slackdump's log as it arrives: its last error, its pages and the waits that it announces.

With `-log-json` an entry is one line of JSON. Errors from before the flags are parsed come in
colour and wrapped over several lines, and a usage error or a crash is plain text.
"""

import msgspec
from msgspec import Struct

from protocol.patterns import lazy_pattern

MAX_LINE_BYTES = 16_384

_COLOUR = lazy_pattern(r"\x1b\[[0-9;]*m")
_ENTRY = lazy_pattern(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (?P<level>[A-Z]+) +(?P<text>.*)")
_CONTINUATION = lazy_pattern(r"\s+[│├└] *(?P<text>.*)")
_DURATION = lazy_pattern(r"([0-9.]+)(h|ms|m|s)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


class _JsonLine(Struct):
    level: str = ""
    msg: str = ""
    error: str = ""
    # How long it will sleep: for a rate limit, or before it tries a failed request again.
    retry_after: str = ""
    delay: str = ""


class Log:
    def __init__(self) -> None:
        self.error = ""
        # The first line that is no log entry.
        self.plain_text = ""
        # How many pages of messages it has stored.
        self.pages = 0
        # The longest that it has slept before trying a failed request again, in seconds.
        self.longest_delay = 0.0
        self._unfinished_line = b""
        self._in_error = False

    def read(self, chunk: bytes) -> float:
        """Returns the longest wait that these bytes announce, in seconds."""
        *lines, rest = (self._unfinished_line + chunk).split(b"\n")
        self._unfinished_line = rest[:MAX_LINE_BYTES]
        texts = (line[:MAX_LINE_BYTES].decode(errors="replace") for line in lines)
        return max(map(self._read_line, texts), default=0)

    def _read_line(self, line: str) -> float:
        try:
            entry = msgspec.json.decode(line, type=_JsonLine)
        except msgspec.ValidationError:
            return 0
        except (msgspec.DecodeError, RecursionError):
            self._read_text(_COLOUR.sub("", line))
            return 0
        if entry.level == "ERROR":
            self.error = " ".join(f"{entry.msg} {entry.error}".split())
        self.pages += entry.msg == "stream"
        self.longest_delay = max(self.longest_delay, _seconds(entry.delay))
        return _seconds(entry.retry_after or entry.delay)

    def _read_text(self, line: str) -> None:
        if entry := _ENTRY.fullmatch(line):
            self._in_error = entry["level"] == "ERROR"
            if self._in_error:
                self.error = entry["text"].strip()
        elif more := _CONTINUATION.fullmatch(line):
            if self._in_error and len(self.error) < MAX_LINE_BYTES:
                self.error += f" {more['text'].strip()}"
        elif not self.plain_text:
            self.plain_text = line.strip()


def _seconds(duration: str) -> float:
    """Go writes a duration like `1m30s`."""
    try:
        return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(duration))
    except ValueError:
        return 0
