"""The machinery of migrations, on both stores. tests/test_released.py tries the real ones."""

import multiprocessing
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from protocol.errors import Error
from repair.database import apply
from runner.errors import StoreError
from runner.store import Store, connect, is_url
from runner.store.migrations import MIGRATIONS, Migration, prepare

NOW = len(MIGRATIONS)


def add_table(db):
    db.query("CREATE TABLE notes (text TEXT)")
    db.query("INSERT INTO notes VALUES ('first')")


def add_row(db):
    db.query("INSERT INTO notes VALUES ('second')")


def add_row_and_fail(db):
    add_row(db)
    db.query("SELECT * FROM nowhere")


def add_row_and_die(db):
    add_row(db)
    os.kill(os.getpid(), signal.SIGKILL)


def migrate(location, *steps, access="write"):
    with closing(connect(location, access)) as db:
        return prepare(db, access, [*MIGRATIONS, *(Migration(s.__name__, s) for s in steps)])


def contents(location):
    with closing(connect(location, "inspect")) as db:
        [(version,)] = db.query("SELECT version FROM highwater_schema")
        notes = db.query("SELECT text FROM notes ORDER BY 1") if "notes" in db.tables() else []
    return version, [text for (text,) in notes]


@pytest.fixture
def location(location):
    Store(location).close()
    return location


@pytest.mark.parametrize("access", ["write", "read"])
def test_they_run_in_order_and_once_even_among_rivals(location, access):
    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(lambda _: migrate(location, add_table, add_row, access=access), range(4))
        )
    assert contents(location) == (NOW + 2, ["first", "second"])


def test_one_that_fails_is_undone_and_named(location):
    with pytest.raises(StoreError, match="“add_row_and_fail” was undone"):
        migrate(location, add_table, add_row_and_fail)
    assert contents(location) == (NOW + 1, ["first"])


def test_a_kill_midway_loses_nothing(location):
    arguments = [location, add_table, add_row_and_die]
    process = multiprocessing.get_context("fork").Process(target=migrate, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert contents(location) == (NOW + 1, ["first"])
    migrate(location, add_table, add_row)
    assert contents(location) == (NOW + 2, ["first", "second"])


@pytest.mark.parametrize("access", ["write", "read", "inspect"])
def test_a_newer_store_is_refused(location, access):
    migrate(location, add_table)
    with pytest.raises(StoreError, match=f"version {NOW + 1}, newer .* Upgrade Highwater"):
        Store(location, access)


def test_a_reader_that_may_not_write_is_told_to_have_the_store_upgraded(location, monkeypatch):
    assert migrate(location, add_table, access="inspect") == NOW
    if is_url(location):
        role = f"reader{os.urandom(4).hex()}"
        with Store(location) as store:
            store.db.query(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data")
        location = location.replace("postgres@", f"{role}@")
    else:  # Tests may run as root, whom no file's permissions stop.
        real = sqlite3.connect
        monkeypatch.setattr(
            sqlite3, "connect", lambda name, *a, **k: real(name.replace("=rw", "=ro"), *a, **k)
        )
    assert migrate(location, access="read")
    with pytest.raises(StoreError, match=f"must be upgraded to {NOW + 1}.* Have its owner run"):
        migrate(location, add_table, access="read")
    assert contents(location) == (NOW, [])


@pytest.mark.parametrize("newer", [False, True])
def test_the_repair_applies_only_to_a_version_that_it_knows(database, newer):
    with Store(database) as store:
        store.remember("slack", "c", {})
        store.db.query("UPDATE highwater_schema SET version = ?", [NOW + newer])
    with pytest.raises(Error, match="Upgrade Highwater" if newer else "no messages cursor"):
        apply(database, "c")
