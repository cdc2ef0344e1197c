"""All routes, and their OpenAPI description. docs/http.md lists them."""

from typing import Any

from litestar import get
from litestar.openapi import OpenAPIConfig, spec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.plugins import OpenAPISchemaPlugin
from litestar.typing import FieldDefinition

from highwater import __version__
from highwater.http import files, reads, runs
from highwater.http.requests import AnyRequest
from slackmodel.spans import Span

_TOKENS = "The owner's token opens every route. The read token opens those with GET."
_BEARER = spec.SecurityScheme(type="http", scheme="bearer", description=_TOKENS)
OPENAPI = OpenAPIConfig(
    "Highwater",
    __version__,
    components=spec.Components(security_schemes={"owner": _BEARER}),
    security=[{"owner": []}],
    render_plugins=[JsonRenderPlugin()],
    use_handler_docstrings=True,
)


class SpanSchema(OpenAPISchemaPlugin):
    """Litestar takes every struct for an object."""

    def is_plugin_supported_field(self, field_definition: FieldDefinition) -> bool:
        return field_definition.annotation is Span

    def to_openapi_schema(
        self, field_definition: FieldDefinition, schema_creator: Any
    ) -> spec.Schema:
        return spec.Schema(type=spec.OpenAPIType.ARRAY, description="Its ends, in microseconds.")


@get("/openapi.json", include_in_schema=False)
async def openapi(request: AnyRequest) -> dict[str, Any]:
    return request.app.openapi_schema.to_schema()


HANDLERS = [*runs.HANDLERS, *reads.HANDLERS, *files.HANDLERS, openapi]
