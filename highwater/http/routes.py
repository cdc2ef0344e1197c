"""The HTTP routes. docs/http.md describes them."""

import hmac
import logging
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

import anyio
from anyio import to_thread
from anyio.abc import TaskStatus
from litestar import Litestar, Request, Response, get, post
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig, spec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.params import QueryParameter
from litestar.response.base import ASGIResponse
from litestar.serialization import encode_json
from litestar.types import ASGIApp, Receive, Scope, Send
from msgspec import Struct

from connector.interface import CONNECTOR_KEY
from highwater import CoverageReport, Highwater, RecordsAnswer, RunPlan, __version__
from highwater.collect import resources
from highwater.errors import InvalidRequest, Refused, UnknownRun
from highwater.search.records import DEFAULT_LIMIT, MAX_LIMIT
from protocol.errors import Error, quoted
from runner.errors import RunActive, StoreError
from runner.store.runs import Event, Run

AnyRequest = Request[Any, Any, Any]
_log = logging.getLogger(__name__)
_CODES = {400: "invalid_request", 413: "request_entity_too_large"}
_TYPES = {401: "authentication_error", 404: "not_found_error", 409: "conflict_error"}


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
)
async def run_connection(request: AnyRequest, state: State, connection_id: str) -> Started:
    """Start a run of a connection."""
    return await _start(request, state, connection_id)


@post(
    ["/v1/owner/connectors/{connector_id:str}/run", "/_ref/connectors/{connector_id:str}/run"],
    status_code=202,
    operation_class=_RunOperation,
)
async def run_connector(request: AnyRequest, state: State, connector_id: str) -> Started:
    """Start a run of the connector's only connection."""
    if connector_id != CONNECTOR_KEY:
        message = f"There is no connector {quoted(connector_id)}, only {CONNECTOR_KEY}."
        raise Refused(404, "connector_instance_not_found", message)
    return await _start(request, state, None)


@get("/_ref/runs/{run_id:str}", sync_to_thread=True)
def run_status(state: State, run_id: str) -> Run:
    """A run's status, outcome and gaps."""
    return _highwater(state).run(run_id)


@get("/_ref/runs/{run_id:str}/timeline", sync_to_thread=True)
def run_timeline(state: State, run_id: str) -> Timeline:
    """What happened in a run, in order."""
    return Timeline(run_id, _highwater(state).timeline(run_id))


@get("/v1/streams/{stream:str}/records", sync_to_thread=True)
def records(
    request: AnyRequest,
    state: State,
    stream: str,
    connection_id: str | None = None,
    limit: str | None = None,
    cursor: str | None = None,
    channel: Annotated[str | None, QueryParameter(name="filter[channel_id]")] = None,
) -> RecordsAnswer:
    """A page of records, with the coverage of the channels asked about."""
    query = request.query_params
    if repeated := [name for name in query if len(query.getall(name)) > 1]:
        raise InvalidRequest(f"The parameter {quoted(repeated[0])} may be given only once.")
    filters, size = _filters(dict(query)), _limit(query.get("limit"))
    highwater = _highwater(state).existing(query.get("connection_id"))
    return highwater.records(stream, filters, limit=size, cursor=query.get("cursor"))


