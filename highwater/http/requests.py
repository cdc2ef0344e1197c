"""What every route needs of a request."""

import re
from typing import Any

from litestar import Request, get

from highwater import Highwater, InvalidRequest
from protocol.errors import quoted

MAX_BODY_BYTES = 1024 * 1024
AnyRequest = Request[Any, Any, Any]


def highwater_of(request: AnyRequest) -> Highwater:
    """It shows what the request's token may see, of the connection in its path if there is one."""
    highwater: Highwater = request.state.highwater
    connection = request.path_params.get("connection_id")
    return highwater if connection is None else highwater.existing(connection)


def view(path: str, *also_takes: str, **options: Any) -> get:
    """A GET route that refuses a parameter which its handler does not take.

    Ignoring one would widen the answer. In `also_takes`, `[FIELD]` stands for any field.
    """

    async def check(request: AnyRequest) -> None:
        declared = request.route_handler.parsed_fn_signature.parameters
        taken = {getattr(p.kwarg_definition, "name", None) or n: p for n, p in declared.items()}
        known = [n for n in (*taken, *also_takes) if n not in ("request", *request.path_params)]
        for name in (query := request.query_params):
            if re.sub(r"\[.*\]\Z", "[FIELD]", name) not in known:
                takes = f"Use {', '.join(known)}." if known else "This route takes none."
                raise InvalidRequest(f"Unknown parameter {quoted(name)}. {takes}")
            is_list = name in taken and taken[name].has_inner_subclass_of(list)
            if len(query.getall(name)) > 1 and not is_list:
                raise InvalidRequest(f"The parameter {quoted(name)} may be given only once.")

    return get(path, sync_to_thread=True, before_request=check, **options)
