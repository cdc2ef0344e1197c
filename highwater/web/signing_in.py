"""Exchanging a one-time link or a token for a cookie, and checking the forms that follow."""

import hmac
import re
from collections import defaultdict
from urllib.parse import parse_qsl

from litestar import get, post
from litestar.datastructures import State
from litestar.response import Redirect

from highwater.errors import Denied
from highwater.http.requests import AnyRequest
from highwater.web.pages import Page, respond
from highwater.web.sessions import SESSION_SECONDS, SIGN_IN

_OWN_PAGE = re.compile(r"/ui/c/[!-~]*")


def form(request: AnyRequest, fault: str | None = None, then: str | None = None) -> Page:
    """It stands in for the page that was asked for, and leads there."""
    if then is None and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        then = f"{request.scope['raw_path'].decode('latin-1')}?{query}".removesuffix("?")
    response = respond(request, "sign_in", status=401, fault=fault, then=then or "/")
    response.set_header("WWW-Authenticate", "Bearer")
    return response


@get(SIGN_IN)
async def by_link(request: AnyRequest, state: State, code: str = "") -> Page | Redirect:
    if key := state.sessions.open_by_code(code):
        return _signed_in(request, key, "/")
    if request.state.visitor:
        return Redirect("/", status_code=303)
    return form(request, "This link has been used, or is too old." if code else None)


@post(SIGN_IN)
async def by_token(request: AnyRequest, state: State) -> Page | Redirect:
    fields = await _fields_of(request)
    then = fields["then"] if _OWN_PAGE.fullmatch(fields["then"]) else "/"
    if key := state.sessions.open_by_token(fields["token"]):
        return _signed_in(request, key, then)
    return form(request, "That is neither the owner's token nor the read token.", then)


@post("/ui/sign-out")
async def sign_out(request: AnyRequest, state: State) -> Redirect:
    await signed_fields_of(request)
    state.sessions.close(request.cookies)
    response = Redirect("/", status_code=303)
    response.delete_cookie(state.sessions.cookie)
    return response


async def signed_fields_of(request: AnyRequest) -> defaultdict[str, str]:
    """Of a form that this page made for this visitor."""
    fields, expected = await _fields_of(request), request.state.visitor.form_token
    if expected and not hmac.compare_digest(fields["form_token"].encode(), expected.encode()):
        raise Denied("This form is not from this page, or is too old. Go back and reload.")
    return fields


async def _fields_of(request: AnyRequest) -> defaultdict[str, str]:
    """A field that was not sent is empty."""
    return defaultdict(str, parse_qsl((await request.body()).decode(errors="replace")))


def _signed_in(request: AnyRequest, key: str, then: str) -> Redirect:
    """Lax, so that a link to a message works from anywhere. No GET changes anything."""
    sessions = request.app.state.sessions
    sessions.close(request.cookies)
    is_secure = "https" in (request.headers.get("x-forwarded-proto"), request.scope["scheme"])
    response = Redirect(then, status_code=303)
    response.set_cookie(
        sessions.cookie, key, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="lax"
    )
    return response


HANDLERS = [by_link, by_token, sign_out]
