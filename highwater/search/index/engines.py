"""What differs between the index in SQLite, on FTS5, and in Postgres, on tsvector and GIN."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from highwater.search.analyser import END_OF_TERMS
from highwater.search.index.conditions import Condition, Lookup, Sql
from runner.errors import StoreError
from runner.store.database import Database

TABLES = ("search_documents", "search_channels", "search_version")
_SCHEMA = (
    """CREATE TABLE search_documents (
        id {serial}, connector_instance_id {key} NOT NULL, record_key {key} NOT NULL,
        channel_id {key} NOT NULL, sent BIGINT NOT NULL, parent BIGINT NOT NULL,
        word_count INTEGER NOT NULL, terms {key} NOT NULL
    )""",
    "CREATE UNIQUE INDEX search_by_key ON search_documents (connector_instance_id, record_key)",
    """CREATE INDEX search_replies
        ON search_documents (connector_instance_id, channel_id, parent, sent) WHERE parent > 0""",
    # So that an answer's coverage need not count them.
    """CREATE TABLE search_channels (
        connector_instance_id {key} NOT NULL, channel_id {key} NOT NULL,
        documents BIGINT NOT NULL, first_sent BIGINT NOT NULL,
        PRIMARY KEY (connector_instance_id, channel_id)
    )""",
    "CREATE TABLE search_version (version TEXT NOT NULL, built_at TEXT NOT NULL)",
)
# Highwater removes no message. When something else does, its words go too, and the count shows it.
_REMOVE_DOCUMENT = """
    DELETE FROM search_documents WHERE OLD.stream = 'messages'
    AND connector_instance_id = OLD.connector_instance_id AND record_key = OLD.record_key
"""
_COUNT_REMOVED = """
    UPDATE search_channels SET documents = documents - 1
    WHERE connector_instance_id = OLD.connector_instance_id AND channel_id = OLD.channel_id
