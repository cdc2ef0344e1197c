"""What differs between the index in SQLite, on FTS5, and in Postgres, on tsvector and GIN."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from highwater.index.analyser import END_OF_TERMS
from highwater.index.conditions import Condition, Lookup, Sql
from runner.store.database import Database


class Engine(ABC):
    # The functions that find one text in another, and that join the texts of some rows.
    find: str
    join: str
    # True of the messages that a lookup finds only if they have its terms.
    _IS_INDEXED: str

    def __init__(self, db: Database) -> None:
        self.db = db

    @abstractmethod
    def create(self) -> None:
        """For a new table `messages`, in place of any index that is there."""

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Around the insertion of messages."""
        yield

    def finish(self, added: int) -> None:  # noqa: B027 - most engines need nothing
        """After a run or a build, which `added` that many messages."""

    def wipe(self) -> None:  # noqa: B027 - most engines need nothing
        """Leave no trace of the terms of deleted messages."""

    def matching(self, condition: Condition, connection: str) -> Sql:
        """What follows FROM, up to and including a condition."""
        source = (
            self._looked_up(condition.lookup) if condition.lookup else Sql("messages AS message")
        )
        test = f"{self._IS_INDEXED} OR " * condition.is_exact + condition.sql.text
        recent = "" if condition.last_id is None else f"AND id + 0 <= {condition.last_id:d}"
        return Sql(
            f"{source.text} WHERE connector_instance_id = ? {recent} AND ({test})",
            (*source.values, connection, *condition.sql.values),
        )

    def counting(self, condition: Condition) -> Sql | None:
        """A quicker count of all connections' matches of an exact condition, if there is one."""
        return None

    @abstractmethod
    def _looked_up(self, lookup: Lookup) -> Sql: ...


class Fts5(Engine):
    find, join, _IS_INDEXED = "instr", "group_concat", "TRUE"
    _TERMS = f"substr({{0}}.terms, 1, instr({{0}}.terms, '{END_OF_TERMS}'))"
    _ADD = "INSERT INTO search_terms (rowid, terms)"
    _REMOVE = f"""INSERT INTO search_terms (search_terms, rowid, terms)
        VALUES ('delete', OLD.id, {_TERMS.format("OLD")})"""

    def create(self) -> None:
        self.db.query("DROP TABLE IF EXISTS search_terms")
        self.db.query(
            """CREATE VIRTUAL TABLE search_terms USING fts5 (
                terms, content = '', detail = none, columnsize = 0,
                tokenize = "ascii tokenchars '='"
            )"""
        )
        # Each batch makes a segment. Merging sixteen at a time, and not four, rewrites less.
        for setting in (("hashsize", 8 << 20), ("automerge", 16), ("crisismerge", 64)):
            self.db.query("INSERT INTO search_terms (search_terms, rank) VALUES (?, ?)", setting)
        replace = f"{self._REMOVE}; {self._ADD} VALUES (NEW.id, {self._TERMS.format('NEW')})"
        self.db.create_trigger("replace_terms", "UPDATE", replace, "messages")
        self.db.create_trigger("remove_terms", "DELETE", self._REMOVE, "messages")

    @contextmanager
    def adding(self) -> Iterator[None]:
        """In one statement, because FTS5 writes a segment for each."""
        [(last,)] = self.db.query("SELECT coalesce(max(id), 0) FROM messages")
        yield
        added = f"SELECT id, {self._TERMS.format('messages')} FROM messages WHERE id > ?"
        self.db.query(f"{self._ADD} {added}", [last])

    def wipe(self) -> None:
        self.db.query("INSERT INTO search_terms (search_terms) VALUES ('optimize')")

    def counting(self, condition: Condition) -> Sql | None:
        sql = "SELECT count(*) FROM search_terms WHERE search_terms MATCH ? AND rowid <= ?"
        last_id = 2**62 if condition.last_id is None else condition.last_id
        return Sql(sql, (self._query(condition.lookup), last_id)) if condition.lookup else None

    def _looked_up(self, lookup: Lookup) -> Sql:
        sql = """(SELECT rowid AS found FROM search_terms WHERE search_terms MATCH ?)
            CROSS JOIN messages AS message ON id = found"""
        return Sql(sql, (self._query(lookup),))

    def _query(self, lookup: Lookup) -> str:
        """A term holds no punctuation but `=`, so quoting it is enough."""
        if not lookup.parts:
            return f'"{lookup.term}"{"*" * (lookup.operator == "prefix")}'
        return f"({f' {lookup.operator.upper()} '.join(map(self._query, lookup.parts))})"


class Gin(Engine):
    find, join = "strpos", "string_agg"
    # A tsvector holds 1 MB. A larger message is looked at in every search.
    _IS_INDEXED = "octet_length(terms) < 400000"
    _VECTOR = f"""CAST(CASE WHEN {_IS_INDEXED}
        THEN split_part(terms, '{END_OF_TERMS}', 1) ELSE '=huge' END AS tsvector)"""

    def create(self) -> None:
        """TRUNCATE fires no row's trigger, so after one the tables are built again."""
        self.db.query("DROP FUNCTION IF EXISTS forget_search_version CASCADE")
        self.db.query(
            """CREATE FUNCTION forget_search_version() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN DELETE FROM search_version; RETURN NULL; END $$"""
        )
        for table in ("records", "messages"):
            self.db.query(
                f"""CREATE TRIGGER forget_search_version AFTER TRUNCATE ON {table}
                EXECUTE FUNCTION forget_search_version()"""
            )

    def finish(self, added: int) -> None:
        """GIN is made after the first load, which is quicker. Until then a search scans."""
        has_work = "SELECT to_regclass('search_terms') IS NULL AND EXISTS (SELECT FROM messages)"
        if self.db.query(has_work)[0][0]:
            self.db.query("SET maintenance_work_mem = '256MB'")
            index = f"search_terms ON messages USING gin (({self._VECTOR}))"
            self.db.query(f"CREATE INDEX IF NOT EXISTS {index}")
        if added >= 1_000:
            self.db.query("ANALYZE messages (connector_instance_id, channel_id, sent, parent)")
            self.db.query("ANALYZE records (connector_instance_id, stream, record_key, deleted)")

    def _looked_up(self, lookup: Lookup) -> Sql:
        # OFFSET keeps the planner from choosing another index for the other conditions.
        sql = f"""(
            SELECT * FROM messages WHERE {self._VECTOR} @@ CAST(? AS tsquery) OFFSET 0
        ) AS message"""
        return Sql(sql, (f"{self._query(lookup)} | '=huge'",))

    def _query(self, lookup: Lookup) -> str:
        if not lookup.parts:
            return f"'{lookup.term}'{':*' * (lookup.operator == 'prefix')}"
        operator = " & " if lookup.operator == "and" else " | "
        return f"({operator.join(map(self._query, lookup.parts))})"


def engine_of(db: Database) -> Engine:
    return Gin(db) if db.dialect["name"] == "postgres" else Fts5(db)
