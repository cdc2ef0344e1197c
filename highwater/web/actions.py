"""What the owner's buttons do. Each leads to a page, so that reloading repeats nothing."""

from collections.abc import Callable, Mapping
from pathlib import Path

from anyio import to_thread
from litestar import post
from litestar.response import Redirect
from msgspec.structs import replace

from highwater import Highwater, InvalidRequest, RunPlan
from highwater.connection import absolute
from highwater.errors import Denied
from highwater.http.guard import READ_ONLY
from highwater.http.requests import AnyRequest, background_of, highwater_of
from highwater.render import links
from highwater.web.visitors import is_owner, signed_fields_of
from protocol.errors import Error
from runner.errors import RunnerError

Fields = Mapping[str, str]


@post(f"{links.OF_CONNECTION}/collect")
async def collect(request: AnyRequest) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_collect(full=bool(fields["full"]), trigger="web")

    return await _start(request, plan)


@post(f"{links.OF_CONNECTION}/backfill")
async def backfill(request: AnyRequest) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_backfill(
            fields["channel"], _path(fields) if fields["path"].strip() else None
        )

    return await _start(request, plan)


@post(f"{links.OF_CONNECTION}/import")
async def import_(request: AnyRequest) -> Redirect:
    def plan(highwater: Highwater, fields: Fields) -> RunPlan:
        return highwater.plan_import(_path(fields))

    return await _start(request, plan)


@post(f"{links.OF_CONNECTION}/ack")
async def acknowledge(request: AnyRequest) -> Redirect:
    highwater, fields = await _admitted(request)
    note, undo = fields["note"].strip() or None, bool(fields["undo"])
    [gap] = await to_thread.run_sync(lambda: highwater.acknowledge(fields["gap"], note, undo=undo))
    place = links.to(highwater.connection, "gaps", page=fields["page"])
    return Redirect(f"{place}#{gap.id}", status_code=303)


async def _start(request: AnyRequest, plan: Callable[[Highwater, Fields], RunPlan]) -> Redirect:
    highwater, fields = await _admitted(request)
    try:
        planned = await to_thread.run_sync(plan, highwater, fields)
    except Error as error:
        if isinstance(error, InvalidRequest | RunnerError):
            raise
        raise InvalidRequest(str(error)) from None  # the backup or the export cannot be used
    run = await background_of(request).start(highwater, replace(planned, keeps_source=True))
    return Redirect(links.to(highwater.connection, "runs", run.run_id), status_code=303)


async def _admitted(request: AnyRequest) -> tuple[Highwater, Fields]:
    if not is_owner(request):
        raise Denied(READ_ONLY)
    fields = await signed_fields_of(request)
    return await to_thread.run_sync(highwater_of, request), fields


def _path(fields: Fields) -> str:
    if not Path(path := absolute(fields["path"].strip())).exists():
        raise InvalidRequest(f"The server has no file or folder {path}. Check the path.")
    return path


HANDLERS = [collect, backfill, import_, acknowledge]
