"""What a program on top of the runner keeps about a connection: named values, and logs."""

from collections.abc import Sequence

import msgspec

from runner.store.database import Database


class Notes:
    """Values go in as anything that msgspec encodes, and come out as JSON."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, connection: str, name: str) -> str | None:
        return next(reversed(self.log(connection, name)), None)

    def put(self, connection: str, name: str, value: object) -> None:
        with self._db.transaction():
            sql = "DELETE FROM connection_notes WHERE connector_instance_id = ? AND name = ?"
            self._db.query(sql, [connection, name])
            self._add(connection, name, value)

    def log(self, connection: str, name: str) -> list[str]:
        """Oldest first."""
        sql = """SELECT note_json FROM connection_notes
            WHERE connector_instance_id = ? AND name = ? ORDER BY position"""
        return [json for (json,) in self._db.query(sql, [connection, name])]

    def append(self, connection: str, name: str, values: Sequence[object]) -> None:
        if values:
            with self._db.transaction():
                for value in values:
                    self._add(connection, name, value)

    def _add(self, connection: str, name: str, value: object) -> None:
        sql = (
            "INSERT INTO connection_notes (connector_instance_id, name, note_json) VALUES (?, ?, ?)"
        )
        self._db.query(sql, [connection, name, msgspec.json.encode(value).decode()])
