"""The store in Postgres."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import InsufficientPrivilege, ReadOnlySqlTransaction, UniqueViolation
from psycopg.pq import TransactionStatus

from protocol.redaction import without_password
from protocol.scope import Row
from runner.errors import StoreError, StoreReadOnly, StoreUnreachable
from runner.store import spare_session
from runner.store.database import COLUMNS, ON_CONFLICT, Access
from runner.store.schema import KEEP_EARLIER_VERSION

# Keepalives make the server notice a vanished host, and so free its run lock.
# That session holds the lock while it is idle, for hours if slackdump takes them.
_SETTINGS = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET jit = off; SET idle_in_transaction_session_timeout = 0;
    SELECT set_config('idle_session_timeout', '0', false)
    WHERE current_setting('idle_session_timeout', true) IS NOT NULL
"""
# Readers repeat a few index look-ups for each channel. Planning each anew costs more than it
# runs. A plan for any channel expects one row, so it would take a bitmap scan or a sort, and read
# a whole channel to return its newest message.
_READING = """
    SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off; SET enable_sort = off
"""
# One parameter for all rows. A temporary table would need a privilege that a role may lack.
_MERGE = f"""
    INSERT INTO records ({COLUMNS})
    SELECT ?, ?, r ->> 0, r ->> 1, r ->> 2, r ->> 3, r ->> 4, r ->> 5, r -> 6
    FROM jsonb_array_elements(CAST(? AS jsonb)) AS r
    {ON_CONFLICT.format(differs="records.record_json <> excluded.record_json")}
"""
_CREATE_UTF8 = "Use a database made with `CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0`."
# By SQLSTATE, or by its class.
_REMEDIES = {
    "22P05": f"Slack's text does not fit this database's encoding. {_CREATE_UTF8}",
    "25006": "The server or the role only allows reading. Write to the primary, as its owner.",
    "42501": "Grant the role that privilege, or use the store's owner.",
    "53100": "Free disk space on the server, and run again.",
    "53300": "Close other sessions or raise the limit, and run again.",
    "55P03": "Another session holds a lock. Run again, or raise the role's lock_timeout.",
    "57014": "Run again, or raise the role's statement_timeout.",
    "28": "Check the user and the password in the URL.",
}
_COPY_ESCAPES = (
    *((b"\\", b"\\\\"), (b"\t", b"\\t"), (b"\n", b"\\n"), (b"\r", b"\\r")),
    *((b"\0", b"\t"), (b"\xff", b"\n")),
)
_ANY_RECORD = "SELECT 1 FROM records WHERE connector_instance_id = ? LIMIT 1"
_ROUTINES = (
    f"""CREATE FUNCTION keep_earlier_version() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {KEEP_EARLIER_VERSION}; RETURN NEW; END $$""",
    """CREATE TRIGGER keep_earlier_version BEFORE UPDATE OF version ON records
        FOR EACH ROW EXECUTE FUNCTION keep_earlier_version()""",
    # A function, so that the repair tool can take the same lock.
    """CREATE FUNCTION highwater_run_lock(connection text) RETURNS bigint LANGUAGE sql
        AS $$ SELECT hashtextextended(current_schema() || '/' || connection, 0) $$""",
)


