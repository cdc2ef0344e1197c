"""Exchanging a one-time link or a token for a cookie."""

import re

from litestar import get, post
from litestar.datastructures import State
from litestar.response import Redirect

from highwater.http.guard import Role
from highwater.http.requests import AnyRequest
from highwater.web import forms
from highwater.web.pages import Page, respond
from highwater.web.sessions import SESSION_SECONDS, SIGN_IN
from protocol.patterns import lazy_pattern

_OWN_PAGE = lazy_pattern(r"/ui/(?!sign-)[!-~]*")


def form(request: AnyRequest, fault: str | None = None, then: str | None = None) -> Page:
    """It stands in for the page that was asked for, or that sent a form, and leads there."""
    if then is None and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        then = f"{request.scope['raw_path'].decode('latin-1')}?{query}".removesuffix("?")
    elif then is None:
        then = re.sub(r"\A\w+://[^/]*", "", request.headers.get("referer", ""))
    response = respond(request, "sign_in", status=401, fault=fault, then=then)
    response.set_header("WWW-Authenticate", "Bearer")
    return response


@get(SIGN_IN)
async def by_link(request: AnyRequest, state: State, code: str = "") -> Page | Redirect:
    """An owner who is signed in keeps that session, so that the forms of other tabs still work."""
    visitor = request.state.visitor
    if state.sessions.use_code(code) and not (visitor and visitor.is_owner):
        return _signed_in(request, "owner", "/")
    if visitor:
        return Redirect("/", status_code=303)
    return form(request, "This link has been used, or is too old." if code else None, "/")


@post(SIGN_IN)
async def by_token(request: AnyRequest, state: State) -> Page | Redirect:
    fields = await forms.read(request)
    then = fields["then"] if _OWN_PAGE.fullmatch(fields["then"]) else "/"
    if role := state.sessions.guard.role_of(fields["token"].encode()):
        return _signed_in(request, role, then)
    return form(request, "That is neither the owner's token nor the read token.", then)


@get("/ui/form-token")
async def form_token(request: AnyRequest) -> str:
    """The script asks before it sends a form, so that a session which has ended loses nothing."""
    return request.state.visitor.form_token or ""


@post("/ui/sign-out")
async def sign_out(request: AnyRequest, state: State) -> Redirect:
    forms.check(request, await forms.read(request))
    state.sessions.close(request.cookies)
    response = Redirect("/", status_code=303)
    response.delete_cookie(state.sessions.cookie)
    return response


def _signed_in(request: AnyRequest, role: Role, then: str) -> Redirect:
    """Lax, so that a link to a message works from anywhere. No GET changes anything."""
    sessions = request.app.state.sessions
    sessions.close(request.cookies)
    is_secure = "https" in (request.headers.get("x-forwarded-proto"), request.scope["scheme"])
    response, key = Redirect(then, status_code=303), sessions.open(role)
    response.set_cookie(
        sessions.cookie, key, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="lax"
    )
    return response


HANDLERS = [by_link, by_token, form_token, sign_out]
