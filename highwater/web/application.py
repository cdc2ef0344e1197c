"""The page as an application of its own, so that its cookie opens nothing else."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from litestar import Litestar, Response, get
from litestar.datastructures import State
from litestar.exceptions import NotFoundException
from litestar.types import ASGIApp, Receive, Scope, Send

from highwater import Highwater
from highwater.collect import resources
from highwater.http import errors
from highwater.http.background import Background
from highwater.http.guard import Role
from highwater.http.requests import AnyRequest
from highwater.web import actions, pages, signing_in
from highwater.web.sessions import SIGN_IN, Sessions
from highwater.web.signing_in import NotSignedIn
from highwater.web.visitors import respond

_STATIC = "/ui/static/"
_MEDIA_TYPES = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # Browsers look up the hosts of links before anyone follows them.
    "x-dns-prefetch-control": "off",
}


def in_front_of(
    routes: ASGIApp, seen_by: Mapping[Role, Highwater], sessions: Sessions, background: Background
) -> ASGIApp:
    """It takes `/` and `/ui/`, and leaves every other path to the `routes`."""
    web = Litestar(
        [*pages.HANDLERS, *actions.HANDLERS, *signing_in.HANDLERS, static],
        state=State({"seen_by": seen_by, "sessions": sessions, "background": background}),
        guards=[_admit],
        exception_handlers={Exception: _error_page},
        request_max_body_size=resources.MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=None,
    )

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if str(scope["type"]) == "http" else ""
        if path != "/" and not path.startswith("/ui/"):
            return await routes(scope, receive, send)
        caching = "max-age=86400" if path.startswith(_STATIC) else "no-store"
        added = [
            (k.encode(), v.encode()) for k, v in (_HEADERS | {"cache-control": caching}).items()
        ]

        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *added]
            await send(message)

        return await web(scope, receive, send_with_headers)

    return either


@get(_STATIC + "{name:str}")
async def static(name: str) -> Response[bytes]:
    if name not in _MEDIA_TYPES:
        raise NotFoundException
    return Response(_file(name), media_type=_MEDIA_TYPES[name])


@cache
def _file(name: str) -> bytes:
    return files("highwater.render").joinpath("static", name).read_bytes()


async def _admit(request: Any, _: object) -> None:
    """Before every handler."""
    sessions: Sessions = request.app.state.sessions
    headers = dict(request.headers)
    sessions.guard.check_site(headers)
    request.state.visitor = visitor = sessions.visitor(headers, request.cookies)
    if visitor:
        request.state.highwater = request.app.state.seen_by[visitor.role]
    elif not request.scope["path"].startswith((SIGN_IN, _STATIC)):
        raise NotSignedIn


def _error_page(request: AnyRequest, error: Exception) -> Response[str]:
    if isinstance(error, NotSignedIn):
        return signing_in.form(request)
    answer = errors.response_to(request, error)
    status, message = answer.status_code or 500, answer.content.error.message
    if isinstance(error, NotFoundException):
        message = "There is no such page."
    return respond(request, "error", status=status, message=message)
