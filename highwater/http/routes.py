"""The application: all routes and MCP, behind the guard. docs/http.md describes them."""

from collections.abc import Mapping
from typing import Any, cast

from litestar import Litestar, get
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig, spec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.plugins import OpenAPISchemaPlugin
from litestar.response.base import ASGIResponse
from litestar.serialization import encode_json
from litestar.types import ASGIApp, Receive, Scope, Send
from litestar.typing import FieldDefinition
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from highwater import Highwater, __version__
from highwater.collect import resources
from highwater.errors import Refused
from highwater.http import errors, reads, runs
from highwater.http.background import Background
from highwater.http.guard import MCP_PATH, Guard, Role
from highwater.http.requests import AnyRequest
from highwater.mcp.server import server
from slackmodel.spans import Span


@get("/openapi.json", include_in_schema=False)
async def openapi(request: AnyRequest) -> dict[str, Any]:
    return request.app.openapi_schema.to_schema()


HANDLERS = [*runs.HANDLERS, *reads.HANDLERS, openapi]


class _SpanSchema(OpenAPISchemaPlugin):
    """Litestar takes every struct for an object."""

    def is_plugin_supported_field(self, field_definition: FieldDefinition) -> bool:
        return field_definition.annotation is Span

    def to_openapi_schema(
        self, field_definition: FieldDefinition, schema_creator: Any
    ) -> spec.Schema:
        return spec.Schema(type=spec.OpenAPIType.ARRAY, description="Its ends, in microseconds.")


def application(seen_by: Mapping[Role, Highwater], guard: Guard, background: Background) -> ASGIApp:
    agents = {
        role: StreamableHTTPSessionManager(
            server(highwater),
            json_response=True,
            stateless=True,
            max_request_body_size=resources.MAX_BODY_BYTES,
        )
        for role, highwater in seen_by.items()
    }
    about = "The owner's token opens every route. The read token opens those with GET."
    bearer = spec.SecurityScheme(type="http", scheme="bearer", description=about)
    routes = Litestar(
        HANDLERS,
        state=State({"background": background}),
        lifespan=[background.running(), *(its.run() for its in agents.values())],
        exception_handlers={Exception: errors.response_to},
        request_max_body_size=resources.MAX_BODY_BYTES,
        logging_config=None,
        plugins=[_SpanSchema()],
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
        if str(scope["type"]) == "lifespan":
            return await routes(scope, receive, send)
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        try:
            role = guard.admit(str(scope.get("method")), scope["path"], headers)
        except Refused as error:
            body = encode_json(errors.body_of(error.status, error.code, str(error)))
            challenge = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
            response = ASGIResponse(body=body, status_code=error.status, headers=challenge)
            return await response(scope, receive, send)
        if scope["path"].rstrip("/") == MCP_PATH:
            return await cast(ASGIApp, agents[role].handle_request)(scope, receive, send)
        scope["state"] = {"highwater": seen_by[role]}
        return await routes(scope, receive, send)

    return guarded
