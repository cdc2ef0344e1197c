"""The connector's manifest."""

from inspect import get_annotations
from typing import Annotated, Any, get_args, get_origin

from msgspec import Struct

from connector import listing
from connector.settings import VARIABLES
from connector.streams.skips import SUMMARIES
from protocol import __version__
from protocol.manifest import (
    Binding,
    Capabilities,
    Manifest,
    RuntimeRequirements,
    Selection,
    Stream,
)
from slackmodel import records
from slackmodel.records import CONNECTOR_KEY, Data

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


def build() -> Manifest:
    inventory, window = "full_inventory", "checkpoint_window"
    rider = {"incremental": False, "state_stream": "messages"}
    slackdump = {
        "name": "slackdump",
        "license": "AGPL-3.0",
        "purpose": "Fetches Slack history into the archive",
        "install_hint": "See https://github.com/rusq/slackdump",
        "detect": {
            "executable": "slackdump",
            "executable_env_override": "SLACKDUMP_BIN",
            "args": ["version"],
            "exit_code": 0,
        },
    }
    return Manifest(
        protocol_version="0.1.0",
        connector_id="https://registry.pdpp.dev/connectors/slack",
        connector_key=CONNECTOR_KEY,
        version=__version__,
        display_name="Slack",
        runtime_requirements=RuntimeRequirements(
            bindings={"network": Binding(required=True), "filesystem": Binding(required=True)},
            environment_variables=list(VARIABLES),
            external_tools=[slackdump],
        ),
        capabilities=Capabilities(
            human_interaction=["credentials"], refresh_policy=listing.REFRESH_POLICY
        ),
        setup=listing.SETUP,
        profiles=listing.profiles(),
        reason_display_messages=dict(SUMMARIES),
        streams=[
            _stream(records.WorkspaceRecord, "singleton_presence", "fetched_at", required=True),
            _stream(records.ChannelRecord, inventory, "created", required=True),
            _stream(
                records.ChannelStatsRecord,
                "singleton_presence",
                "observed_on",
                consent_time_field="observed_on",
                semantics="append",
            ),
            _stream(records.MembershipRecord, inventory, required=True, incremental=False),
            _stream(records.UserRecord, inventory, "updated", required=True),
            _stream(
                records.MessageRecord,
                window,
                "sent_at",
                consent_time_field="sent_at",
                selection=Selection(fields=True, resources=True, resource_field="channel_id"),
            ),
            _stream(records.AttachmentRecord, window, None, **rider),
            _stream(records.ReactionRecord, window, None, **rider),
            _stream(records.FileRecord, window, "created", required=True),
            _stream(records.CanvasRecord, inventory, "updated"),
            _stream(records.StarRecord, inventory, "starred_at", required=False),
            _stream(records.UserGroupRecord, inventory, "updated", required=False),
            _stream(records.ReminderRecord, inventory, "scheduled_at", required=False),
            _stream(records.ReadStateRecord, inventory, "last_read", required=False),
            _stream(records.ContentRecord, window, None, **rider),
        ],
    )


def _stream(
    record: type[Data], coverage: str, cursor_field: str | None = None, **overrides: Any
) -> Stream:
    usual: dict[str, Any] = {
        "semantics": "mutable_state",
        "incremental": True,
        "selection": Selection(fields=True, resources=True),
    }
    return Stream(
        name=record.stream,
        description=record.__doc__,
        schema={
            "type": "object",
            "required": list(record.required),
            "properties": _properties(record),
        },
        primary_key=["id"],
        cursor_field=cursor_field,
        coverage_strategy=coverage,
        freshness_strategy="scheduled_window",
        **usual | listing.of_stream(record) | overrides,
    )


def _properties(struct: type[Struct]) -> dict[str, Any]:
    annotations = {k: v for base in struct.__mro__ for k, v in get_annotations(base).items()}
    return {name: _schema(annotations[name]) for name in struct.__struct_fields__}


def _schema(annotation: Any) -> dict[str, Any]:
    """JSON Schema with nullable types as lists, the only form that PDPP servers read."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None and issubclass(annotation, Struct):
        return {"type": "object", "properties": _properties(annotation)}
    if origin is None:
        return {"type": _JSON_TYPES[annotation]}
    inner = _schema(arguments[0])
    if origin is Annotated:
        return inner | {"format": arguments[1]}
    if origin is list:
        return {"type": "array", "items": inner}
    return inner | {"type": [inner["type"], "null"]}
