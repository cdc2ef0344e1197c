"""After any fault the cursor is not ahead of the records, and the next run mends everything."""

import json
import os
import resource
import signal
import subprocess
import time

import psycopg
import pytest

from benchmarks import workload
from runner.conversation import BATCH_ROWS
from runner.store import Store, is_url
from tests.support import CONNECTOR, FAMILY, Highwater, eventually, is_running

pytestmark = pytest.mark.slow
MESSAGES = 14_000
# Records stored when a run is killed: after its first batch, and after its second.
KILLED_AT = (1, BATCH_ROWS + 1)


def contents(highwater):
    with Store(highwater.store, "read") as store:
        return {r.key: json.loads(r.json) for s in FAMILY for r in store.records.all("default", s)}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    workload.add(folder / "archive", MESSAGES, channels=8)
    highwater = Highwater(str(folder / "store.sqlite"))
    highwater("collect", "--archive", folder / "archive")
    return folder / "archive", contents(highwater)


class Faults:
    def __init__(self, highwater, archive, expected):
        self.highwater, self.archive, self.expected = highwater, archive, expected

    def start(self, **options):
        words = self.highwater.words("collect", "--archive", self.archive)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(words, **pipes, **options)

    def midway(self, records):
        """A run with that many records stored. Its connector goes in steps, and is left still."""
        runner = self.start()
        listing = ["pgrep", "-P", str(runner.pid), "-f", "--", "-m connector"]
        pid = int(eventually(lambda: subprocess.run(listing, capture_output=True).stdout))
        with Store(self.highwater.store, "inspect") as store:
            while True:
                os.kill(pid, signal.SIGSTOP)
                time.sleep(0.01)
                if store.db.query("SELECT count(*) FROM records")[0][0] >= records:
                    return runner, pid
                os.kill(pid, signal.SIGCONT)
                time.sleep(0.005)

    def check(self, runner, told=""):
        output = runner.communicate()[0]
        assert runner.returncode != 0
        assert told in output
        assert "Traceback" not in output
        with Store(self.highwater.store, "read") as store:
            assert store.state("default") == {}

    def recover(self):
        assert self.highwater.json("collect", "--archive", self.archive)["outcome"] == "clean"
        assert contents(self.highwater) == self.expected
        return [
            run["failure"] and run["failure"]["code"] for run in self.highwater.json("runs")["data"]
        ]


@pytest.fixture
def faults(highwater, undisturbed):
    return Faults(highwater, *undisturbed)


def test_killing_the_connector(faults):
    for records in KILLED_AT:
        runner, connector = faults.midway(records)
        os.kill(connector, signal.SIGKILL)
        faults.check(runner, "sent no DONE")
    assert faults.recover() == [None, "protocol_violation", "protocol_violation"]


def test_killing_the_runner(faults):
    for records in KILLED_AT:
        runner, connector = faults.midway(records)
        runner.kill()
        os.kill(connector, signal.SIGCONT)
        faults.check(runner)
        eventually(lambda connector=connector: not is_running(connector))
        eventually(lambda: faults.highwater.json("runs")["data"][0]["status"] == "failed")
    assert faults.recover() == [None, "run_abandoned", "run_abandoned"]


def test_ctrl_c(faults):
    runner, connector = faults.midway(1)
    runner.send_signal(signal.SIGINT)
    os.kill(connector, signal.SIGCONT)
    faults.check(runner, "interrupted")
    assert not is_running(connector)
    assert faults.recover() == [None, "cancelled"]


def test_ctrl_c_ends_a_worker_that_hangs(faults):
    runner, connector = faults.midway(1)
    worker = int(subprocess.check_output(["pgrep", "-P", str(runner.pid), "-f", "tables.drafts"]))
    os.kill(worker, signal.SIGSTOP)
    os.kill(connector, signal.SIGCONT)
    time.sleep(0.5)  # for the next batch to reach it
    runner.send_signal(signal.SIGINT)
    faults.check(runner, "interrupted")
    assert not is_running(worker)
    assert faults.recover() == [None, "cancelled"]


def test_two_runs_at_once(faults):
    runner, connector = faults.midway(0)
    assert "already active" in faults.highwater("collect", status=1)
    os.kill(connector, signal.SIGCONT)
    assert runner.communicate()[0].splitlines()[-1].startswith("clean")
    assert faults.recover() == [None, None]


def test_a_full_disk(faults):
    url = faults.highwater.store
    if not is_url(url):
        limit = (resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        faults.check(faults.start(preexec_fn=lambda: resource.setrlimit(*limit)), "disk")
    else:
        with Store(url) as store:
            # Postgres cannot be given a small disk without root, so it raises that error itself.
            store.db.query("""
                CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF pg_relation_size('records') > 5e6 THEN
                    RAISE disk_full USING MESSAGE = 'No space left on device';
                END IF; RETURN NULL; END $$;
                CREATE TRIGGER fill AFTER INSERT ON records EXECUTE FUNCTION fill()""")
            faults.check(faults.start(), "No space left on device")
            store.db.query("DROP TRIGGER fill ON records")
    assert faults.recover()[1] in ("store_error", "run_abandoned")


def test_a_dropped_postgres_connection(database, undisturbed):
    faults = Faults(Highwater(database), *undisturbed)
    runner, connector = faults.midway(1)
    with psycopg.connect(database) as db:
        db.execute("""SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    os.kill(connector, signal.SIGCONT)
    faults.check(runner, "The Postgres store failed")
    assert faults.recover() == [None, "run_abandoned"]


@pytest.mark.parametrize(
    "source", ["tr '\\0' '[' < /dev/zero", "yes '[' | tr -d '\\n' | head -c 30000000"]
)
def test_endless_or_deep_input_is_refused_under_a_memory_cap(source):
    command = ["sh", "-c", f'ulimit -v 400000; {source} | "$@"', "sh", *CONNECTOR]
    done = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert done["error"]["code"] == "invalid_start"
