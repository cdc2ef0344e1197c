"""One suite for both kinds of store."""

import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from protocol.scope import Row
from runner import scopes
from runner.errors import RunActive, StoreError
from runner.store import Store, is_url

SCOPE = scopes.build(["notes"])


def row(key, text="a", deleted=False, raw=None):
    data = raw or json.dumps({"id": key, "text": text})
    return Row("notes", key, data.encode(), "2026", deleted, "b1")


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
    assert sum(sql.startswith("INSERT INTO records") for sql in statements) == 11
