import shutil

import psycopg

from fixtures.archive import fetch, msg, ts
from runner.store import Store
from scripts.repair_dry_run import FIXTURE
from tests.support import Highwater


def counts(audit):
    return audit["absent"], audit["outdated"], audit["retained_only"]


def test_audit_trusts_no_cursor(highwater, slack):
    fetch(slack.main, C1=[1, 2, msg(3, "nul \0")], C2=[4])
    highwater("collect", "--archive", slack.main)
    assert counts(highwater.json("audit")) == (0, 0, 0)
    with Store(highwater.store) as store:
        store.db.query("DELETE FROM records WHERE record_key = ?", [f"C1:{ts(1)}"])
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[1, msg(2, "private edit"), msg(3, "nul \0")], C2=[])
    audit = highwater.json("audit", status=3)
    assert [counts(it) for it in (audit, *audit["channels"])] == [(1, 1, 1), (1, 1, 0), (0, 0, 1)]
    told = highwater("audit", status=3)
    assert "mend: highwater collect --full" in told
    assert "private" not in told
    highwater("collect", "--full", status=3)
    assert counts(highwater.json("audit")) == (0, 0, 1)


def test_audit_reads_a_reference_database(database, slack):
    with psycopg.connect(database) as db:
        db.execute(FIXTURE.read_text())
    fetch(slack.main, C0CHESS=[40, msg(50, "a private remark")])
    pdpp = Highwater(database)
    assert "cin_acme, cin_club" in pdpp("audit", "--archive", slack.main, status=1)
    assert counts(
        pdpp.json("audit", "--archive", slack.main, "--connection", "cin_club", status=3)
    ) == (1, 0, 0)
    assert "did not create" in pdpp("collect", "--archive", slack.main, status=1)
