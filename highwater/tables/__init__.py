"""The typed tables, which are all that answers read. `rows.py` declares them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import TypeVar, get_origin

import msgspec
from msgspec.structs import astuple, fields

from highwater.gaps import Gap
from highwater.index.engines import engine_of
from highwater.index.reader import Index
from highwater.tables import schema
from highwater.tables.files import FileTable
from highwater.tables.messages import MessageTable
from highwater.tables.rows import TableRow
from protocol.batches import batches
from runner.store import Store
from slackmodel.spans import Span

R = TypeVar("R", bound=TableRow)
_OWN = "connector_instance_id"
_GAP = ("channel_id", "cause", "since", "until", "stream", "size", "detail")


class Tables:
    """One connection's rows."""

    def __init__(self, store: Store, connection: str) -> None:
        self.store, self.connection, self._db = store, connection, store.db
        self.messages, self.index = MessageTable(store.db, connection), Index(store.db, connection)
        self.files = FileTable(store.db, connection)

    def words_lost(self, channel: str, span: Span) -> list[int]:
        """The times of the messages of which the archive lacks words."""
        times = self._lacking_words.get(channel, [])
        return times[bisect_left(times, span.since) : bisect_left(times, span.until)]

    def all(self, kind: type[R], limit: int = 2**62) -> list[R]:
        return self._select(kind, f"ORDER BY {_key(kind)} LIMIT {limit:d}")

    def get(self, kind: type[R], ids: Iterable[str]) -> list[R]:
        parts = ((f"AND id IN ({','.join('?' * len(part))})", part) for part in batches(ids, 500))
        return [row for condition, part in parts for row in self._select(kind, condition, part)]

    def put(self, kind: type[R], rows: Iterable[R]) -> None:
        """In place of those with the same key."""
        names, values = kind.__struct_fields__, [(self.connection, *astuple(row)) for row in rows]
        for at in _json_columns(kind):
            values = [
                (*v[: at + 1], msgspec.json.encode(v[at + 1]).decode(), *v[at + 2 :])
                for v in values
            ]
        changes = ", ".join(f"{name} = excluded.{name}" for name in names)
        differs = self._db.dialect["is_not"].format(
            *(", ".join(f"{table}.{name}" for name in names) for table in (kind.table, "excluded"))
        )
        conflict = f"ON CONFLICT ({_key(kind)}) DO UPDATE SET {changes} WHERE {differs}"
        self._db.insert(kind.table, (_OWN, *names), values, conflict)

    def add(self, kind: type[R], rows: Iterable[R]) -> None:
        """Unless one has the same key. None of its fields may be a list."""
        values = list(dict.fromkeys((self.connection, *astuple(row)) for row in rows))
        self._db.insert(
            kind.table, (_OWN, *kind.__struct_fields__), values, "ON CONFLICT DO NOTHING"
        )

    def gaps(self) -> list[Gap]:
        sql = f"SELECT {', '.join(_GAP)} FROM gaps WHERE {_OWN} = ? ORDER BY position"
        rows = self._db.query(sql, [self.connection])
        return [Gap(channel, cause, Span(a, b), *rest) for channel, cause, a, b, *rest in rows]

    def replace_gaps(self, gaps: Iterable[Gap]) -> None:
        self.clear("gaps")
        rows = [
            (self.connection, g.channel_id, g.cause, *astuple(g.span), g.stream, g.size, g.detail)
            for g in gaps
        ]
        self._db.insert("gaps", (_OWN, *_GAP), rows)

    def clear(self, table: str) -> None:
        self._db.query(f"DELETE FROM {table} WHERE {_OWN} = ?", [self.connection])

    def clear_all(self) -> None:
        for table in reversed(schema.TABLES):
            self.clear(table)
        engine_of(self._db).wipe()

    @cached_property
    def _lacking_words(self) -> dict[str, list[int]]:
        return self.messages.lacking_words()

    def _select(self, kind: type[R], ending: str, values: Sequence[str] = ()) -> list[R]:
        sql = f"SELECT {', '.join(kind.__struct_fields__)} FROM {kind.table} WHERE {_OWN} = ?"
        rows = self._db.query(f"{sql} {ending}", [self.connection, *values])
        for at in _json_columns(kind):
            rows = [(*row[:at], msgspec.json.decode(row[at]), *row[at + 1 :]) for row in rows]
        return [kind(*row) for row in rows]


def _key(kind: type[TableRow]) -> str:
    return ", ".join([_OWN, *kind.key])


@cache
def _json_columns(kind: type[TableRow]) -> list[int]:
    return [n for n, field in enumerate(fields(kind)) if get_origin(field.type) in (list, dict)]
