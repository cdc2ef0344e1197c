"""The routes that start runs, and tell of them."""

from dataclasses import dataclass
from typing import Any

from anyio import to_thread
from litestar import get, post
from litestar.openapi import spec
from msgspec import Struct

from highwater import RunPlan
from highwater.collect import resources
from highwater.errors import Refused
from highwater.http.errors import RESPONSES
from highwater.http.requests import AnyRequest, background_of, highwater_of
from protocol.errors import quoted
from runner.store.runs import Event, Run
from slackmodel.records import CONNECTOR_KEY


class Started(Struct):
    run_id: str
    connection_id: str
    status: str = "started"


class Timeline(Struct, tag_field="object", tag="run_timeline"):
    run_id: str
    data: list[Event]


@dataclass
class _RunOperation(spec.Operation):
    """The body is parsed by hand, for its limits and its errors, so it is described by hand."""

    def __post_init__(self) -> None:
        kind, schema = spec.OpenAPIType, spec.Schema
        keys = schema(type=kind.ARRAY, items=schema(type=kind.STRING), min_items=1)
        properties: Any = {
            "resources": schema(type=[kind.OBJECT, kind.NULL], additional_properties=keys),
            "force": schema(type=kind.BOOLEAN),
        }
        body = spec.OpenAPIMediaType(schema=schema(type=kind.OBJECT, properties=properties))
        self.request_body = spec.RequestBody(content={"application/json": body})


@post(
    ["/v1/owner/connections/{connection_id:str}/run", "/_ref/connections/{connection_id:str}/run"],
    status_code=202,
    operation_class=_RunOperation,
    responses=RESPONSES,
)
async def run_connection(request: AnyRequest) -> Started:
    """Start a run of a connection."""
    return await _start(request)


@post(
    ["/v1/owner/connectors/{connector_id:str}/run", "/_ref/connectors/{connector_id:str}/run"],
    status_code=202,
    operation_class=_RunOperation,
    responses=RESPONSES,
)
async def run_connector(request: AnyRequest, connector_id: str) -> Started:
    """Start a run of the connector's only connection."""
    if connector_id != CONNECTOR_KEY:
        message = f"There is no connector {quoted(connector_id)}, only {CONNECTOR_KEY}."
        raise Refused(404, "connector_instance_not_found", message)
    return await _start(request)


@get("/_ref/runs/{run_id:str}", sync_to_thread=True, responses=RESPONSES)
def run_status(request: AnyRequest, run_id: str) -> Run:
    """A run's status, outcome and gaps."""
    return highwater_of(request).run(run_id)


@get("/_ref/runs/{run_id:str}/timeline", sync_to_thread=True, responses=RESPONSES)
def run_timeline(request: AnyRequest, run_id: str) -> Timeline:
    """What happened in a run, in order."""
    return Timeline(run_id, highwater_of(request).timeline(run_id))


async def _start(request: AnyRequest) -> Started:
    wanted = resources.from_body(await request.body())

    named = request.path_params.get("connection_id")
    highwater = await to_thread.run_sync(request.state.highwater.existing, named)
    trigger = "reference_api" if request.url.path.startswith("/_ref/") else "owner_api"
    plan = RunPlan(trigger=trigger, resources=wanted, only_named_streams=True)
    started = await background_of(request).start(highwater, plan)
    return Started(started.run_id, highwater.connection)


HANDLERS = [run_connection, run_connector, run_status, run_timeline]
