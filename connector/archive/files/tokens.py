"""The newest token of each file that several exports have.

A repeated copy is not stored again, but the token of the export that first had it may be revoked.
"""

import sqlite3
from collections.abc import Iterable

from slackmodel.file_links import token_in

# TAKEN is the time that the token's export is as new as. An older archive lacks this table.
_TABLE = """CREATE TABLE IF NOT EXISTS FILE_TOKEN (
    ID TEXT PRIMARY KEY, TOKEN TEXT, TAKEN INTEGER
) WITHOUT ROWID"""
_KEEP_NEWEST = """
    INSERT INTO FILE_TOKEN SELECT ID, TOKEN, ? FROM temp.tokens WHERE TRUE
    ON CONFLICT (ID) DO UPDATE SET TOKEN = excluded.TOKEN, TAKEN = excluded.TAKEN
    WHERE excluded.TAKEN >= TAKEN
"""


class RepeatedTokens:
    """For one export."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute(_TABLE)
        db.execute("CREATE TEMP TABLE tokens (ID, TOKEN)")

    def add(self, links: Iterable[tuple[str, str | None]]) -> None:
        """Each is a file's id and its link."""
        tokens = ((id, token) for id, url in links if (token := token_in(url)))
        self._db.executemany("INSERT INTO temp.tokens VALUES (?, ?)", tokens)

    def finish(self, taken: int) -> None:
        self._db.execute(_KEEP_NEWEST, [taken])
        self._db.execute("DROP TABLE temp.tokens")
