"""What the owner's buttons do. Each leads to a page, so that reloading repeats nothing."""

from collections.abc import Callable, Mapping
from pathlib import Path

from anyio import to_thread
from litestar import post
from litestar.datastructures import State
from litestar.response import Redirect
from msgspec.structs import replace

from connector.interface import ConnectorError
from highwater import Highwater, InvalidRequest, RunPlan
from highwater.connection import absolute
from highwater.errors import Denied
from highwater.http.guard import READ_ONLY
from highwater.http.requests import AnyRequest, background_of, highwater_of
from highwater.web import links
from highwater.web.visitors import is_owner, signed_fields_of

Fields = Mapping[str, str]


@post(f"{links.OF_CONNECTION}/collect")
async def collect(request: AnyRequest, state: State, connection: str) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_collect(full=bool(fields["full"]), trigger="web")

    return await _start(request, state, connection, plan)


@post(f"{links.OF_CONNECTION}/backfill")
async def backfill(request: AnyRequest, state: State, connection: str) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_backfill(
            fields["channel"], _path(fields) if fields["path"].strip() else None
        )

    return await _start(request, state, connection, plan)


@post(f"{links.OF_CONNECTION}/import")
async def import_(request: AnyRequest, state: State, connection: str) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_import(_path(fields))

    return await _start(request, state, connection, plan)


@post(f"{links.OF_CONNECTION}/ack")
async def acknowledge(request: AnyRequest, connection: str) -> Redirect:
    highwater, fields = await _admitted(request, connection)
    note, undo = fields["note"].strip() or None, bool(fields["undo"])
    [gap] = await to_thread.run_sync(lambda: highwater.acknowledge(fields["gap"], note, undo=undo))
    place = links.to(connection, "gaps", page=fields["page"])
    return Redirect(f"{place}#{gap.id}", status_code=303)


async def _start(
    request: AnyRequest, state: State, connection: str, plan: Callable[[Highwater, Fields], RunPlan]
) -> Redirect:
    highwater, fields = await _admitted(request, connection)
    try:
        planned = await to_thread.run_sync(plan, highwater, fields)
    except ConnectorError as error:  # the backup or the export cannot be used
        raise InvalidRequest(str(error)) from None
    run = await background_of(state).start(highwater, replace(planned, keeps_source=True))
    return Redirect(links.to(connection, "runs", run.run_id), status_code=303)


async def _admitted(request: AnyRequest, connection: str) -> tuple[Highwater, Fields]:
    if not is_owner(request):
        raise Denied(READ_ONLY)
    fields = await signed_fields_of(request)
    return await to_thread.run_sync(highwater_of(request).existing, connection), fields


def _path(fields: Fields) -> str:
    if not Path(path := absolute(fields["path"].strip())).exists():
        raise InvalidRequest(f"The server has no file or folder {path}. Check the path.")
    return path


HANDLERS = [collect, backfill, import_, acknowledge]
