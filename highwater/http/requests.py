"""What every route needs of a request."""

from collections.abc import Collection
from typing import Any

from litestar import Request
from litestar.datastructures import State

from highwater import Highwater, InvalidRequest
from highwater.http.background import Background
from protocol.errors import quoted

AnyRequest = Request[Any, Any, Any]


def highwater_of(request: AnyRequest) -> Highwater:
    """The one that shows what the request's token may see."""
    highwater: Highwater = request.state.highwater
    return highwater


def background_of(state: State) -> Background:
    background: Background = state.background
    return background


def only(request: AnyRequest, *names: str, repeatable: Collection[str] = ()) -> None:
    """A parameter that is not understood is refused: ignoring it would widen the answer."""
    query, known = request.query_params, [*repeatable, *names]
    for name in query:
        if name not in known:
            takes = f"Use {', '.join(known)}." if known else "This route takes none."
            raise InvalidRequest(f"Unknown parameter {quoted(name)}. {takes}")
        if name not in repeatable and len(query.getall(name)) > 1:
            raise InvalidRequest(f"The parameter {quoted(name)} may be given only once.")
