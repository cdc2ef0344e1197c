"""Everything that the connector writes goes through here."""

import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from msgspec.json import Encoder
from msgspec.structs import asdict

from connector.policy.items import Change, Deletion
from protocol import lines, times
from protocol.messages import NOTE, ConnectorMessage, DetailCoverage, Progress, Record
from protocol.redaction import without_url_tokens
from protocol.scope import Allowance
from slackmodel.records import STREAMS

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
PROGRESS_SECONDS = 0.25

_STAMPED = {stream for stream, kind in STREAMS.items() if "fetched_at" in kind.__struct_fields__}
# msgspec encodes a struct or a dict as `data`, in place of the `Raw` that a reader gets.
_record: Callable[..., Record] = Record
_encode_lines = Encoder().encode_lines


class Output:
    def __init__(self, pipe: IO[bytes]) -> None:
        self.now = times.now()
        self.records = 0
        self.sends_recency = False
        # It may raise, to end a run that should not go on.
        self.before_progress: Callable[[], None] = lambda: None
        self._pipe = pipe
        self._only_fields: dict[str, frozenset[str]] = {}
        self._only_keys: dict[str, frozenset[str]] = {}
        self._last_progress = 0.0

    def limit_to(self, scope: Mapping[str, Allowance]) -> None:
        """The resources of `messages` are channels, which the policy has applied already."""
        self._only_fields = {name: it.fields for name, it in scope.items() if it.fields}
        self._only_keys = {
            name: it.resources for name, it in scope.items() if it.resources and name != "messages"
        }

    def message(self, message: ConnectorMessage) -> None:
        self._write(lines.storable(lines.encode(message)))

    def progress(
        self,
        text: str,
        stream: str | None = None,
        count: int | None = None,
        total: int | None = None,
    ) -> None:
        self.before_progress()
        self._last_progress = time.monotonic()
        self.message(Progress(text, stream, count, total))

    def note(self, text: str) -> None:
        self.message(Progress(f"{NOTE}{text}"))

    def progress_due(self) -> bool:
        return time.monotonic() - self._last_progress > PROGRESS_SECONDS

    def coverage(self, stream: str, considered: int | None, covered: int | None) -> None:
        self.message(DetailCoverage(True, stream, stream, [], [], [], considered, covered))

    def send(self, changes: Sequence[Change], recencies: Mapping[str, str] = {}) -> None:
        """`recencies` are by item key."""
        adjusted, now = _STAMPED | self._only_fields.keys(), self.now
        batch = [
            self._adjusted_record(change)
            if isinstance(change, Deletion) or change.stream in adjusted
            else _record(change.stream, change.id, change, now)
            for change in changes
        ]
        for record, change in zip(batch, changes, strict=True) if recencies else ():
            record.recency = recencies.get(change.item_key)
        if keys := self._only_keys:
            batch = [r for r in batch if r.stream not in keys or r.key in keys[r.stream]]
        if batch:
            json = without_url_tokens(lines.escape_separators(_encode_lines(batch)))
            self._write(lines.storable(json), len(batch))

    def delete(self, stream: str, key: str) -> None:
        """Delete a record of which only the key is known."""
        self._write(lines.encode(_record(stream, key, {"id": key}, self.now, "delete")), 1)

    def _adjusted_record(self, change: Change) -> Record:
        if isinstance(change, Deletion):
            data = {name: getattr(change.record, name) for name in change.record.required}
            return _record(change.stream, change.record.id, data, self.now, "delete")
        data = asdict(change) | ({"fetched_at": self.now} if change.stream in _STAMPED else {})
        if fields := self._only_fields.get(change.stream):
            data = {name: value for name, value in data.items() if name in fields}
        return _record(change.stream, change.id, data, self.now)

    def _write(self, data: bytes, records: int = 0) -> None:
        """Whole lines, of which `records` are RECORDs."""
        # A signal must not cut a line in two, nor come between a write and its count.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._pipe.write(data)
            self._pipe.flush()
            self.records += records
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
