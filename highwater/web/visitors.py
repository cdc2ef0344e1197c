"""What a request may do, the forms that it sends, and the page that it gets."""

from collections import defaultdict
from urllib.parse import parse_qsl

from litestar import MediaType, Response

from highwater.errors import Denied
from highwater.http.requests import AnyRequest
from highwater.render.pages import render
from highwater.web.sessions import Visitor


def visitor_of(request: AnyRequest) -> Visitor | None:
    visitor: Visitor | None = request.state.get("visitor")
    return visitor


def is_owner(request: AnyRequest) -> bool:
    visitor = visitor_of(request)
    return visitor is not None and visitor.role == "owner"


def sees_runs(request: AnyRequest) -> bool:
    """A run names every channel with a gap, withheld or not."""
    return is_owner(request) or not request.app.state.sessions.guard.withholds_channels


def respond(
    request: AnyRequest, template: str, *, status: int = 200, **values: object
) -> Response[str]:
    who = {
        "visitor": visitor_of(request),
        "is_owner": is_owner(request),
        "sees_runs": sees_runs(request),
    }
    # An error page and the sign-in form belong to no connection.
    connection = (
        None if template in ("error", "sign_in") else request.path_params.get("connection_id")
    )
    text = render(template, {"connection": connection} | who | values)
    return Response(text, media_type=MediaType.HTML, status_code=status)


async def fields_of(request: AnyRequest) -> defaultdict[str, str]:
    """A field that was not sent is empty."""
    return defaultdict(str, parse_qsl((await request.body()).decode(errors="replace")))


async def signed_fields_of(request: AnyRequest) -> defaultdict[str, str]:
    """Of a form that this page made for this visitor."""
    fields = await fields_of(request)
    if not (visitor := visitor_of(request)):
        raise Denied("Sign in first.")
    visitor.check_form(fields["form_token"])
    return fields
