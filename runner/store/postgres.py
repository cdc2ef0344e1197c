"""The store in Postgres."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import InsufficientPrivilege, ReadOnlySqlTransaction, UniqueViolation

from protocol.redaction import without_password
from runner.errors import StoreError, StoreReadOnly, StoreUnreachable
from runner.store.database import Access, Database
from runner.store.schema import KEEP_EARLIER_VERSION

# Keepalives make the server notice a vanished host, and so free its run lock.
# That session holds the lock while it is idle, for hours if slackdump takes them.
# Every statement has an index, which the planner overlooks while a table has no statistics.
_SETTINGS = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET jit = off; SET enable_seqscan = off; SET work_mem = '32MB';
    SET idle_in_transaction_session_timeout = 0;
    SELECT set_config('idle_session_timeout', '0', false)
    WHERE current_setting('idle_session_timeout', true) IS NOT NULL
"""
URL_FORM = "postgresql://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded"
_CREATE_UTF8 = "Use a database made with `CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0`."
# By SQLSTATE, or by its class.
_REMEDIES = {
    "22P05": f"Slack's text does not fit this database's encoding. {_CREATE_UTF8}",
    "25006": "The server or the role only allows reading. Write to the primary, as its owner.",
    "2BP01": "Drop your own views of that table, run again, and then create them again.",
    "42501": "Grant the role that privilege, or use the store's owner.",
    "53100": "Free disk space on the server, and run again.",
    "53300": "Close other sessions or raise the limit, and run again.",
    "55P03": "Another session holds a lock. Run again, or raise the role's lock_timeout.",
    "57014": "Run again, or raise the role's statement_timeout.",
    "28": "Check the user and the password in the URL.",
}
# With fewer rows, trying COPY is not worth a conflict.
_MANY_ROWS = 500


