"""The routes that start runs, and tell of them."""

from dataclasses import dataclass

import msgspec
from anyio import to_thread
from litestar import get, post
from litestar.openapi import spec
from msgspec import Struct

from highwater import InvalidRequest, RunPlan
from highwater.collect import resources
from highwater.collect.resources import Resources
from highwater.errors import Refused
from highwater.http.errors import RESPONSES
from highwater.http.requests import AnyRequest, highwater_of
from protocol.errors import quoted
from runner.store.runs import Event, Run
from slackmodel.records import CONNECTOR_KEY

_EXAMPLE = '{"resources": {"messages": ["C0123ABCD"]}}'
_START_PATHS = [
    f"{surface}/{target}/run"
    for surface in ("/v1/owner", "/_ref")
    for target in ("connections/{connection_id:str}", "connectors/{connector_id:str}")
]


class RunBody(Struct, forbid_unknown_fields=True):
    """A misspelt `resources` must not start a run of everything."""

    resources: Resources | None = None
    # The reference server's way past its cool-downs. Highwater has none.
    force: bool | None = None


class Started(Struct):
    run_id: str
    connection_id: str
    status: str = "started"


class Timeline(Struct, tag_field="object", tag="run_timeline"):
    run_id: str
    data: list[Event]


@dataclass
class _RunOperation(spec.Operation):
    """Litestar does not parse the body, because it would take any depth. So it has to be told."""

    def __post_init__(self) -> None:
        body = spec.OpenAPIMediaType(schema=msgspec.json.schema(RunBody)["$defs"]["RunBody"])
        self.request_body = spec.RequestBody(content={"application/json": body})


@post(_START_PATHS, status_code=202, operation_class=_RunOperation, responses=RESPONSES)
async def start_run(request: AnyRequest) -> Started:
    """Start a run of a connection, or of the connector's only connection."""
    if (connector := request.path_params.get("connector_id", CONNECTOR_KEY)) != CONNECTOR_KEY:
        message = f"There is no connector {quoted(connector)}, only {CONNECTOR_KEY}."
        raise Refused(404, "connector_instance_not_found", message)
    wanted = resources_in(await request.body())
    named = request.path_params.get("connection_id")
    highwater = await to_thread.run_sync(request.state.highwater.existing, named)
    trigger = "reference_api" if request.url.path.startswith("/_ref/") else "owner_api"
    plan = RunPlan(trigger=trigger, resources=wanted, only_named_streams=True)
    run = await request.app.state.background.start(highwater, plan)
    return Started(run.run_id, highwater.connection)


@get("/_ref/runs/{run_id:str}", sync_to_thread=True, responses=RESPONSES)
def run_status(request: AnyRequest, run_id: str) -> Run:
    """A run's status, outcome and gaps."""
    return highwater_of(request).run(run_id)


@get("/_ref/runs/{run_id:str}/timeline", sync_to_thread=True, responses=RESPONSES)
def run_timeline(request: AnyRequest, run_id: str) -> Timeline:
    """What happened in a run, in order."""
    return Timeline(run_id, highwater_of(request).timeline(run_id))


def resources_in(body: bytes) -> Resources | None:
    try:
        parsed = msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}", type=RunBody | None)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"Invalid body ({str(error)[:120]}). Send {_EXAMPLE}.") from None
    return resources.checked(parsed.resources if parsed else None)


HANDLERS = [start_run, run_status, run_timeline]
