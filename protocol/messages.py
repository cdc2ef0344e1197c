"""Every message of a run, in both directions. Unknown fields are ignored."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Key = str | int
Action = Literal[
    "retry_by_runtime",
    "retry_on_connector_upgrade",
    "refresh_credentials",
    "manual_action_required",
    "update_selector",
    "upstream_unblock",
    "not_retriable",
    "unknown",
]
InteractionKind = Literal["credentials", "otp", "manual_action"]
# Our one extension. A runtime that offers it keeps each record's `recency` beside the record.
RECENCY_BINDING = "highwater_recency"
# A PROGRESS that begins with this is kept with the run and shown to the owner. It is not a gap.
NOTE = "Note: "


class TimeRange(Struct, omit_defaults=True):
    """`since` is inclusive and `until` exclusive."""

    since: str | None = None
    until: str | None = None


class StreamScope(Struct, omit_defaults=True):
    name: Name
    resources: list[str] | None = None
    time_range: TimeRange | None = None
    fields: list[str] | None = None


class Scope(Struct):
    streams: Annotated[list[StreamScope], Meta(min_length=1)]


class RecoveryHint(Struct, omit_defaults=True):
    action: Action
    retryable: bool | None = None


class DoneError(Struct, omit_defaults=True):
    message: str
    retryable: bool
    code: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,63}\Z")] | None = None
    recovery_hint: Action | RecoveryHint | None = None


class KnownGap(Struct):
    """A DETAIL_GAP of an earlier run, as the reference runtime hands it back."""

    gap_id: str | None = None
    stream: str | None = None
    status: str | None = None
    record_key: Key | None = None
    lease_id: str | None = None


class _Message(Struct, tag_field="type", omit_defaults=True):
    pass


class Start(_Message, tag="START", omit_defaults=False):
    scope: Scope
    run_id: str | None = None
    collection_mode: Literal["incremental", "full_refresh"] = "incremental"
    state: dict[str, Raw] | None = None
    bindings: dict[str, Any] | None = None
    detail_gaps: list[KnownGap] | UnsetType | None = UNSET


class InteractionResponse(_Message, tag="INTERACTION_RESPONSE"):
    request_id: Name
    status: Literal["success", "cancelled", "timeout"]
    data: dict[str, Any] | None = None


class Record(_Message, tag="RECORD", gc=False):
    """`data` stays undecoded: a runtime checks a few fields and stores the bytes."""

    stream: str
    key: str | list[str]
    data: Raw
    emitted_at: str
    op: Literal["upsert", "delete"] | None = None
    # Sent only to a runtime that offers RECENCY_BINDING: how new this state of the record is.
    recency: str | None = field(default=None, name="highwater_recency")


class State(_Message, tag="STATE"):
    stream: str
    cursor: Raw


class SkipResult(_Message, tag="SKIP_RESULT"):
    stream: str | None = None
    reason: Name | None = None
    message: str | None = None
    diagnostics: dict[str, Any] | None = None
    recovery_hint: Action | RecoveryHint | None = None


class Progress(_Message, tag="PROGRESS"):
    message: Annotated[str, Meta(pattern=r"\S")]
    stream: str | None = None
    count: Count | None = None
    total: Count | None = None


class DetailCoverage(_Message, tag="DETAIL_COVERAGE"):
    reference_only: bool
    stream: str
    state_stream: str
    required_keys: list[Key]
    hydrated_keys: list[Key]
    gap_keys: list[Key] | None = None
    considered: Count | None = None
    covered: Count | None = None


class DetailGap(_Message, tag="DETAIL_GAP"):
    stream: str
    parent_stream: str | None = None
    record_key: Key | None = None
    reason: str | None = None
    retryable: bool | None = None
    detail_locator: dict[str, Any] | None = None


class DetailGapRecovered(_Message, tag="DETAIL_GAP_RECOVERED"):
    reference_only: bool
    gap_id: Name
    stream: str
    record_key: Key | None = None
    lease_id: str | None = None


class Interaction(_Message, tag="INTERACTION"):
    request_id: Name
    kind: InteractionKind
    message: str
    schema: dict[str, Any] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None


class Done(_Message, tag="DONE"):
    status: Literal["succeeded", "failed", "cancelled"]
    records_emitted: Count
    error: DoneError | None = None


RuntimeMessage = Start | InteractionResponse
ConnectorMessage = (
    Record
    | State
    | SkipResult
    | Progress
    | DetailCoverage
    | DetailGap
    | DetailGapRecovered
    | Interaction
    | Done
)
WireMessage = RuntimeMessage | ConnectorMessage