class Postgres(Database):
    dialect: ClassVar = {
        "name": "postgres",
        "json": "jsonb",
        "key": 'text COLLATE "C"',
        "serial": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        # OFFSET makes it look up each value. Without statistics, IN would read the whole table.
        "for_each": """json_array_elements_text(CAST(? AS json)) AS wanted (value),
            LATERAL (SELECT * FROM {table} WHERE {where} OFFSET 0) AS {table}""",
        "field": "record_json ->> CAST(? AS text)",
        "bytes": "convert_to(CAST({} AS text), 'UTF8')",
        "differs": "records.record_json <> excluded.record_json",
        "is_not": "({}) IS DISTINCT FROM ({})",
        "tables": """SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND nspname = ANY (current_schemas(false))""",
        "columns": """SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
            WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        "own_names": """SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = current_schema()""",
        "lock_schema": "SELECT pg_advisory_xact_lock(hashtextextended('highwater schema', 0))",
        "create_trigger": """CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN {statement}; RETURN NULL; END $$;
            CREATE TRIGGER {name} AFTER {event} ON {table}
                FOR EACH ROW EXECUTE FUNCTION {name}()""",
        "drop_trigger": "DROP FUNCTION IF EXISTS {} CASCADE",
    }
    routines = (
        f"""CREATE FUNCTION keep_earlier_version() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {KEEP_EARLIER_VERSION}; RETURN NEW; END $$""",
        """CREATE TRIGGER keep_earlier_version BEFORE UPDATE OF version ON records
            FOR EACH ROW EXECUTE FUNCTION keep_earlier_version()""",
        # A function, so that the repair tool can take the same lock.
        """CREATE FUNCTION highwater_run_lock(connection text) RETURNS bigint LANGUAGE sql
            AS $$ SELECT hashtextextended(current_schema() || '/' || connection, 0) $$""",
    )

    def __init__(self, url: str, access: Access | None = None) -> None:
        """Without `access` it is not used as a store, and keeps the server's own settings."""
        self.name, self._url = "The Postgres store", url
        self._had_conflicts: set[str] = set()
        self._db = self._connect(access)
        encoding = self._db.info.parameter_status("server_encoding")
        if access == "write" and encoding != "UTF8" and not self.tables():
            self.close()
            message = f"{self.name} has the encoding {encoding}, which cannot hold Slack's text."
            raise StoreError(f"{message} {_CREATE_UTF8}")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            cursor = self._db.execute(sql.replace("?", "%s"), parameters or None)
            return [] if cursor.rownumber is None else cursor.fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self._errors(), self._db.transaction():
            if not durable:
                self._db.execute("SET LOCAL synchronous_commit = off")
            yield

    def stream(self, sql: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        with self._errors(), self._db.cursor("stream") as cursor:
            cursor.itersize = 1_000
            yield from cursor.execute(sql.replace("?", "%s"), parameters or None)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.transaction():
            self.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield

    def wipe(self, tables: Iterable[str]) -> None:
        """The planner's statistics have samples of the rows too."""
        self.query(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")

    def insert(
        self,
        table: str,
        columns: Sequence[str],
        rows: Sequence[Sequence[object]],
        conflict: str = "",
    ) -> None:
        """New rows, as a first load has them, go in by COPY in half the time."""
        target = f"{table} ({', '.join(columns)})"
        with self._errors(), self._db.cursor() as cursor:
            if len(rows) >= _MANY_ROWS and table not in self._had_conflicts:
                with suppress(UniqueViolation), self._db.transaction():
                    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                        for row in rows:
                            copy.write_row(row)
                    return
                self._had_conflicts.add(table)
            values = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO {target} VALUES ({values}) {conflict}", rows)

    def share_like_records(self, tables: Iterable[str]) -> None:
        readers = """
            SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END
            FROM pg_class, aclexplode(relacl)
            WHERE oid = CAST('records' AS regclass) AND privilege_type = 'SELECT'"""
        if roles := ", ".join(role for (role,) in self.query(readers)):
            with self._errors():
                self._db.execute(f"GRANT SELECT ON {', '.join(tables)} TO {roles}")

    def try_lock(self, connection: str) -> bool:
        """Held by the session that writes, so a run that has lost its lock cannot commit."""
        [(locked,)] = self.query("SELECT pg_try_advisory_lock(highwater_run_lock(?))", [connection])
        return bool(locked)

    def is_locked(self, connection: str) -> bool:
        if is_free := self.try_lock(connection):
            self.unlock(connection)
        return not is_free

    def unlock(self, connection: str) -> None:
        with suppress(StoreError):  # a broken session has let go already
            self.query("SELECT pg_advisory_unlock(highwater_run_lock(?))", [connection])

    def close(self) -> None:
        self._db.close()

    def _connect(self, access: Access | None) -> psycopg.Connection[Any]:
        try:
            given = conninfo_to_dict(self._url)
        except (psycopg.Error, UnicodeError):
            raise StoreError(f"The store's URL cannot be read. Write it as {URL_FORM}.") from None
        options: Any = {"connect_timeout": 10, "keepalives_idle": 30, **given}
        with self._errors("Check the URL, and that the server is running.", StoreUnreachable):
            session = psycopg.connect(**options | {"client_encoding": "UTF8"}, autocommit=True)
            if access:
                session.execute(_SETTINGS)
            if access == "inspect":
                session.execute("SET default_transaction_read_only = on")
        return session

    @contextmanager
    def _errors(
        self, remedy: str = "Check the server and run again.", usual: type[StoreError] = StoreError
    ) -> Iterator[None]:
        """Only the primary message is told: the detail and the context quote records."""
        try:
            yield
        except psycopg.Error as error:
            cause = without_password(error.diag.message_primary or str(error), self._url)
            is_read_only = isinstance(error, InsufficientPrivilege | ReadOnlySqlTransaction)
            kind = StoreReadOnly if is_read_only else usual
            state = error.sqlstate or ""
            remedy = _REMEDIES.get(state) or _REMEDIES.get(state[:2], remedy)
            raise kind(f"{self.name} failed: {cause.rstrip('.')}. {remedy}") from None
