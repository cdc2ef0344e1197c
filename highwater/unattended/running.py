"""A run, and what follows every run."""

from contextlib import suppress

from anyio import TASK_STATUS_IGNORED, to_thread
from anyio.abc import TaskStatus

from highwater.collect import runs
from highwater.collect.plans import RunPlan
from highwater.connection import Connection
from highwater.unattended.acknowledgements import Acknowledgements
from runner.errors import StoreError
from runner.operator import Operator
from runner.store import Store
from runner.store.runs import Run


def turn_lock(connection: Connection) -> str:
    """The name of the lock that `watch` holds for all of a connection's turn."""
    return f"watch {connection.id}"


async def execute(
    connection: Connection,
    plan: RunPlan,
    operator: Operator,
    task_status: TaskStatus[Run] = TASK_STATUS_IGNORED,
) -> Run:
    def let_lapse() -> None:
        # The run has committed. If the store fails now, the next run does this.
        with suppress(StoreError), Store(connection.store) as store:
            acknowledgements = Acknowledgements(store, connection)
            if plan.full:
                acknowledgements.drop_damaged()
            acknowledgements.let_lapse()

    run = await runs.execute(connection, plan, operator, task_status)
    if not run.failure:
        await to_thread.run_sync(let_lapse)
    return run
