"""Telling a store from its copies, which remember the same folders and must not delete them."""

import hashlib
import secrets
from pathlib import Path

from highwater.files.places import Place
from runner.store import is_url
from runner.store.database import Database


def identity(db: Database, location: str) -> str:
    """It comes from where the store is, because all that is in a store is copied with it.

    A store that is moved gets another one too, and so deletes too little and never too much.
    """
    if is_url(location):
        facts = _of_postgres(db, location)
    else:
        facts = [str(Path(location).resolve()), Path(location).stat().st_ino]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _of_postgres(db: Database, url: str) -> list[object]:
    from psycopg.conninfo import conninfo_to_dict

    # The address tells a server from a copy of its whole data folder.
    given = conninfo_to_dict(url)
    [(*facts, may_ask)] = db.query(
        """SELECT oid, current_schema(), has_function_privilege('pg_control_system()', 'EXECUTE')
        FROM pg_database WHERE datname = current_database()"""
    )
    server = db.query("SELECT system_identifier FROM pg_control_system()") if may_ask else None
    return [given.get("host"), given.get("port", "5432"), server, *facts]


def claim(place: Place, owner: str) -> None:
    """No two claims are the same, which shows when two names lead to one place."""
    place.set_claim(f"{owner} {secrets.token_hex(8)}\n")


def owner_of(place: Place) -> str | None:
    text = place.claim()
    return None if text is None else text.partition(" ")[0]