@get("/v1/owner/connections/{connection_id:str}/coverage", sync_to_thread=True)
def coverage(
    request: AnyRequest,
    state: State,
    connection_id: str,
    channel: list[str] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> CoverageReport:
    """How far each channel can be trusted."""
    if unknown := sorted(set(request.query_params) - {"channel", "since", "until"}):
        raise InvalidRequest(
            f"Unknown parameter {quoted(unknown[0])}. Use channel, since or until."
        )
    return (
        _highwater(state).existing(connection_id).coverage(channel or (), since=since, until=until)
    )


@get("/openapi.json", include_in_schema=False)
async def openapi(request: AnyRequest) -> dict[str, Any]:
    return request.app.openapi_schema.to_schema()


HANDLERS = [run_connection, run_connector, run_status, run_timeline, records, coverage, openapi]


def application(highwater: Highwater, token: str) -> ASGIApp:
    bearer = spec.SecurityScheme(type="http", scheme="bearer")
    routes = Litestar(
        HANDLERS,
        state=State({"highwater": highwater}),
        lifespan=[_background_runs],
        exception_handlers={Exception: _error_response},
        request_max_body_size=resources.MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            "Highwater",
            __version__,
            components=spec.Components(security_schemes={"owner": bearer}),
            security=[{"owner": []}],
            render_plugins=[JsonRenderPlugin()],
            use_handler_docstrings=True,
        ),
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        """Outside the router, so that no route, present or future, can be without it."""
        if str(scope["type"]) == "lifespan" or _authorized(scope, token):
            await routes(scope, receive, send)
            return
        message = "Send the owner's token as `Authorization: Bearer TOKEN`."
        body = encode_json(_error(401, "authentication_error", message))
        challenge = {"WWW-Authenticate": "Bearer"}
        await ASGIResponse(body=body, status_code=401, headers=challenge)(scope, receive, send)

    return guarded


def _authorized(scope: Scope, token: str) -> bool:
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    expected = token.encode(errors="surrogateescape")
    return hmac.compare_digest(given.strip(), expected) and scheme.lower() == b"bearer"


@asynccontextmanager
async def _background_runs(app: Litestar) -> AsyncIterator[None]:
    async with anyio.create_task_group() as app.state.runs:
        yield
        app.state.runs.cancel_scope.cancel()


async def _start(request: AnyRequest, state: State, named: str | None) -> Started:
    wanted = resources.from_body(await request.body())

    highwater = await to_thread.run_sync(_highwater(state).existing, named)
    trigger = "reference_api" if request.url.path.startswith("/_ref/") else "owner_api"
    plan = RunPlan(trigger=trigger, resources=wanted, only_named_streams=True)

    async def run(task_status: TaskStatus[Run | Exception]) -> None:
        """An error must not escape into the task group, where it would stop every other run."""
        try:
            await highwater.execute(plan, task_status=task_status)
        except Exception as error:
            try:
                task_status.started(error)
            except RuntimeError:  # the request has had its answer
                _log.error("A run of %s ended badly: %s", highwater.connection, _describe(error))

    started = await state.runs.start(run)
    if isinstance(started, Exception):
        raise started
    return Started(started.run_id, highwater.connection)


def _highwater(state: State) -> Highwater:
    highwater: Highwater = state.highwater
    return highwater


def _filters(query: Mapping[str, str]) -> dict[str, str]:
    """A parameter that is not understood is refused: ignoring it would widen the answer."""
    filters = {}
    for name, value in query.items():
        if match := re.fullmatch(r"filter\[(.*)\]", name):
            filters[match[1]] = value
        elif name not in ("connection_id", "limit", "cursor"):
            raise InvalidRequest(
                f"Unknown parameter {quoted(name)}. Use connection_id, limit, cursor "
                "or filter[FIELD]."
            )
        elif "\0" in value:
            raise InvalidRequest(f"{name} holds a NUL character.")
    return filters


def _limit(text: str | None) -> int:
    if text is not None and not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise InvalidRequest(f"limit must be a number from 1 to {MAX_LIMIT:,}.")
    return min(int(text or DEFAULT_LIMIT), MAX_LIMIT)


def _error_response(_: AnyRequest, error: Exception) -> Response[dict[str, Any]]:
    match error:
        case InvalidRequest():
            body = _error(status := error.status, error.code, str(error))
        case UnknownRun():
            body = _error(status := 404, "not_found", str(error))
        case RunActive() | StoreError():
            body = _error(
                status := 409 if isinstance(error, RunActive) else 503, error.code, str(error)
            )
        case HTTPException():
            status = error.status_code
            code = _CODES.get(status) or HTTPStatus(status).name.lower()
            too_large = f"The body is larger than {resources.MAX_BODY_BYTES >> 20} MiB."
            body = _error(status, code, too_large if status == 413 else error.detail)
        case _:
            _log.error("A request failed: %s", _describe(error))
            body = _error(status := 500, "internal_error", _describe(error))
    return Response(body, status_code=status)


def _describe(error: Exception) -> str:
    """An unexpected error's text may quote a record."""
    return str(error) if isinstance(error, Error) else f"Unexpected {type(error).__name__}."


def _error(status: int, code: str, message: str) -> dict[str, Any]:
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    request_id = f"req_{secrets.token_hex(8)}"
    return {"error": {"code": code, "message": message, "type": kind, "request_id": request_id}}
