"""Creating a store, and bringing an older one up to date.

A store's version is the number of migrations that it has had. A new store has them all. Each runs
in one transaction together with the change of version, so a kill leaves the store whole, at the
version before. Never edit a migration that has been released: append another.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from runner.errors import StoreError, StoreReadOnly
from runner.store import schema
from runner.store.database import Access, Database


class Migration(Struct, frozen=True):
    name: str
    apply: Callable[[Database], None]


MIGRATIONS: Sequence[Migration] = (Migration("create the tables", schema.create),)

_REFERENCE_TABLES = {"records", "connector_state", "connector_instances"}


def prepare(db: Database, access: Access, migrations: Sequence[Migration] = MIGRATIONS) -> bool:
    """Returns whether the database is Highwater's own. Only `inspect` may use one that is not."""
    tables = db.tables()
    if access == "inspect" and "highwater_schema" not in tables and tables >= _REFERENCE_TABLES:
        return False
    while (version := _version(db, len(migrations))) < len(migrations):
        if access == "inspect":
            raise _needs_upgrade(db, version, len(migrations))
        try:
            _migrate(db, migrations)
        except StoreReadOnly:
            if not version:
                raise
            raise _needs_upgrade(db, version, len(migrations)) from None
    return True


def _migrate(db: Database, migrations: Sequence[Migration]) -> None:
    """Apply the next one, unless a rival has done it while we waited for the lock."""
    with db.transaction():
        db.lock_schema()
        version = _version(db, len(migrations))
        if version == len(migrations):
            return
        if not version:
            db.query("CREATE TABLE highwater_schema (version INTEGER NOT NULL)")
            db.query("INSERT INTO highwater_schema VALUES (0)")
        # First, so that a role that may not write fails before any long work.
        db.query("UPDATE highwater_schema SET version = ?", [version + 1])
        try:
            migrations[version].apply(db)
        except StoreReadOnly:
            raise
        except StoreError as error:
            name = migrations[version].name
            raise StoreError(f"The migration “{name}” was undone. {error}") from None


def _version(db: Database, newest: int) -> int:
    if not (tables := db.tables()):
        return 0
    if "highwater_schema" not in tables:
        raise StoreError(
            f"{db.name} is not a Highwater store: it holds tables that Highwater did not create, "
            "and is left as it is. Give --store a new file or an empty database."
        )
    [(version,)] = db.query("SELECT max(version) FROM highwater_schema")
    if not isinstance(version, int) or version < 1:
        raise StoreError(f"{db.name} has lost its schema version. Restore it from a backup.")
    if version > newest:
        raise StoreError(
            f"{db.name} has schema version {version}, newer than the {newest} that this "
            "Highwater knows. Upgrade Highwater."
        )
    return version


def _needs_upgrade(db: Database, version: int, newest: int) -> StoreError:
    return StoreError(
        f"{db.name} has schema version {version} and must be upgraded to {newest}, which needs "
        "write access. Have its owner run any other command on it once, such as `highwater runs`."
    )
