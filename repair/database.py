"""Planning and applying a repair, each in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict

from protocol import times
from protocol.errors import quoted
from protocol.redaction import without_password
from repair import plan, queries
from repair.plan import Plan, RepairError, Retained

STORE_VERSION = 6
Connection = psycopg.Connection[Any]


def dry_run(url: str, instance: str | None = None) -> list[Plan]:
    """Without an instance, plans for every Slack instance."""
    with _transaction(url, "ISOLATION LEVEL REPEATABLE READ, READ ONLY") as db:
        names = _instances(db, queries.INSTANCES, instance)
        return [_plan(db, name, queries.CURSOR) for name in names]


def apply(url: str, instance: str) -> Plan:
    names = {"instance": instance}
    with _transaction(url, "ISOLATION LEVEL READ COMMITTED") as db:
        db.execute(queries.LOCK_TIMEOUT)
        _instances(db, queries.LOCK_INSTANCES, instance)
        _refuse_active_run(db, instance)
        result = _plan(db, instance, queries.LOCK_CURSOR)
        if result.blocked:
            raise RepairError(f"Cannot repair {quoted(instance)}. {result.blocked}")
        if result.changes:
            if not _value(db, "SELECT to_regclass('highwater_cursor_backups')"):
                db.execute(queries.CREATE_BACKUPS)
            result.undo = queries.UNDO.format(backup=_value(db, queries.SAVE, names))
            additions = {
                "cursors": msgspec.json.encode(result.add_channel_last_ts).decode(),
                "observed": msgspec.json.encode(result.add_observed_channel_ids).decode(),
            }
            db.execute(queries.SEED, {**names, **additions, "now": times.now()})
            # A run that began while we planned has read the old cursor, and would write it back.
            _refuse_active_run(db, instance, last_check=True)
            result.applied = True
        return result


def _plan(db: Connection, instance: str, read_cursor: str) -> Plan:
    names = {"instance": instance}
    cursor = _value(db, read_cursor, names)
    retained = [Retained(*row) for row in db.execute(queries.RETAINED, names)]
    return plan.make(instance, cursor, retained)


def _refuse_active_run(db: Connection, instance: str, *, last_check: bool = False) -> None:
    ours, reference = db.execute(queries.WHOSE).fetchall()[0]
    if ours and _value(db, queries.OUR_VERSION) > STORE_VERSION:
        raise RepairError("This store was written by a newer Highwater. Upgrade Highwater.")
    if not (ours or reference):
        raise _missing(["controller_active_runs"])
    if last_check and not ours:
        db.execute(queries.HOLD_REFERENCE_RUNS)
    check = queries.OUR_RUN_IS_ACTIVE if ours else queries.REFERENCE_RUN_IS_ACTIVE
    if _value(db, check, {"instance": instance}):
        raise RepairError(
            f"A run of {quoted(instance)} is active, and would overwrite the repair. "
            "Nothing was changed; apply again when it has finished."
        )


@contextmanager
def _transaction(url: str, mode: str) -> Iterator[Connection]:
    try:
        options: Any = {"connect_timeout": 10, **conninfo_to_dict(url), "client_encoding": "UTF8"}
    except (psycopg.Error, UnicodeError):
        form = "postgresql://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded"
        raise RepairError(f"The repair works on Postgres. Give its URL as {form}.") from None
    trouble = "Cannot reach the database ({}). Check the URL, and that the server is running."
    try:
        with psycopg.connect(**options) as db:
            trouble = "The database failed ({}). Nothing was changed; check it and try again."
            db.execute(f"SET TRANSACTION {mode}")
            missing = db.execute(queries.MISSING_TABLES, [list(queries.TABLES)]).fetchall()
            if missing:
                raise _missing([name for (name,) in missing])
            yield db
    except psycopg.Error as error:
        # Only the primary message: the detail and the context can quote a record.
        cause = without_password(error.diag.message_primary or str(error), url)
        raise RepairError(trouble.format(cause)) from None


def _value(db: Connection, sql: str, names: dict[str, str] | None = None) -> Any:
    row = db.execute(sql, names).fetchone()
    return row[0] if row else None


def _instances(db: Connection, sql: str, only: str | None) -> list[str]:
    found = [name for (name,) in db.execute(sql, {"instance": only})]
    if only is not None and not found:
        raise RepairError(
            f"The Slack instance {quoted(only)} does not exist. A dry run without "
            "--connector-instance-id lists those that do."
        )
    return found


def _missing(tables: list[str]) -> RepairError:
    return RepairError(
        f"Tables are missing from this database: {', '.join(tables)}. Give the URL of a PDPP "
        "server's database or of a Highwater store."
    )