class Postgres:
    def __init__(self, url: str, access: Access) -> None:
        self._url = url
        self._first_load: dict[str, bool] = {}
        self.name = "The Postgres store"
        self.dialect = {
            "name": "postgres",
            "json": "jsonb",
            "key": 'text COLLATE "C"',
            "serial": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            # OFFSET makes it look up each value. Without statistics, IN would read the whole table.
            "for_each": """json_array_elements_text(CAST(? AS json)) AS wanted (value),
                LATERAL (SELECT * FROM {table} AS {name} WHERE {condition} OFFSET 0) AS {name}""",
            "field": "record_json ->> CAST(? AS text)",
            "bytes": "convert_to(CAST({} AS text), 'UTF8')",
        }
        self._is_reusable = access == "read"
        self._db = (self._is_reusable and spare_session.take(url)) or self._connect(access)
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

    def tables(self) -> set[str]:
        sql = """
            SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND nspname = ANY (current_schemas(false))
        """
        return {name for (name,) in self.query(sql)}

    def lock_schema(self) -> None:
        self.query("SELECT pg_advisory_xact_lock(hashtextextended('highwater schema', 0))")

    def keep_copy(self) -> None:
        """That is for the server's own backups."""

    def drop_copy(self) -> None:
        pass

    def routines(self) -> Sequence[str]:
        return _ROUTINES

    def create_trigger(self, name: str, event: str, statement: str, table: str = "records") -> None:
        body = f"$$ BEGIN {statement}; RETURN NULL; END $$"
        self.query(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS {body}")
        self.query(
            f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW EXECUTE FUNCTION {name}()"
        )

    def drop_trigger(self, name: str) -> None:
        self.query(f"DROP FUNCTION IF EXISTS {name} CASCADE")

    def insert(
        self, table: str, columns: Sequence[str], first: str, rows: Sequence[Sequence[str | int]]
    ) -> None:
        line = first.replace("%", "%%") + "\0%s" * (len(columns) - 1)
        data = b"".join((line % tuple(row)).encode() + b"\xff" for row in rows)
        with self._errors():
            self._copy(f"{table} ({', '.join(columns)})", _escaped(data))

    def upsert(self, connector: str, connection: str, rows: Sequence[Row]) -> None:
        """A connection's first load goes straight into the table, in half the time."""
        if connection not in self._first_load:
            self._first_load[connection] = not self.query(_ANY_RECORD, [connection])
        with self._errors():
            if self._first_load[connection]:
                with suppress(UniqueViolation), self._db.transaction():
                    self._copy(f"records ({COLUMNS})", _copy_text(connector, connection, rows))
                    return
                self._first_load[connection] = False
        values = [
            (r.stream, r.key, r.emitted_at, r.resource, r.time, r.recency, msgspec.Raw(r.json))
            for r in rows
        ]
        self.query(_MERGE, [connector, connection, msgspec.json.encode(values).decode()])

    def refresh_statistics(self) -> None:
        """Without them the planner reads a new table wrongly until autovacuum comes by."""
        keys = "connector_instance_id, stream, record_key, resource, semantic_time, deleted"
        self.query(f"ANALYZE records ({keys})")

    def try_lock(self, connection: str) -> bool:
        """Held by the session that writes, so a run that has lost its lock cannot commit."""
        self._is_reusable = False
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
        is_idle = self._db.info.transaction_status == TransactionStatus.IDLE
        if self._is_reusable and is_idle:
            spare_session.keep(self._url, self._db)
        else:
            self._db.close()

    def _connect(self, access: Access) -> spare_session.Session:
        try:
            given = conninfo_to_dict(self._url)
        except (psycopg.Error, UnicodeError):
            form = "postgresql://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded"
            raise StoreError(f"The store's URL cannot be read. Write it as {form}.") from None
        options: Any = {"connect_timeout": 10, "keepalives_idle": 30, **given}
        with self._errors("Check the URL, and that the server is running.", StoreUnreachable):
            session = psycopg.connect(**options | {"client_encoding": "UTF8"}, autocommit=True)
            session.execute(_SETTINGS)
            if access != "write":
                session.execute(_READING)
            if access == "inspect":
                session.execute("SET default_transaction_read_only = on")
        return session

    def _copy(self, table: str, data: bytes) -> None:
        with self._db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(data)

    @contextmanager
    def _errors(
        self, remedy: str = "Check the server and run again.", usual: type[StoreError] = StoreError
    ) -> Iterator[None]:
        """Only the primary message is told: the detail and the context quote records."""
        try:
            yield
        except psycopg.Error as error:
            self._is_reusable = False
            cause = without_password(error.diag.message_primary or str(error), self._url)
            is_read_only = isinstance(error, InsufficientPrivilege | ReadOnlySqlTransaction)
            kind = StoreReadOnly if is_read_only else usual
            state = error.sqlstate or ""
            remedy = _REMEDIES.get(state) or _REMEDIES.get(state[:2], remedy)
            raise kind(f"{self.name} failed: {cause.rstrip('.')}. {remedy}") from None


def _copy_text(connector: str, connection: str, rows: Sequence[Row]) -> bytes:
    parts: list[bytes] = []
    for r in rows:
        head = f"{connector}\0{connection}\0{r.stream}\0{r.key}\0{r.emitted_at}\0"
        parts += f"{head}{r.resource}\0{r.time}\0{r.recency}\0".encode(), r.json, b"\xff"
    return _escaped(b"".join(parts))


def _escaped(data: bytes) -> bytes:
    """COPY's text format, in one go: no value holds NUL or 0xFF, so they end values and rows."""
    for special, escaped in _COPY_ESCAPES:
        data = data.replace(special, escaped)
    return data
