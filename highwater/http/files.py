"""The routes for files: their list, their bytes and their text."""

from dataclasses import dataclass
from typing import Annotated

from litestar.openapi import spec
from litestar.params import QueryParameter
from litestar.response import Stream

from highwater import FileContents, FilesAnswer
from highwater.http import downloads
from highwater.http.reads import Limit, of_connection
from highwater.http.requests import AnyRequest, highwater_of


@dataclass
class _BytesOperation(spec.Operation):
    """Litestar gives a stream one media type, and an image has its own."""

    def __post_init__(self) -> None:
        binary = spec.Schema(type=spec.OpenAPIType.STRING, content_media_type="*/*")
        content = {
            media_type: spec.OpenAPIMediaType(schema=binary)
            for media_type in (downloads.NEUTRAL_TYPE, "image/*")
        }
        found = spec.OpenAPIResponse(description="The bytes, as they were kept", content=content)
        self.responses = {**(self.responses or {}), "200": found}


@of_connection("files", response_headers=downloads.PRIVATE)
def files(
    request: AnyRequest,
    channel: list[str] | None = None,
    # Litestar keeps the name `state` for itself.
    states: Annotated[list[str] | None, QueryParameter(name="state")] = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> FilesAnswer:
    """The files and canvases, newest first."""
    return highwater_of(request).files(
        channel or (), state=states or (), limit=limit, cursor=cursor
    )


@of_connection("files/{file_id:str}", operation_class=_BytesOperation)
def file_bytes(request: AnyRequest, file_id: str) -> Stream:
    """A kept file. All but PNG, JPEG, GIF and WebP is an attachment of a neutral type."""
    return downloads.original(*highwater_of(request).open_file(file_id))


@of_connection("files/{file_id:str}/text", response_headers=downloads.PRIVATE)
def file_text(request: AnyRequest, file_id: str) -> FileContents:
    """The text inside a kept file, and a canvas's document."""
    return highwater_of(request).file_text(file_id)


HANDLERS = [files, file_bytes, file_text]
