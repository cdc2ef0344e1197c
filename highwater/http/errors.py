"""Errors as responses."""

import logging
import secrets
from http import HTTPStatus

from litestar import Response
from litestar.exceptions import HTTPException
from litestar.openapi.datastructures import ResponseSpec
from msgspec import Struct

from highwater.errors import InvalidRequest, describe
from highwater.files.blobs import BlobError
from highwater.http.requests import MAX_BODY_BYTES
from runner.errors import RunActive, StoreError

_log = logging.getLogger(__name__)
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


def response_to(error: Exception) -> Response[ErrorBody]:
    status, code, message = explained(error)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    body = ErrorBody(Problem(code, message, kind, f"req_{secrets.token_hex(8)}"))
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(body, status_code=status, headers=challenge, media_type="application/json")


def explained(error: Exception) -> tuple[int, str, str]:
    """Its status, its code and its message."""
    match error:
        case InvalidRequest():
            return error.status, error.code, str(error)
        case RunActive() | StoreError():
            return 409 if isinstance(error, RunActive) else 503, error.code, str(error)
        case BlobError():
            return 503, "store_error", str(error)
        case HTTPException(status_code=404):
            return 404, "not_found", "There is no such route. /openapi.json lists them."
        case HTTPException(status_code=413):
            return 413, "request_entity_too_large", f"The body is over {MAX_BODY_BYTES >> 20} MiB."
        case HTTPException(status_code=400):
            faults = error.extra if isinstance(error.extra, list) else []
            detail = " ".join(f"`{fault['key']}`: {fault['message']}." for fault in faults)
            return 400, "invalid_request", detail or error.detail
        case HTTPException(status_code=status):
            return status, HTTPStatus(status).name.lower(), error.detail
    _log.error("A request failed: %s", describe(error))
    return 500, "internal_error", describe(error)
