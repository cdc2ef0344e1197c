"""Errors as responses."""

import logging
import secrets
from http import HTTPStatus

from litestar import Response
from litestar.exceptions import HTTPException
from litestar.openapi.datastructures import ResponseSpec
from msgspec import Struct

from highwater.collect import resources
from highwater.errors import InvalidRequest, UnknownRun, describe
from highwater.http.requests import AnyRequest
from runner.errors import RunActive, StoreError

_log = logging.getLogger(__name__)
_CODES = {400: "invalid_request", 413: "request_entity_too_large"}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
}


class Problem(Struct):
    code: str
    message: str
    type: str
    request_id: str


class ErrorBody(Struct):
    error: Problem


RESPONSES = {
    status: ResponseSpec(ErrorBody, description=HTTPStatus(status).phrase, generate_examples=False)
    for status in (400, 401, 403, 404, 409, 413, 503)
}


def response_to(_: AnyRequest, error: Exception) -> Response[ErrorBody]:
    match error:
        case InvalidRequest():
            body = body_of(status := error.status, error.code, str(error))
        case UnknownRun():
            body = body_of(status := 404, "not_found", str(error))
        case RunActive() | StoreError():
            body = body_of(
                status := 409 if isinstance(error, RunActive) else 503, error.code, str(error)
            )
        case HTTPException():
            status = error.status_code
            code = _CODES.get(status) or HTTPStatus(status).name.lower()
            told = {
                404: "There is no such route. /openapi.json lists them.",
                413: f"The body is larger than {resources.MAX_BODY_BYTES >> 20} MiB.",
            }
            faults = error.extra if isinstance(error.extra, list) else []
            detail = "".join(f"`{fault['key']}`: {fault['message']}. " for fault in faults)
            body = body_of(status, code, told.get(status) or detail.strip() or error.detail)
        case _:
            _log.error("A request failed: %s", describe(error))
            body = body_of(status := 500, "internal_error", describe(error))
    return Response(body, status_code=status)


def body_of(status: int, code: str, message: str) -> ErrorBody:
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    request_id = f"req_{secrets.token_hex(8)}"
    return ErrorBody(Problem(code, message, kind, request_id))
