"""What a program on top of the runner keeps about a connection: named values, and logs."""

from collections.abc import Sequence
from typing import TypeVar

from runner.errors import DamagedRow
from runner.store.database import Database, decoded, encoded

T = TypeVar("T")
_TABLE = "connection_notes"


class Notes:
    """A value is anything that msgspec encodes."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, connection: str, name: str, shape: type[T]) -> T | None:
        return next(reversed(self.log(connection, name, shape)), None)

    def put(self, connection: str, name: str, value: object) -> None:
        with self._db.transaction():
            self.forget(connection, name)
            self._add(connection, name, [value])

    def forget(self, connection: str, name: str) -> None:
        sql = f"DELETE FROM {_TABLE} WHERE connector_instance_id = ? AND name = ?"
        self._db.query(sql, [connection, name])

    def log(self, connection: str, name: str, shape: type[T]) -> list[T]:
        """Oldest first."""
        rows = self._rows(connection, name)
        return [decoded(json, shape, _TABLE, str(place), connection) for place, json in rows]

    def drop_damaged(self, connection: str, name: str, shape: type[T]) -> None:
        for place, json in self._rows(connection, name):
            try:
                decoded(json, shape, _TABLE, str(place))
            except DamagedRow:
                self._db.query(f"DELETE FROM {_TABLE} WHERE position = ?", [place])

    def _rows(self, connection: str, name: str) -> list[tuple[int, bytes]]:
        sql = f"""SELECT position, {self._db.dialect["bytes"].format("note_json")} FROM {_TABLE}
            WHERE connector_instance_id = ? AND name = ? ORDER BY position"""
        return self._db.query(sql, [connection, name])

    def append(self, connection: str, name: str, values: Sequence[object]) -> None:
        if values:
            with self._db.transaction():
                self._add(connection, name, values)

    def _add(self, connection: str, name: str, values: Sequence[object]) -> None:
        rows = [(connection, name, encoded(value)) for value in values]
        self._db.insert(_TABLE, ("connector_instance_id", "name", "note_json"), rows)
