"""What a START allows, stream by stream, and the check of a record against it."""

from datetime import datetime
from typing import Any, TypedDict

import msgspec

from protocol import times
from protocol.errors import ConnectorViolation, RuntimeViolation, quoted
from protocol.lines import storable
from protocol.manifest import Manifest, Stream
from protocol.messages import Record, Scope, StreamScope, TimeRange


class Row(msgspec.Struct, array_like=True, gc=False):
    """A record that passed every check, with the values that a store indexes."""

    stream: str
    key: str
    json: bytes
    emitted_at: str
    deleted: bool
    resource: str
    recency: str = ""


class Allowance:
    """The limits on one stream. Without the manifest, its fields and times are not checked."""

    def __init__(self, scope: StreamScope, declared: Stream | None) -> None:
        self.name = scope.name
        self.declared = declared
        self.resources = frozenset(scope.resources) if scope.resources else None
        self.since, self.until = _window(scope.name, scope.time_range or TimeRange())
        self.fields: frozenset[str] | None = None
        if scope.fields is not None and declared:
            self.fields = frozenset([*scope.fields, *declared.required_fields])
        self._key_fields = declared.primary_key if declared else ["id"]
        self._resource_field = declared.selection.resource_field if declared else None
        self._time_field = declared.consent_time_field if declared else None
        self._has_limits = bool(self.resources or self.fields or self.since or self.until)
        # Without limits only the key and the resource are decoded. The rest is checked as JSON.
        names = [*self._key_fields, self._resource_field or ""]
        needed = TypedDict("needed", dict.fromkeys(names, Any), total=False)  # type: ignore[misc]
        shape: Any = dict[str, Any] if self._has_limits else needed
        self._decode = msgspec.json.Decoder(shape).decode
        self._last_time = times.now()

    def spans(self, moment: datetime) -> bool:
        return not ((self.since and moment < self.since) or (self.until and moment >= self.until))

    def admit(self, record: Record) -> Row:
        raw = bytes(record.data)
        try:
            data = self._decode(raw.decode())
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._refusal("record_data", "is not a JSON object of valid text") from None
        if storable(raw) != raw or (record.recency and "\0" in record.recency):
            raise self._refusal("record_data", "holds a NUL or half a surrogate pair")
        if record.emitted_at != self._last_time:
            try:
                times.parse(record.emitted_at)
            except ValueError:
                raise self._refusal("emitted_at", "has an emitted_at that is no ISO time") from None
            self._last_time = record.emitted_at
        key, deleted = self._key(record, data), record.op == "delete"
        resource = _text(data, self._resource_field)
        row = Row(self.name, key, raw, self._last_time, deleted, resource, record.recency or "")
        if self._has_limits:
            self._check_limits(row, data)
        return row

    def _key(self, record: Record, data: dict[str, Any]) -> str:
        key, names = record.key, self._key_fields
        if key and isinstance(key, str) and len(names) == 1 and key == data.get(names[0]):
            return key
        parts = [key] if isinstance(key, str) else key
        # A delete may leave the key out of its data.
        agrees = len(parts) == len(names) and all(
            part == str(data[name]) if name in data else record.op == "delete"
            for part, name in zip(parts, names, strict=True)
        )
        if not agrees or not all(parts) or any("\0" in part for part in parts):
            raise self._refusal("record_key", f"has a key that is not its {', '.join(names)}")
        return parts[0] if len(parts) == 1 else msgspec.json.encode(parts).decode()

    def _check_limits(self, row: Row, data: dict[str, Any]) -> None:
        if self.resources:
            candidates = [row.resource] if self.declared else map(str, data.values())
            if self.resources.isdisjoint([row.key, *candidates]):
                raise self._refusal("scope_resources", "is outside the requested resources")
        if self.fields and not self.fields.issuperset(data):
            extra = quoted(min(data.keys() - self.fields))
            raise self._refusal("scope_fields", f"has the unrequested field {extra}")
        time = _text(data, self._time_field)
        if self.declared and (self.since or self.until) and (time or not row.deleted):
            try:
                inside = self.spans(times.parse(time))
            except ValueError:
                inside = False
            if not inside:
                raise self._refusal("scope_time_range", "is not inside the requested time range")

    def _refusal(self, rule: str, fault: str) -> ConnectorViolation:
        return ConnectorViolation(rule, f"a record of {quoted(self.name)} {fault}")


def allowances(scope: Scope, manifest: Manifest | None) -> dict[str, Allowance]:
    """Check a START's scope and index it by stream."""
    declared = {stream.name: stream for stream in manifest.streams} if manifest else {}
    found: dict[str, Allowance] = {}
    for stream in scope.streams:
        name = quoted(stream.name)
        if "*" in stream.name:
            raise RuntimeViolation("scope", f"{name} is a wildcard; name each stream")
        if stream.name in found:
            raise RuntimeViolation("scope", f"the stream {name} is named twice")
        if manifest and stream.name not in declared:
            known = ", ".join(declared)
            raise RuntimeViolation("scope", f"unknown stream {name}; choose from {known}")
        found[stream.name] = Allowance(stream, declared.get(stream.name))
    return found


def _text(data: dict[str, Any], field: str | None) -> str:
    return value if field and isinstance(value := data.get(field), str) else ""


def _window(stream: str, window: TimeRange) -> tuple[datetime | None, datetime | None]:
    try:
        since, until = (
            None if text is None else times.parse(text) for text in (window.since, window.until)
        )
    except ValueError:
        detail = f"the time_range of {quoted(stream)} needs ISO times, like 2024-03-01T00:00:00Z"
        raise RuntimeViolation("scope", detail) from None
    if since and until and since > until:
        raise RuntimeViolation("scope", f"the time_range of {quoted(stream)} ends before it begins")
    return since, until
