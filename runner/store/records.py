"""Writing and reading records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, pairwise, repeat
from typing import Any

from msgspec import Struct

from protocol.scope import Row
from runner.store.database import Database, for_each

# Entered inside the transaction that writes some rows, to keep other tables equal to them.
Around = Callable[[Sequence[Row]], AbstractContextManager[object]]

_OF_STREAM = "connector_instance_id = ? AND stream = ?"
_LIVE = f"{_OF_STREAM} AND NOT deleted"
# Repeats the condition of the partial index, which neither planner would infer.
_OF_RESOURCE = f"{_LIVE} AND resource > '' AND resource = ?"
_IN_WINDOW = f"{_OF_RESOURCE} AND semantic_time >= ? AND semantic_time < ?"
_DELETE = f"""
    UPDATE records SET deleted = TRUE, deleted_at = ?, version = version + 1
    WHERE {_LIVE} AND record_key = ?
"""
_STORED = "record_key, CAST(record_json AS TEXT), emitted_at"
_PAGE_SIZES = (32, 256, 2_048)


class Window(Struct, frozen=True):
    """ISO times, compared as text: `since` is inclusive and `until` exclusive."""

    since: str = ""
    until: str = "~"


class Stored(Struct, gc=False):
    key: str
    json: str
    emitted_at: str


class Extent(Struct):
    count: int
    first_key: str | None
    last_key: str | None


class Records:
    def __init__(self, db: Database, *, has_recency: bool = True) -> None:
        self._db, self._has_recency = db, has_recency

    def write(
        self, connector: str, connection: str, rows: Sequence[Row], around: Around = nullcontext
    ) -> None:
        """A record that is already there changes nothing; a replaced one keeps its old version."""
        for part in _distinct_runs(rows):
            with self._db.transaction(durable=False), around(part):
                self._db.upsert(connector, connection, [row for row in part if not row.deleted])
                for row in part:
                    if row.deleted:
                        self._db.query(_DELETE, [row.emitted_at, connection, row.stream, row.key])

    def page(
        self,
        connection: str,
        stream: str,
        limit: int,
        after: str = "",
        prefix: str = "",
        equal: Mapping[str, str] | None = None,
    ) -> list[Stored]:
        """Records in key order, whose keys have a prefix and whose text fields have some values."""
        conditions, values = [_LIVE, "record_key > ?"], [connection, stream, max(after, prefix)]
        if prefix:
            conditions.append("record_key < ?")
            values.append(prefix[:-1] + chr(ord(prefix[-1]) + 1))
        for name, value in (equal or {}).items():
            conditions.append(f"{self._db.dialect['field']} = ?")
            values += name, value
        return self._select(
            f"{' AND '.join(conditions)} ORDER BY record_key LIMIT ?", [*values, limit]
        )

    def all(self, connection: str, stream: str, prefix: str = "") -> Iterator[Stored]:
        after = ""
        while page := self.page(connection, stream, _PAGE_SIZES[-1], after, prefix):
            yield from page
            if len(page) < _PAGE_SIZES[-1]:
                return
            after = page[-1].key

    def get(self, connection: str, stream: str, keys: Sequence[str]) -> list[Stored]:
        rows = self._for_each(keys, _STORED, f"{_LIVE} AND record_key = value", connection, stream)
        return [Stored(*row) for row in rows]

    def below(self, connection: str, stream: str, keys: Sequence[str]) -> list[Stored]:
        """The records whose keys are one of these, a colon and more."""
        condition = f"{_LIVE} AND record_key > value || ':' AND record_key < value || ';'"
        rows = self._for_each(keys, _STORED, condition, connection, stream)
        return [Stored(*row) for row in sorted(rows)]

    def is_empty(self, connection: str) -> bool:
        sql = "SELECT 1 FROM records WHERE connector_instance_id = ? LIMIT 1"
        return not self._db.query(sql, [connection])

    def recencies(
        self, connection: str, stream: str, keys: Sequence[str]
    ) -> list[tuple[str, str, str]]:
        """Each key and its recency, of deleted records too. The JSON comes only if it has none."""
        recency = "recency" if self._has_recency else "''"
        columns = f"{recency}, CASE WHEN {recency} = '' THEN CAST(record_json AS TEXT) ELSE '' END"
        condition = f"{_OF_STREAM} AND record_key = value"
        return self._for_each(keys, f"record_key, {columns}", condition, connection, stream)

    def set_recency(self, connection: str, stream: str, keys: Sequence[str], recency: str) -> None:
        with self._db.transaction(durable=False):
            for is_one_of, part in _in_parts(keys):
                sql = f"UPDATE records SET recency = ? WHERE {_OF_STREAM} AND {is_one_of}"
                self._db.query(sql, [recency, connection, stream, *part])

    def without_recency(self, connection: str, stream: str, resource: str) -> list[Stored]:
        """The records that no run has sent since the store began to keep it."""
        return self._select(f"{_OF_RESOURCE} AND recency = ''", [connection, stream, resource])

    def removed(self, connection: str) -> list[tuple[str, str]]:
        """The stream and key of each row that something else removed, and that is not back."""
        sql = """
            SELECT stream, record_key FROM removed_records AS gone
            WHERE connector_instance_id = ? AND NOT EXISTS (
                SELECT 1 FROM records WHERE connector_instance_id = gone.connector_instance_id
                AND stream = gone.stream AND record_key = gone.record_key
            )
        """
        return self._db.query(sql, [connection])

    def unchecked(self, connection: str) -> Iterator[tuple[str, str, bytes]]:
        """Each row's stream, key and JSON, whatever state that is in."""
        json = self._db.dialect["bytes"].format("record_json")
        sql = f"""
            SELECT stream, record_key, {json} FROM records
            WHERE connector_instance_id = ? AND (stream, record_key) > (?, ?)
            ORDER BY stream, record_key LIMIT {_PAGE_SIZES[-1]}
        """
        after = ("", "")
        while page := self._db.query(sql, [connection, *after]):
            yield from page
            after = page[-1][:2]

    def set_aside(self, connection: str, stream: str, key: str) -> None:
        """It is kept among the earlier versions, and counts as removed until it is back."""
        with self._db.transaction():
            for change in ("UPDATE records SET version = version + 1", "DELETE FROM records"):
                self._db.query(
                    f"{change} WHERE {_OF_STREAM} AND record_key = ?", [connection, stream, key]
                )

    def forget_removed(self, connection: str, but: Iterable[tuple[str, str]] = ()) -> None:
        """`but` holds the streams and keys of those that are to stay noted."""
        with self._db.transaction():
            self._db.query(
                "DELETE FROM removed_records WHERE connector_instance_id = ?", [connection]
            )
            for row in but:
                self._db.query("INSERT INTO removed_records VALUES (?, ?, ?)", [connection, *row])

    def newest_first(
        self, connection: str, stream: str, resource: str, window: Window, field: str
    ) -> Iterator[tuple[str, str, str | None]]:
        """Each record's time, its key and one text field of it."""
        sql = f"""
            SELECT semantic_time, record_key, {self._db.dialect["field"]} FROM records
            WHERE {_IN_WINDOW} AND (semantic_time < ? OR record_key < ?)
            ORDER BY semantic_time DESC, record_key DESC LIMIT
        """
        until, time, key = window.until, window.until, ""
        for size in chain(_PAGE_SIZES, repeat(_PAGE_SIZES[-1])):
            values = [field, connection, stream, resource, window.since, until, time, key]
            page = self._db.query(f"{sql} {size}", values)
            yield from page
            if len(page) < size:
                return
            time, key, _ = page[-1]
            until = f"{time}~"

    def resources(self, connection: str, stream: str) -> list[str]:
        """Hops from one to the next in the index, where DISTINCT would read all of it."""
        sql = f"""
            WITH RECURSIVE hop(name) AS (
                SELECT min(resource) FROM records WHERE {_LIVE} AND resource > ''
                UNION ALL
                SELECT (
                    SELECT min(resource) FROM records
                    WHERE {_LIVE} AND resource > hop.name AND resource > ''
                ) FROM hop WHERE name IS NOT NULL
            )
            SELECT name FROM hop WHERE name IS NOT NULL
        """
        return [name for (name,) in self._db.query(sql, [connection, stream] * 2)]

    def extent(self, connection: str, stream: str, resource: str, window: Window) -> Extent:
        edge = f"SELECT record_key FROM records WHERE {_IN_WINDOW} ORDER BY"
        sql = f"""
            SELECT (SELECT count(*) FROM records WHERE {_IN_WINDOW}),
                   ({edge} semantic_time, record_key LIMIT 1),
                   ({edge} semantic_time DESC, record_key DESC LIMIT 1)
        """
        [row] = self._db.query(sql, [connection, stream, resource, window.since, window.until] * 3)
        return Extent(*row)

    def counts(
        self, connection: str, stream: str, resource: str, edges: Sequence[str]
    ) -> list[int]:
        """How many records lie between each time and the next."""
        spans = list(pairwise(edges))
        sql = ", ".join([f"(SELECT count(*) FROM records WHERE {_IN_WINDOW})"] * len(spans))
        values = [value for span in spans for value in (connection, stream, resource, *span)]
        return list(self._db.query(f"SELECT {sql}", values)[0])

    def monthly_counts(self, connection: str, stream: str, resource: str) -> dict[str, int]:
        """By months like `2024-03`. Hopping from one to the next is quicker than grouping."""
        first = f"SELECT min(semantic_time) FROM records WHERE {_OF_RESOURCE} AND semantic_time >"
        sql = f"""
            WITH RECURSIVE hop(month) AS (
                SELECT substr(({first} ''), 1, 7)
                UNION ALL
                SELECT substr(({first} hop.month || '~'), 1, 7) FROM hop WHERE month IS NOT NULL
            )
            SELECT month, (
                SELECT count(*) FROM records WHERE {_OF_RESOURCE}
                AND semantic_time >= month AND semantic_time < month || '~'
            ) FROM hop WHERE month IS NOT NULL
        """
        return dict(self._db.query(sql, [connection, stream, resource] * 3))

    def count_by(self, connection: str, stream: str, field: str) -> dict[str | None, int]:
        """Reads the payloads and no index of ours, so it works on a reference database too."""
        sql = f"SELECT {self._db.dialect['field']}, count(*) FROM records WHERE {_LIVE} GROUP BY 1"
        return dict(self._db.query(sql, [field, connection, stream]))

    def _for_each(self, keys: Sequence[str], columns: str, where: str, *values: str) -> list[Any]:
        return for_each(self._db, keys, columns, "records", where, values)

    def _select(self, condition: str, values: Sequence[object]) -> list[Stored]:
        rows = self._db.query(f"SELECT {_STORED} FROM records WHERE {condition}", values)
        return [Stored(*row) for row in rows]


def _in_parts(keys: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """The keys in parts that fit a statement, each with its condition."""
    for start in range(0, len(keys), 500):
        part = keys[start : start + 500]
        yield f"record_key IN ({','.join('?' * len(part))})", part


def _distinct_runs(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Cut wherever a key repeats, so that each of its versions is written in turn."""
    seen: set[tuple[str, str]] = set()
    start = 0
    for index, row in enumerate(rows):
        if (row.stream, row.key) in seen:
            yield rows[start:index]
            seen, start = set(), index
        seen.add((row.stream, row.key))
    if rows:
        yield rows[start:]
