"""Reading one connection's documents."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

from msgspec.structs import astuple, replace

from highwater.dates import Period
from highwater.search.analyser import END_OF_TERMS
from highwater.search.index import conditions, tags
from highwater.search.index.conditions import Condition, Sql
from highwater.search.index.documents import Document
from highwater.search.index.engines import engine_of
from highwater.search.query import Phrase
from runner.store import Store
from runner.store.database import for_each
from slackmodel import timestamps

# How many messages on each side of one are its neighbours.
NEIGHBOURS = 3
_PAGE = 1_000
_ENOUGH_IN_SAMPLE = 36
_TEN_DIGITS = 10**9 * timestamps.SECOND
# A channel's timeline also has the replies that were sent to the channel too.
# `readable` adds the replies whose parent is missing, to which nothing else would lead.
Which = Literal["all", "top_level", "timeline", "readable"]
_IN_TIMELINE = f"parent = 0 OR {{find}}(terms, ' {tags.BROADCAST} ') > 0"
# The parent's key is made of its seconds, and of its microseconds with their leading zeros.
_HAS_NO_PARENT = """(
    SELECT 1 FROM search_documents AS other
    WHERE other.connector_instance_id = document.connector_instance_id
    AND other.record_key = document.channel_id || ':' || CAST(document.parent / 1000000 AS TEXT)
        || '.' || substr(CAST(document.parent AS TEXT), length(CAST(document.parent AS TEXT)) - 5)
) IS NULL"""
_WHICH = {
    "all": "TRUE",
    "top_level": "parent = 0",
    "timeline": f"({_IN_TIMELINE})",
    "readable": f"({_IN_TIMELINE} OR {_HAS_NO_PARENT})",
}
_NOTHING = Sql("")
_IN_CHANNEL = (
    """parent = 0 AND record_key < document.record_key AND record_key > document.channel_id || ':'
    ORDER BY record_key DESC""",
    """parent = 0 AND record_key > document.record_key AND record_key < document.channel_id || ';'
    ORDER BY record_key""",
)
_SAME_THREAD = """channel_id = document.channel_id AND parent > 0
    AND parent = CASE WHEN document.parent > 0 THEN document.parent ELSE document.sent END"""
_IN_THREAD = (
    f"{_SAME_THREAD} AND sent < document.sent ORDER BY sent DESC",
    f"{_SAME_THREAD} AND sent > document.sent ORDER BY sent",
)
_COLUMNS = ", ".join(Document._fields)


class Tally(NamedTuple):
    documents: int
    first_sent: int


class Entry(NamedTuple):
    # Zero unless it is a reply.
    parent: int
    sent: int
    key: str


class Place(NamedTuple):
    """Where a match comes in an order. The greatest comes first."""

    score: int
    sent: int
    id: int


class Index:
    def __init__(self, store: Store, connection: str) -> None:
        self._db, self._connection = store.db, connection
        self._engine, self._is_searching = engine_of(store.db), False
        # By id, terms that count in place of a document's own. They must be among those.
        self.masked: dict[int, str] = {}

    def tallies(self) -> dict[str, Tally]:
        """By channel."""
        sql = """
            SELECT channel_id, documents, first_sent FROM search_channels
            WHERE connector_instance_id = ? AND documents > 0
        """
        return {row[0]: Tally(*row[1:]) for row in self._db.query(sql, [self._connection])}

    def state(self) -> tuple[str, int]:
        """When it was built, and its highest id. Ids only rise until it is built again."""
        sql = "SELECT built_at, (SELECT coalesce(max(id), 0) FROM search_documents)"
        [(built_at, last)] = self._db.query(f"{sql} FROM search_version")
        return built_at, last

    # By condition

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Several searches in a row are a little quicker inside it."""
        was_searching, self._is_searching = self._is_searching, True
        try:
            with nullcontext() if was_searching else self._engine.searching():
                yield
        finally:
            self._is_searching = was_searching

    def count(self, condition: Condition) -> int:
        return self._counts([condition])[0]

    def rough_counts(self, each: Sequence[Condition]) -> list[int]:
        """Within about a sixth. Those of rare words are exact."""
        sample = conditions.term(tags.SAMPLE)
        sampled = self._counts([conditions.all_of([sample, condition]) for condition in each])
        rare = [c for c, count in zip(each, sampled, strict=True) if count < _ENOUGH_IN_SAMPLE]
        exact = iter(self._counts(rare))
        return [n * tags.ONE_IN if n >= _ENOUGH_IN_SAMPLE else next(exact) for n in sampled]

    def exists(self, condition: Condition) -> bool:
        return bool(self._select(Sql("1"), condition, Sql("LIMIT 1")))

    def keys(self, condition: Condition) -> list[str]:
        return [key for (key,) in self._select(Sql("record_key"), condition)]

    def spans(self, condition: Condition) -> list[tuple[str, int, int]]:
        """Each channel with a match, and the times of its first and its last."""
        return self._select(Sql("channel_id, min(sent), max(sent)"), condition, Sql("GROUP BY 1"))

    def completions(self, phrase: Phrase) -> tuple[str, ...]:
        """The spellings that begin with its last word, in the documents that have the others."""
        leading, last = Phrase(phrase.words[:-1]), Phrase(phrase.words[-1:], is_prefix=True)
        source = self._source(conditions.all_of(list(map(conditions.phrase, (leading, last)))))
        sql = f"""
            WITH RECURSIVE tails (tail) AS (
                SELECT substr(terms, {{find}}(terms, ?) + 1) || ' ' FROM {source.text}
                UNION ALL
                SELECT substr(tail, {{find}}(tail, ?) + 1) FROM tails WHERE {{find}}(tail, ?) > 0
            )
            SELECT DISTINCT substr(tail, 1, {{find}}(tail, ' ') - 1) FROM tails
        """
        prefix = conditions.needle(last)
        with self.searching():
            rows = self._query(sql, [prefix, *source.values, prefix, prefix])
        return tuple(sorted({word.removesuffix(END_OF_TERMS) for (word,) in rows}))

    def best(
        self, condition: Condition, score: Sql, limit: int, below: Place | None
    ) -> list[tuple[Place, str]]:
        """The matches with the greatest places, and their keys."""
        if below:
            after = Sql(f"({score.text}, sent, id) < (?, ?, ?)", (*score.values, *below))
            condition = replace(
                condition,
                sql=conditions.joined_sql(" AND ", [condition.sql, after]),
                is_exact=False,
            )
        columns = Sql(f"{score.text}, sent, id, record_key", score.values)
        order = Sql("ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT ?", (limit,))
        return [(Place(*row[:3]), row[3]) for row in self._select(columns, condition, order)]

    def matching(self, condition: Condition, ids: Sequence[int]) -> set[int]:
        """Those of the ids that match."""
        return {number for (number,) in self._by_id("id", ids, condition.sql)}

    # By key and by conversation

    def documents(self, keys: Iterable[str]) -> dict[int, Document]:
        """By id."""
        where, table = "connector_instance_id = ? AND record_key = value", "search_documents"
        rows = for_each(self._db, keys, f"id, {_COLUMNS}", table, where, [self._connection])
        found = {row[0]: Document(*row[1:]) for row in rows}
        return found | {n: found[n]._replace(terms=t) for n, t in self.masked.items() if n in found}

    def conversations(self, ids: Sequence[int], last_id: int) -> list[list[str]]:
        """Each one's key and those of its neighbours.

        A thread's parent has two such lists: one in its channel, and one in its thread.
        """
        top_level, in_thread = Sql("parent = 0"), conditions.term(tags.THREAD).sql
        found = []
        for kind, sides in ((top_level, _IN_CHANNEL), (in_thread, _IN_THREAD)):
            before, after = (
                f"""(SELECT {self._engine.join}(record_key, ' ') FROM (
                    SELECT record_key FROM search_documents AS near
                    WHERE connector_instance_id = document.connector_instance_id
                    AND id + 0 <= {last_id:d} AND {side} LIMIT {NEIGHBOURS}
                ) AS side)"""
                for side in sides
            )
            rows = self._by_id(f"{before}, record_key, {after}", ids, kind)
            found += [" ".join(filter(None, row)).split() for row in rows]
        return found

    def in_channel(
        self, channel: str, period: Period, which: Which = "all", *, newest_first: bool = False
    ) -> Iterator[Entry]:
        """In the order of their keys, which is that of their times from 2001 on."""
        first, last = f"{channel}:", f"{channel};"
        if period.since > _TEN_DIGITS:
            first = f"{channel}:{timestamps.text(period.since - 1)}"
        if period.since > _TEN_DIGITS or (newest_first and period.until > _TEN_DIGITS):
            last = f"{channel}:{timestamps.text(period.until)}"
        where = f"""record_key > ? AND record_key < ? AND sent >= ? AND sent < ?
            AND {_WHICH[which]} ORDER BY record_key {"DESC" if newest_first else ""}"""
        for size in chain([32], repeat(_PAGE)):
            page = self._entries(f"{where} LIMIT {size}", [first, last, *astuple(period)])
            yield from page
            if len(page) < size:
                return
            first, last = (first, page[-1].key) if newest_first else (page[-1].key, last)

    def replies(self, channel: str, period: Period, parent: int | None = None) -> Iterator[Entry]:
        """Of one thread or of all, thread by thread."""
        first, last = (1, timestamps.END) if parent is None else (parent, parent)
        where = f"""channel_id = ? AND parent > 0 AND (parent, sent) > (?, ?) AND parent <= ?
            AND sent >= ? AND sent < ? ORDER BY parent, sent LIMIT {_PAGE}"""
        after = first, 0
        while True:
            yield from (page := self._entries(where, [channel, *after, last, *astuple(period)]))
            if len(page) < _PAGE:
                return
            after = page[-1].parent, page[-1].sent

    def reply_counts(self, channel: str, period: Period) -> dict[int, int]:
        """By parent, for the threads that begin in a period."""
        sql = """SELECT parent, count(*) FROM search_documents WHERE connector_instance_id = ?
            AND channel_id = ? AND parent > 0 AND parent >= ? AND parent < ? GROUP BY parent"""
        return dict(self._query(sql, [self._connection, channel, *astuple(period)]))

    def _entries(self, where: str, values: Sequence[object]) -> list[Entry]:
        sql = f"""SELECT parent, sent, record_key FROM search_documents AS document
            WHERE connector_instance_id = ? AND {where}"""
        return [Entry(*row) for row in self._query(sql, [self._connection, *values])]

    @cached_property
    def _is_alone(self) -> bool:
        """Whether no other connection has documents."""
        sql = "SELECT 1 FROM search_channels WHERE connector_instance_id <> ? LIMIT 1"
        return not self._db.query(sql, [self._connection])

    def _by_id(self, columns: str, ids: Sequence[int], test: Sql) -> list[Any]:
        where = f"id = CAST(value AS BIGINT) AND ({test.text})"
        source = self._db.dialect["for_each"].format(
            table="search_documents", name="document", condition=where
        )
        return self._query(f"SELECT {columns} FROM {source}", [json.dumps(ids), *test.values])

    def _counts(self, each: Sequence[Condition]) -> list[int]:
        counts = conditions.joined_sql(", ", list(map(self._counting, each)))
        with self.searching() if any(c.lookup for c in each) else nullcontext():
            return list(self._query(f"SELECT {counts.text}", counts.values)[0]) if each else []

    def _counting(self, condition: Condition) -> Sql:
        quick = self._engine.counting(condition) if condition.is_exact and not self.masked else None
        if quick and self._is_alone:
            return quick
        source = self._source(condition)
        return Sql(f"SELECT count(*) FROM {source.text}", source.values)

    def _select(self, columns: Sql, condition: Condition, ending: Sql = _NOTHING) -> list[Any]:
        source = self._source(condition)
        sql = f"SELECT {columns.text} FROM {source.text} {ending.text}"
        values = [*columns.values, *source.values, *ending.values]
        with self.searching() if condition.lookup else nullcontext():
            return self._query(sql, values)

    def _source(self, condition: Condition) -> Sql:
        condition = replace(condition, is_exact=False) if self.masked else condition
        return self._engine.matching(condition, self._connection)

    def _query(self, sql: str, values: Sequence[object]) -> list[Any]:
        terms = "terms"
        if self.masked:
            rows = ", ".join(f"({number:d}, CAST(? AS TEXT))" for number in self.masked)
            sql = f"WITH masked (number, shown) AS (VALUES {rows}) {sql}"
            terms = "coalesce((SELECT shown FROM masked WHERE number = document.id), terms)"
        sql = sql.format(find=self._engine.find, terms=terms)
        return self._db.query(sql, [*self.masked.values(), *values])
