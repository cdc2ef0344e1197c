"""Taking Slack's tokens out of a copy of an archive."""

from collections.abc import Callable
from pathlib import Path

from connector.archive import copying, queries
from connector.archive.packing import UNPACKED
from protocol.patterns import lazy_pattern
from protocol.redaction import without_url_tokens

_TOKEN = lazy_pattern(rb"xox[a-z][-.][^\s|]+")
_OF_LINKS = {"MESSAGE": ["DATA", "TXT"], "FILE": ["DATA", "URL"], "CHANNEL": ["DATA"]}
_OF_LINKS |= {"EDIT": ["DATA"], "S_USER": ["DATA"]}


def remove(database: Path) -> None:
    """Those in the links of files, and any on slackdump's command line. It leaves a single file."""
    with copying.writing(database) as db:
        db.execute("PRAGMA journal_mode = DELETE")
        tables = {name for (name,) in db.execute(queries.TABLE_NAMES)}

        def change(table: str, column: str, to: Callable[[bytes], bytes]) -> None:
            db.create_function("changed", 1, to)
            old = UNPACKED if column == "DATA" else f"CAST({column} AS BLOB)"
            new = f"changed({old})"
            db.execute(
                f"""UPDATE OR REPLACE {table}
                SET {column} = CASE typeof({column}) WHEN 'text' THEN CAST({new} AS TEXT)
                ELSE {new} END WHERE instr({old}, CAST('xox' AS BLOB))"""
            )

        with db:
            for table in tables.intersection(_OF_LINKS):
                for column in copying.columns(db, table).intersection(_OF_LINKS[table]):
                    change(table, column, without_url_tokens)
            change("SESSION", "ARGS", lambda words: _TOKEN.sub(b"redacted", words))
            db.execute("DROP TABLE IF EXISTS FILE_TOKEN")
        db.execute("VACUUM")
