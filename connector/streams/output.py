"""Everything that the connector writes goes through here."""

import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

from msgspec import Raw
from msgspec.json import Encoder
from msgspec.structs import asdict

from connector.policy.items import Change, Deletion
from connector.policy.receipts import encode
from protocol import lines, times
from protocol.messages import NOTE, ConnectorMessage, DetailCoverage, Progress, Record
from protocol.redaction import without_url_tokens
from protocol.scope import Allowance
from slackmodel.records import (
    MESSAGE_STREAMS,
    Data,
    MembershipRecord,
    ReadStateRecord,
    WorkspaceRecord,
)

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
PROGRESS_SECONDS = 0.25

_STAMPED = {WorkspaceRecord.stream, MembershipRecord.stream, ReadStateRecord.stream}
_encode_lines = Encoder().encode_lines


class Output:
    def __init__(self, pipe: IO[bytes]) -> None:
        self.now = times.now()
        self.records = 0
        self.sends_recency = False
        # It may raise, to end a run that should not go on.
        self.before_progress: Callable[[], None] = lambda: None
        self._pipe = pipe
        self._scope: Mapping[str, Allowance] = {}
        # The streams whose records are changed on their way out: stamped, or cut down.
        self._reworked = set(_STAMPED)
        self._last_progress = 0.0

    def limit_to(self, scope: Mapping[str, Allowance]) -> None:
        self._scope = scope
        self._reworked.update(name for name, allowance in scope.items() if cuts(allowance))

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

    def send(
        self,
        changes: Sequence[Change],
        encoded: Sequence[bytes] = (),
        recencies: Mapping[str, str] | None = None,
    ) -> None:
        """`encoded` may hold the JSON of the first records, which saves encoding them again.

        `recencies` are by item key.
        """
        if not changes:
            return
        stream = changes[0].stream
        if self._reworked.intersection(MESSAGE_STREAMS if stream in MESSAGE_STREAMS else [stream]):
            encoded = ()
        pairs: Any = zip(changes, map(Raw, encoded), strict=False)
        batch = [Record(data.stream, data.id, raw, self.now) for data, raw in pairs]
        rest = [change for change in changes[len(encoded) :] if self._is_wanted(change)]
        batch += map(self._record, rest)
        if recencies:
            for record, change in zip(batch, [*changes[: len(encoded)], *rest], strict=True):
                record.recency = recencies.get(change.item_key)
        json = without_url_tokens(lines.escape_separators(_encode_lines(batch)))
        self._write(lines.storable(json), len(batch))

    def delete(self, stream: str, key: str) -> None:
        """Delete a record of which only the key is known."""
        record = Record(stream, key, Raw(encode({"id": key})), self.now, "delete")
        self._write(lines.encode(record), 1)

    def _is_wanted(self, change: Change) -> bool:
        data = change.record if isinstance(change, Deletion) else change
        keys = self._scope[data.stream].resources
        return not keys or data.stream == "messages" or data.id in keys

    def _record(self, change: Change) -> Record:
        data: Data = change.record if isinstance(change, Deletion) else change
        allowance = self._scope[data.stream]
        if isinstance(change, Deletion):
            named = {name: getattr(data, name) for name in data.required}
            return Record(data.stream, data.id, Raw(encode(named)), self.now, "delete")
        if data.stream not in self._reworked:
            return Record(data.stream, data.id, Raw(encode(data)), self.now)
        fields = asdict(data) | ({"fetched_at": self.now} if data.stream in _STAMPED else {})
        if allowance.fields is not None:
            fields = {name: value for name, value in fields.items() if name in allowance.fields}
        return Record(data.stream, data.id, Raw(encode(fields)), self.now)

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


def cuts(allowance: Allowance) -> list[list[str]] | None:
    """The fields and keys that a stream is cut down to, if any. Channels are not a cut."""
    keys = None if allowance.name == "messages" else allowance.resources
    declared = allowance.declared.schema["properties"] if allowance.declared else {}
    fields = (
        None
        if allowance.fields is None or allowance.fields.issuperset(declared)
        else allowance.fields
    )
    return [sorted(fields or ()), sorted(keys or ())] if fields or keys else None
