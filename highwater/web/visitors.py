"""What a request may do, and the forms that it sends."""

from collections import defaultdict
from urllib.parse import parse_qsl

from highwater.errors import Denied
from highwater.http.requests import AnyRequest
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
