"""Exchanging a one-time link or a token for a cookie."""

import re

from litestar import Response, get, post
from litestar.datastructures import Cookie, State
from litestar.response import Redirect

from highwater.http.requests import AnyRequest
from highwater.web.sessions import SESSION_SECONDS, SIGN_IN, Sessions
from highwater.web.visitors import fields_of, respond, signed_fields_of

_OWN_PAGE = re.compile(r"/ui/c/[!-~]*")


class NotSignedIn(Exception):
    pass


def form(request: AnyRequest, fault: str | None = None, then: str | None = None) -> Response[str]:
    """It stands in for the page that was asked for, and leads there."""
    if then is None and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        then = f"{request.scope['raw_path'].decode('latin-1')}?{query}".removesuffix("?")
    response = respond(request, "sign_in", status=401, fault=fault, then=then or "/")
    response.set_header("WWW-Authenticate", "Bearer")
    return response


@get(SIGN_IN)
async def by_link(request: AnyRequest, state: State, code: str = "") -> Response[str] | Redirect:
    sessions: Sessions = state.sessions
    if key := sessions.open_by_code(code):
        return _signed_in(request, key, "/")
    if request.state.visitor:
        return Redirect("/", status_code=303)
    return form(request, "This link has been used, or is too old." if code else None)


@post(SIGN_IN)
async def by_token(request: AnyRequest, state: State) -> Response[str] | Redirect:
    sessions: Sessions = state.sessions
    fields = await fields_of(request)
    then = fields["then"] if _OWN_PAGE.fullmatch(fields["then"]) else "/"
    if key := sessions.open_by_token(fields["token"]):
        return _signed_in(request, key, then)
    return form(request, "That is neither the owner's token nor the read token.", then)


@post("/ui/sign-out")
async def sign_out(request: AnyRequest, state: State) -> Redirect:
    await signed_fields_of(request)
    state.sessions.close(request.cookies)
    response = Redirect("/", status_code=303)
    response.delete_cookie(state.sessions.cookie)
    return response


def _signed_in(request: AnyRequest, key: str, then: str) -> Redirect:
    """Lax, so that a link to a message works from anywhere. No GET changes anything."""
    sessions: Sessions = request.app.state.sessions
    sessions.close(request.cookies)
    is_secure = "https" in (request.headers.get("x-forwarded-proto"), request.scope["scheme"])
    cookie = Cookie(
        sessions.cookie,
        value=key,
        max_age=SESSION_SECONDS,
        secure=is_secure,
        httponly=True,
        samesite="lax",
    )
    return Redirect(then, status_code=303, cookies=[cookie])


HANDLERS = [by_link, by_token, sign_out]
