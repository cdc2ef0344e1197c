"""What a connector declares about itself, and the checks made before it is started."""

from collections import Counter
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from protocol.errors import ProtocolError, quoted
from protocol.lines import too_deep
from protocol.messages import InteractionKind, Name


class SelectableBy(Struct, omit_defaults=True):
    fields: bool = False
    resources: bool = False
    resource_field: str | None = None


class Stream(Struct, omit_defaults=True):
    name: Name
    semantics: Literal["mutable_state", "append", "append_only"]
    schema: dict[str, Any]
    primary_key: Annotated[list[str], Meta(min_length=1)]
    description: str | None = None
    required: bool | None = None
    cursor_field: str | None = None
    consent_time_field: str | None = None
    selection: SelectableBy = field(default_factory=SelectableBy)
    incremental: bool | None = None
    coverage_strategy: str | None = None
    freshness_strategy: str | None = None
    state_stream: str | None = None
    parent_streams: list[str] | None = None
    # These are for a server, to offer and to query the stream. A run does not use them.
    display: dict[str, Any] | None = None
    query: dict[str, Any] | None = None
    relationships: list[dict[str, Any]] | None = None

    @property
    def parents(self) -> list[str]:
        """The other streams whose checkpoints govern this one."""
        return [self.state_stream] if self.state_stream else self.parent_streams or []

    @property
    def required_fields(self) -> list[str]:
        """The fields that a record keeps however narrow the scope."""
        named = [self.consent_time_field, self.selection.resource_field]
        required = self.schema.get("required", [])
        return list(dict.fromkeys([*self.primary_key, *required, *filter(None, named)]))


class Binding(Struct):
    required: bool = False


class RuntimeRequirements(Struct, omit_defaults=True):
    bindings: dict[str, Binding] = {}
    environment_variables: list[str] = []
    external_tools: list[dict[str, Any]] = []


class Capabilities(Struct, omit_defaults=True):
    human_interaction: list[InteractionKind] = []
    refresh_policy: dict[str, Any] | None = None


class Manifest(Struct, omit_defaults=True):
    protocol_version: Name
    connector_id: Name
    version: Name
    display_name: Name
    streams: Annotated[list[Stream], Meta(min_length=1)]
    connector_key: str | None = None
    runtime_requirements: RuntimeRequirements = field(default_factory=RuntimeRequirements)
    capabilities: Capabilities = field(default_factory=Capabilities)
    reason_display_messages: dict[str, str] = {}
    setup: dict[str, Any] | None = None
    profiles: list[dict[str, Any]] | None = None

    def unmet_bindings(self, offered: Collection[str]) -> list[str]:
        needs = self.runtime_requirements.bindings
        return [name for name, need in needs.items() if need.required and name not in offered]


def load(json: bytes) -> Manifest:
    """Decode and validate a manifest."""
    if too_deep(json):
        raise ProtocolError("manifest", "JSON is nested too deeply")
    try:
        manifest = msgspec.json.decode(json, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ProtocolError("manifest", str(error)) from None
    validate(manifest)
    return manifest


def validate(manifest: Manifest) -> None:
    names = Counter(stream.name for stream in manifest.streams)
    for stream in manifest.streams:
        for fault in _faults(stream, names):
            raise ProtocolError("manifest", f"stream {quoted(stream.name)} {fault}")
    try:
        TopologicalSorter({stream.name: stream.parents for stream in manifest.streams}).prepare()
    except CycleError as error:
        cycle = " → ".join(map(quoted, error.args[1]))
        raise ProtocolError("manifest", f"checkpoints depend on each other: {cycle}") from None


def _faults(stream: Stream, names: Counter[str]) -> Iterator[str]:
    if names[stream.name] > 1:
        yield "is declared twice"
    properties, required = stream.schema.get("properties"), stream.schema.get("required", [])
    if not isinstance(properties, dict):
        yield "has a schema without properties"
    elif not isinstance(required, list) or not all(isinstance(name, str) for name in required):
        yield "has a schema whose `required` is not a list of names"
    else:
        for name in filter(None, [*stream.required_fields, stream.cursor_field]):
            if name not in properties:
                yield f"names the field {quoted(name)}, which its schema lacks"
    if stream.state_stream and stream.parent_streams is not None:
        yield "sets both state_stream and parent_streams"
    if stream.parent_streams == []:
        yield "has empty parent_streams"
    if len(set(stream.parents)) < len(stream.parents):
        yield "names a parent twice"
    for parent in stream.parents:
        if parent not in names:
            yield f"depends on the undeclared stream {quoted(parent)}"
    strategy = "checkpoint_window" if stream.state_stream else "parent_detail_accounting"
    if stream.parents and stream.coverage_strategy != strategy:
        yield f"has a parent, so its coverage_strategy must be {strategy}"
