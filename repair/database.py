"""Planning and applying a repair, each in one transaction."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from protocol import times
from protocol.errors import Error, quoted
from repair import plan, queries
from repair.plan import Plan, Retained
from runner.store import is_url, migrations
from runner.store.postgres import URL_FORM, Postgres


def dry_run(url: str, instance: str | None = None) -> list[Plan]:
    """Without an instance, plans for every Slack instance."""
    with _transaction(url, "REPEATABLE READ, READ ONLY") as db:
        names = _instances(db, queries.INSTANCES, instance)
        return [_plan(db, name, queries.CURSOR) for name in names]


def apply(url: str, instance: str) -> Plan:
    with _transaction(url, "READ COMMITTED") as db:
        db.query(queries.LOCK_TIMEOUT)
        _instances(db, queries.LOCK_INSTANCES, instance)
        _refuse_active_run(db, instance)
        result = _plan(db, instance, queries.LOCK_CURSOR)
        if result.blocked:
            raise Error(f"Cannot repair {quoted(instance)}. {result.blocked}")
        if result.changes:
            if "highwater_cursor_backups" not in db.tables():
                db.query(queries.CREATE_BACKUPS)
            [(backup,)] = db.query(queries.SAVE, [instance])
            cursors = msgspec.json.encode(result.add_channel_last_ts).decode()
            observed = msgspec.json.encode(result.add_observed_channel_ids).decode()
            db.query(queries.SEED, [times.now(), cursors, observed, instance])
            # A run that began while we planned has read the old cursor, and would write it back.
            _refuse_active_run(db, instance, last_check=True)
            result.applied, result.undo = True, queries.UNDO.format(backup=backup)
        return result


def _plan(db: Postgres, instance: str, read_cursor: str) -> Plan:
    [(cursor,)] = db.query(read_cursor, [instance]) or [(None,)]
    retained = [Retained(*row) for row in db.query(queries.RETAINED, [instance])]
    return plan.make(instance, cursor, retained)


def _refuse_active_run(db: Postgres, instance: str, *, last_check: bool = False) -> None:
    is_ours = migrations.prepare(db, "inspect") > 0
    if not is_ours:
        _require(db, "controller_active_runs")
        if last_check:
            db.query(queries.HOLD_REFERENCE_RUNS)
    if db.query(queries.OUR_ACTIVE_RUN if is_ours else queries.REFERENCE_ACTIVE_RUN, [instance]):
        raise Error(
            f"A run of {quoted(instance)} is active, and would overwrite the repair. "
            "Nothing was changed; apply again when it has finished."
        )


@contextmanager
def _transaction(url: str, isolation: str) -> Iterator[Postgres]:
    if not is_url(url) and "=" not in url:
        raise Error(f"The repair works on Postgres. Give its URL as {URL_FORM}.")
    with closing(Postgres(url)) as db, db.transaction():
        db.query(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        _require(db, "connector_instances", "connector_state", "records")
        yield db


def _instances(db: Postgres, sql: str, only: str | None) -> list[str]:
    found = [name for (name,) in db.query(sql, [only])]
    if only is not None and not found:
        raise Error(
            f"The Slack instance {quoted(only)} does not exist. A dry run without "
            "--connector-instance-id lists those that do."
        )
    return found


def _require(db: Postgres, *tables: str) -> None:
    if missing := sorted(set(tables) - db.tables()):
        raise Error(
            f"Tables are missing from this database: {', '.join(missing)}. Give the URL of a PDPP "
            "server's database or of a Highwater store."
        )
