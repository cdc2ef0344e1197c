"""Storing each distinct copy once, however many exports repeat it.

A stored copy has the time of the export that first had it, and `COPY.SEEN` that of the newest one.
A run looks only at new rows, so a copy is stored again if repeating it may change which copy wins:
when a value changes and later changes back, or when other archives may have a copy in between.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.json import encode
from xxhash import xxh3_64_intdigest

from connector.archive.files.tokens import RepeatedTokens
from connector.archive.packing import packer
from protocol.batches import inserts
from protocol.redaction import without_url_tokens

# A table's columns after CHUNK_ID. The first is the key, and the last is the copy's JSON.
Row = tuple[Any, ...]


class CopyTable(Struct, eq=False):
    """Each equals only itself, because `MESSAGES` and `EARLIER` have the same fields."""

    name: str
    chunk_type: int
    key: str = "ID"


MESSAGES, FILES, USERS = CopyTable("MESSAGE", 0), CopyTable("FILE", 2), CopyTable("S_USER", 3)
CHANNELS, WORKSPACES = CopyTable("CHANNEL", 4), CopyTable("WORKSPACE", 6, "TEAM_ID")
# Its rows are given as a channel and the JSON of its whole member list.
MEMBERS = CopyTable("CHANNEL_USER", 7, "CHANNEL_ID")
# What an edit log shows of a message's past. Such a row does not count as a copy of the message.
EARLIER = CopyTable("MESSAGE", 0)
_TABLES = {table.name: table for table in (FILES, USERS, CHANNELS, WORKSPACES, MEMBERS)}

_KNOWN = "SELECT KEY, HASH FROM COPY WHERE OWNER = ? AND KEY IN (SELECT value FROM json_each(?))"
_ADD_MEMBERS = (
    "INSERT INTO CHANNEL_USER SELECT DISTINCT ?, ?, value FROM json_each(CAST(? AS TEXT))"
)
_MOVE_COPY = "ON CONFLICT (OWNER, KEY, HASH) DO UPDATE SET CHUNK_ID = excluded.CHUNK_ID"
_MARK_SEEN = """
    UPDATE COPY SET SEEN = max(SEEN, ?)
    WHERE (OWNER, KEY, HASH) IN (SELECT OWNER, KEY, HASH FROM temp.repeated)
"""
_RIVALS = """
    SELECT max(SEEN, coalesce(CHUNK.TAKEN, EXPORT.TAKEN)), coalesce(CHUNK.TAKEN, EXPORT.TAKEN),
           HASH, CHUNK_ID
    FROM COPY JOIN CHUNK ON CHUNK.ID = CHUNK_ID JOIN EXPORT USING (SESSION_ID)
    WHERE OWNER = ? AND KEY = ? ORDER BY 1 DESC, 2 DESC, CHUNK_ID DESC
"""


class DistinctCopies:
    """For one export. A copy's owner is its table, or for a message its channel."""

    def __init__(self, db: sqlite3.Connection, session: int, *, has_other_archives: bool) -> None:
        self._db, self._session, self._has_other_archives = db, session, has_other_archives
        db.execute("CREATE TEMP TABLE repeated (OWNER, KEY, HASH)")
        db.execute("CREATE TEMP TABLE contested (OWNER, KEY, UNIQUE (OWNER, KEY))")
        self._tokens, self._pack = RepeatedTokens(db), packer()

    def prepare(
        self, table: CopyTable, rows: Collection[Row], channel: str | None
    ) -> Callable[[], None]:
        """The rows have distinct keys. Run what it returns before the next ones are prepared."""
        owner = {MESSAGES: channel, EARLIER: f"earlier in {channel}"}.get(table, table.name)
        # Every export has a new token in its file URLs.
        copies = {
            (row[0], xxh3_64_intdigest(without_url_tokens(row[-1])) >> 1): row for row in rows
        }
        keys, known = encode([key for key, _ in copies]).decode(), defaultdict(set)
        for key, digest in self._db.execute(_KNOWN, [owner, keys]):
            known[key].add(digest)
        if known:
            repeated = [(owner, key, digest) for key, digest in copies if digest in known[key]]
            contested = [(owner, key) for key, digest in copies if known[key] - {digest}]
            self._db.executemany("INSERT INTO temp.repeated VALUES (?, ?, ?)", repeated)
            self._db.executemany("INSERT OR IGNORE INTO temp.contested VALUES (?, ?)", contested)
        if known and table is FILES:
            self._tokens.add((id, url) for id, *_, url, _ in rows if known[id])
        if known and not self._has_other_archives:
            copies = {copy: row for copy, row in copies.items() if copy[1] not in known[copy[0]]}
        if not copies:
            return lambda: None
        chunk = self.new_chunk(table, channel)
        pack = self._pack if table.name == MESSAGES.name else bytes
        packed = [(chunk, *row[:-1], pack(row[-1])) for row in copies.values()]
        return partial(self._store, table, packed, [(owner, *copy, chunk, 0) for copy in copies])

    def finish(self, taken: int) -> None:
        """Call it once the export's own row is written, with the time that it is as new as."""
        self._db.execute(_MARK_SEEN, [taken])
        self._tokens.finish(taken)
        for owner, key in self._db.execute("SELECT OWNER, KEY FROM temp.contested"):
            (seen, stored, digest, chunk), *rivals = self._db.execute(_RIVALS, [owner, key])
            if any(stored <= rival_stored < seen for _, rival_stored, *_ in rivals):
                self._store_again(owner, key, digest, chunk, seen)
        self._db.execute("DROP TABLE temp.repeated")
        self._db.execute("DROP TABLE temp.contested")

    def new_chunk(
        self, table: CopyTable, channel: str | None = None, taken: int | None = None
    ) -> Any:
        sql = "INSERT INTO CHUNK (SESSION_ID, TYPE_ID, CHANNEL_ID, TAKEN) VALUES (?, ?, ?, ?)"
        return self._db.execute(sql, [self._session, table.chunk_type, channel, taken]).lastrowid

    def _store(self, table: CopyTable, rows: Sequence[Row], copies: Sequence[Row]) -> None:
        if table is MEMBERS:
            self._db.executemany(_ADD_MEMBERS, rows)
        else:
            self._insert(table.name, rows)
        self._insert("COPY", copies, _MOVE_COPY)

    def _insert(self, table: str, rows: Sequence[Row], conflict: str = "") -> None:
        for statement in inserts(table, rows, conflict):
            self._db.execute(*statement)

    def _store_again(self, owner: str, key: Any, digest: int, chunk: int, taken: int) -> None:
        table = _TABLES.get(owner, MESSAGES)
        [[channel]] = self._db.execute("SELECT CHANNEL_ID FROM CHUNK WHERE ID = ?", [chunk])
        new = self.new_chunk(table, channel, taken)
        select = f"SELECT * FROM {table.name} WHERE CHUNK_ID = ? AND {table.key} = ?"
        self._insert(
            table.name, [(new, *row) for _, *row in self._db.execute(select, [chunk, key])]
        )
        self._insert("COPY", [(owner, key, digest, new, 0)], _MOVE_COPY)