"""


class Engine(ABC):
    # The functions that find one text in another, and that join the texts of some rows.
    find: str
    join: str
    # True of the documents that a lookup finds only if they have its terms.
    _IS_INDEXED: str

    def __init__(self, db: Database) -> None:
        self.db = db

    def create(self) -> None:
        """In place of any index that is there."""
        self.db.drop_trigger("remove_document")
        for table in TABLES:
            self.db.query(f"DROP TABLE IF EXISTS {table}")
        self.db.drop_trigger("count_removed_document")
        for statement in _SCHEMA:
            self.db.query(statement.format(**self.db.dialect))
        self.db.create_trigger("remove_document", "DELETE", _REMOVE_DOCUMENT)
        self.db.create_trigger("count_removed_document", "DELETE", _COUNT_REMOVED, TABLES[0])

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Around the insertion of documents."""
        yield

    def finish(self, added: int) -> None:  # noqa: B027 - most engines need nothing
        """After a run or a build, which `added` that many documents."""

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Around statements that have a lookup."""
        yield

    def wipe(self) -> None:  # noqa: B027 - most engines need nothing
        """Leave no trace of the terms of deleted documents."""

    def matching(self, condition: Condition, connection: str) -> Sql:
        """What follows FROM, up to and including a condition."""
        source = Sql("search_documents AS document")
        if condition.lookup:
            source = self._looked_up(condition.lookup)
        test = condition.sql
        if condition.is_exact:
            test = Sql(f"{self._IS_INDEXED} OR {test.text}", test.values)
        recent = "" if condition.last_id is None else f"AND id + 0 <= {condition.last_id:d}"
        return Sql(
            f"{source.text} WHERE connector_instance_id = ? {recent} AND ({test.text})",
            (*source.values, connection, *test.values),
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
        super().create()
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
        self.db.create_trigger("replace_terms", "UPDATE", replace, TABLES[0])
        self.db.create_trigger("remove_terms", "DELETE", self._REMOVE, TABLES[0])

    @contextmanager
    def adding(self) -> Iterator[None]:
        """In one statement, because FTS5 writes a segment for each."""
        [(last,)] = self.db.query("SELECT coalesce(max(id), 0) FROM search_documents")
        yield
        added = f"SELECT id, {self._TERMS.format('added')} FROM search_documents AS added"
        self.db.query(f"{self._ADD} {added} WHERE id > ?", [last])

    def wipe(self) -> None:
        self.db.query("INSERT INTO search_terms (search_terms) VALUES ('optimize')")

    def counting(self, condition: Condition) -> Sql | None:
        sql = "SELECT count(*) FROM search_terms WHERE search_terms MATCH ? AND rowid <= ?"
        last_id = 2**62 if condition.last_id is None else condition.last_id
        return Sql(sql, (self._query(condition.lookup), last_id)) if condition.lookup else None

    def _looked_up(self, lookup: Lookup) -> Sql:
        sql = """(SELECT rowid AS found FROM search_terms WHERE search_terms MATCH ?)
            CROSS JOIN search_documents AS document ON id = found"""
        return Sql(sql, (self._query(lookup),))

    def _query(self, lookup: Lookup) -> str:
        """A term holds no punctuation but `=`, so quoting it is enough."""
        if not lookup.parts:
            return f'"{lookup.term}"{"*" * (lookup.operator == "prefix")}'
        return f"({f' {lookup.operator.upper()} '.join(map(self._query, lookup.parts))})"


class Gin(Engine):
    find, join = "strpos", "string_agg"
    # A tsvector holds 1 MB. A larger document is looked at in every search.
    _IS_INDEXED = "octet_length(terms) < 400000"
    _VECTOR = f"""CAST(CASE WHEN {_IS_INDEXED}
        THEN split_part(terms, '{END_OF_TERMS}', 1) ELSE '=huge' END AS tsvector)"""

    def create(self) -> None:
        super().create()
        self.db.query(
            """CREATE OR REPLACE FUNCTION forget_search_version() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN DELETE FROM search_version; RETURN NULL; END $$"""
        )
        for table in ("records", "search_documents"):
            self.db.query(f"DROP TRIGGER IF EXISTS forget_search_version ON {table}")
            self.db.query(
                f"""CREATE TRIGGER forget_search_version AFTER TRUNCATE ON {table}
                EXECUTE FUNCTION forget_search_version()"""
            )

    def finish(self, added: int) -> None:
        """GIN is made after the first load, which is quicker. Until then a search scans."""
        has_work = """
            SELECT to_regclass('search_terms') IS NULL AND EXISTS (SELECT FROM search_documents)
        """
        if self.db.query(has_work)[0][0]:
            self.db.query("SET maintenance_work_mem = '256MB'")
            self.db.query(
                f"""CREATE INDEX IF NOT EXISTS search_terms
                ON search_documents USING gin (({self._VECTOR}))"""
            )
        if added >= 1_000:
            self.db.query("ANALYZE search_documents (connector_instance_id, record_key, parent)")

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Only a bitmap scan can read GIN, and any other scan would make every tsvector anew."""
        self.db.query(
            """SET enable_bitmapscan = on; SET enable_sort = on;
            SET enable_seqscan = off; SET work_mem = '32MB'"""
        )
        try:
            yield
        finally:
            # If the search failed, its own error is the one to tell.
            with suppress(StoreError):
                self.db.query(
                    """SET enable_bitmapscan = off; SET enable_sort = off;
                    RESET enable_seqscan; RESET work_mem"""
                )

    def _looked_up(self, lookup: Lookup) -> Sql:
        # OFFSET keeps the planner from choosing another index for the other conditions.
        sql = f"""(
            SELECT * FROM search_documents WHERE {self._VECTOR} @@ CAST(? AS tsquery) OFFSET 0
        ) AS document"""
        return Sql(sql, (f"{self._query(lookup)} | '=huge'",))

    def _query(self, lookup: Lookup) -> str:
        if not lookup.parts:
            return f"'{lookup.term}'{':*' * (lookup.operator == 'prefix')}"
        operator = " & " if lookup.operator == "and" else " | "
        return f"({operator.join(map(self._query, lookup.parts))})"


def engine_of(db: Database) -> Engine:
    return Gin(db) if db.dialect["name"] == "postgres" else Fts5(db)
