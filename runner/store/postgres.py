"""The store in Postgres."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from protocol.redaction import without_password
from protocol.scope import Row
from runner.errors import StoreError
from runner.store.database import COLUMNS, ON_CONFLICT, Access
from runner.store.schema import KEEP_EARLIER_VERSION

# Keepalives make the server notice a vanished host, and so free its run lock.
_SETTINGS = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET jit = off
"""
_STAGING = """
    CREATE TEMPORARY TABLE IF NOT EXISTS staging (
        stream text, record_key text, record_json jsonb, emitted_at text, resource text, time text
    ) ON COMMIT DELETE ROWS
"""
_MERGE = f"""
    INSERT INTO records ({COLUMNS}) SELECT ?, ?, * FROM staging
    {ON_CONFLICT.format(differs="records.record_json <> excluded.record_json")}
"""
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
        self.name = "The Postgres store"
        self.dialect = {
            "json": "jsonb",
            "key": 'text COLLATE "C"',
            "serial": "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "field": "record_json ->> CAST(? AS text)",
        }
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            form = "postgresql://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded"
            raise StoreError(f"The store's URL cannot be read. Write it as {form}.") from None
        options: Any = {"connect_timeout": 10, "keepalives_idle": 30, **given}
        with self._errors("Check the URL, and that the server is running."):
            self._db = psycopg.connect(**options | {"client_encoding": "UTF8"}, autocommit=True)
            self._db.execute(_SETTINGS)
            if access == "inspect":
                self._db.execute("SET default_transaction_read_only = on")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._errors():
            cursor = self._db.execute(sql.replace("?", "%s"), parameters or None)
            return cursor.fetchall() if cursor.description else []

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

    def begin_setup(self) -> None:
        self.query("SELECT pg_advisory_xact_lock(hashtextextended('highwater schema', 0))")

    def routines(self) -> Sequence[str]:
        return _ROUTINES

    def upsert(self, connector: str, connection: str, rows: Sequence[Row]) -> None:
        self.query(_STAGING)
        with self._errors(), self._db.cursor().copy("COPY staging FROM STDIN") as copy:
            for row in rows:
                copy.write_row(
                    (row.stream, row.key, row.json, row.emitted_at, row.resource, row.time)
                )
        self.query(_MERGE, [connector, connection])

    def try_lock(self, connection: str) -> bool:
        """Held by the session that writes, so a run that has lost its lock cannot commit."""
        [(locked,)] = self.query("SELECT pg_try_advisory_lock(highwater_run_lock(?))", [connection])
        return bool(locked)

    def unlock(self, connection: str) -> None:
        with suppress(StoreError):  # a broken session has let go already
            self.query("SELECT pg_advisory_unlock(highwater_run_lock(?))", [connection])

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _errors(self, remedy: str = "Check the server and run again.") -> Iterator[None]:
        """Only the primary message is told: the detail and the context quote records."""
        try:
            yield
        except psycopg.Error as error:
            cause = without_password(error.diag.message_primary or str(error), self._url)
            raise StoreError(f"{self.name} failed: {cause.rstrip('.')}. {remedy}") from None
