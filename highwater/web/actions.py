"""What the owner's buttons do. Each leads to a page, so that reloading repeats nothing."""

from collections.abc import Mapping
from pathlib import Path

from anyio import to_thread
from litestar import post
from litestar.response import Redirect
from msgspec.structs import replace

from highwater import Error, Highwater, InvalidRequest, RunPlan
from highwater.connection import absolute
from highwater.errors import Denied
from highwater.http.guard import READ_ONLY
from highwater.http.requests import AnyRequest, highwater_of
from highwater.render import links
from highwater.web.signing_in import signed_fields_of
from runner.errors import RunnerError


@post([f"{links.OF_CONNECTION}/{action}" for action in ("collect", "backfill", "import")])
async def start_run(request: AnyRequest) -> Redirect:
    highwater, fields = await _admitted(request)
    action = request.scope["path"].rpartition("/")[2]
    try:
        plan = await to_thread.run_sync(_plan, highwater, action, fields)
    except (InvalidRequest, RunnerError):
        raise
    except Error as error:  # the backup or the export cannot be used
        raise InvalidRequest(str(error)) from None
    run = await request.app.state.background.start(highwater, replace(plan, keeps_source=True))
    return Redirect(links.to(highwater.connection, "runs", run.run_id), status_code=303)


@post(f"{links.OF_CONNECTION}/ack")
async def acknowledge(request: AnyRequest) -> Redirect:
    highwater, fields = await _admitted(request)
    note, undo = fields["note"].strip() or None, bool(fields["undo"])
    ids = fields["gap"].split(",")
    gaps = await to_thread.run_sync(lambda: highwater.acknowledge(ids, note, undo=undo))
    return Redirect(f"{links.to(highwater.connection, 'gaps')}#{gaps[0].id}", status_code=303)


async def _admitted(request: AnyRequest) -> tuple[Highwater, Mapping[str, str]]:
    if not request.state.visitor.is_owner:
        raise Denied(READ_ONLY)
    fields = await signed_fields_of(request)
    return await to_thread.run_sync(highwater_of, request), fields


def _plan(highwater: Highwater, action: str, fields: Mapping[str, str]) -> RunPlan:
    if action == "collect":
        return highwater.plan_collect(full=bool(fields["full"]), trigger="web")
    if (path := fields["path"].strip()) and not Path(absolute(path)).exists():
        raise InvalidRequest(f"The server has no file or folder {absolute(path)}. Check the path.")
    if action == "import":
        return highwater.plan_import(path)
    return highwater.plan_backfill(fields["channel"].split(","), path or None)


HANDLERS = [start_run, acknowledge]
