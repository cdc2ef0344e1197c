"""One suite for both kinds of store."""

import json
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from protocol.scope import Row
from runner import scopes
from runner.errors import RunActive, StoreError
from runner.store import Store, is_url, spare_session
from runner.store.records import Window

SCOPE = scopes.build(["notes"])


def row(key, text="a", deleted=False, time="", raw=None):
    data = raw or json.dumps({"id": key, "text": text})
    return Row("notes", key, data.encode(), "2026", deleted, "b1", time)


@pytest.fixture
def store(location):
    with Store(location) as store:
        yield store


def versions(store, table):
    sql = f"SELECT version, CAST(record_json AS TEXT), deleted FROM {table} ORDER BY version"
    return [
        (n, json.loads(text)["text"], bool(deleted)) for n, text, deleted in store.db.query(sql)
    ]


def test_the_same_record_twice_changes_nothing(store):
    store.records.write("toy", "c", [row("n1"), row("n1")])
    store.records.write(
        "toy", "c", [row("n1", raw='{"text":"a","id":"n1"}'), row("never", deleted=True)]
    )
    assert (versions(store, "records"), versions(store, "record_changes")) == (
        [(1, "a", False)],
        [],
    )


def test_a_changed_or_deleted_record_keeps_its_earlier_versions(store):
    gone = row("n1", deleted=True)
    store.records.write("toy", "c", [row("n1"), row("n1", "b"), gone, gone])
    assert store.records.page("c", "notes", 9) == []
    store.records.write("toy", "c", [row("n1", "b")])
    assert versions(store, "records") == [(4, "b", False)]
    assert versions(store, "record_changes") == [(1, "a", False), (2, "b", False), (3, "b", True)]


def test_text_stays_text_and_connections_stay_apart(store):
    text = "'); DROP TABLE records; -- \\N \t\n %s ? 🎉"
    store.records.write("toy", "c", [row(text, text)])
    [found] = store.records.page("c", "notes", 9, equal={"text": text})
    assert (found.key, json.loads(found.json)["text"]) == (text, text)
    assert store.records.page("other", "notes", 9) == []


def test_paging_by_time_survives_ties(store):
    rows = [row(f"n{i:04d}", time=f"2026-01-0{1 + i // 300}") for i in range(900)]
    store.records.write("toy", "c", rows)
    found = store.records.newest_first("c", "notes", "b1", Window(until="2026-01-03"), "text")
    assert [key for _, key, _ in found] == [r.key for r in rows[599::-1]]
    assert store.records.counts("c", "notes", "b1", ["", "2026-01-02", "~"]) == [300, 600]


def test_one_run_at_a_time_for_each_connection(store, location):
    run = store.runs.begin("toy", "c", "test", SCOPE, "incremental")
    with Store(location) as rival:
        with pytest.raises(RunActive):
            rival.runs.begin("toy", "c", "test", SCOPE, "incremental")
        assert rival.runs.begin("toy", "other", "test", SCOPE, "incremental").status == "active"
        assert rival.runs.get(run.run_id).status == "active"


def test_many_first_openings_at_once(location):
    def open_and_close(_):
        with Store(location) as store:
            return store.is_ours

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(open_and_close, range(6)))


def test_someone_elses_database_is_left_alone(location):
    connect = psycopg.connect if is_url(location) else sqlite3.connect
    with closing(connect(location)) as db:
        db.execute("CREATE TABLE records (theirs text)")
        db.commit()
    before = is_url(location) or Path(location).read_bytes()
    with pytest.raises(StoreError, match="did not create"):
        Store(location)
    assert before == (is_url(location) or Path(location).read_bytes())


def test_reading_creates_nothing(location):
    for _ in range(2):
        with Store(location, "read") as store:
            assert (store.exists, store.state("c")) == (False, {})


def test_files_are_for_the_owner_only(tmp_path):
    with Store(str(tmp_path / "new folder?" / "é#.sqlite")) as store:
        store.runs.begin("toy", "c", "test", SCOPE, "incremental")
        files = list((tmp_path / "new folder?").iterdir())
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 4


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:9/db",
        "postgresql://me:hunter2%zz@127.0.0.1:9/db",
        "postgresql://127.0.0.1:9/db?password=hunter2&oops=1",
        "mysql://me:hunter2@127.0.0.1/db",
    ],
)
def test_errors_never_show_the_password(url):
    with pytest.raises(StoreError) as caught:
        Store(url)
    assert "hunter2" not in str(caught.value)


def test_batches_of_any_size_are_written_whole_with_few_statements(tmp_path, monkeypatch):
    """SQLite keeps each distinct statement, so one for every size would grow with the run."""
    sizes, statements = [*range(1, 60), 999, 1_000, 2_345], set()
    with Store(str(tmp_path / "store.sqlite")) as store:
        query = store.db.query
        monkeypatch.setattr(
            store.db, "query", lambda sql, *values: statements.add(sql) or query(sql, *values)
        )
        for size in sizes:
            store.records.write("toy", "c", [row(f"{size}-{n}") for n in range(size)])
        assert query("SELECT count(*) FROM records") == [(sum(sizes),)]
    assert sum(sql.startswith("INSERT INTO records") for sql in statements) == 10


def server_process(url):
    with Store(url, "read") as store:
        return store.db.query("SELECT pg_backend_pid()")[0][0]


def test_readers_share_a_session_until_the_server_ends_it(database):
    with Store(database) as store:
        first = server_process(database)
        assert server_process(database) == first
        store.db.query("SELECT pg_terminate_backend(?, 5000)", [first])
    assert server_process(database) != first


def test_a_session_is_not_kept_with_a_lock_nor_for_long(database, monkeypatch):
    with Store(database) as store:
        first = server_process(database)
        with Store(database, "read") as reader:
            assert reader.db.try_lock("c")
        monkeypatch.setattr(spare_session, "KEPT_SECONDS", 0)
        assert server_process(database) != first
        others = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        while store.db.query(others):
            time.sleep(0.01)
        assert store.db.try_lock("c")


def test_postgres_does_not_read_a_whole_resource_for_its_newest_record(database):
    """Many small resources beside it make the planner expect a handful of rows."""
    large = [row(f"n{n:04}", time=f"t{n:04}") for n in range(2_000)]
    small = [Row("notes", f"s{n}", b"{}", "2026", False, f"r{n}", "t") for n in range(2_000)]
    with Store(database) as store:
        store.records.write("toy", "c", large + small)
        store.db.refresh_statistics()
    entries_read = """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
        WHERE indrelid = CAST('records' AS regclass)"""
    with Store(database, "read") as reader, reader.db.transaction():
        for _ in range(10):  # psycopg prepares a statement that is repeated
            [(before,)] = reader.db.query(entries_read)
            newest = next(reader.records.newest_first("c", "notes", "b1", Window(), "text"))
        [(after,)] = reader.db.query(entries_read)
    assert newest == ("t1999", "n1999", "a")
    assert 0 < after - before < 100
