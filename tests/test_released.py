"""What a released version stored opens whole, and its programs get the answers that they got."""

import pytest

from fixtures.archive import fetch, msg, ts
from fixtures.released import VERSIONS, Release
from runner.store import Store, connect
from tests.support import FAMILY, INCOMPLETE

EDITED = msg(1, "Lunch at two", edited={"ts": ts(99)})


@pytest.fixture(params=VERSIONS)
def release(request, tmp_path):
    return Release(request.param, tmp_path / "released")


def includes(new, old):
    """JSON may gain keys. A `fix` names the store, which is elsewhere now."""
    if isinstance(old, dict):
        return all(includes(new[key], value) for key, value in old.items() if key != "fix")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def test_the_store_opens_whole(release, highwater):
    tables = ("records", "record_changes", "runs", "run_events", "connector_state")

    def counts(db):
        return [db.query(f"SELECT count(*) FROM {table}")[0][0] for table in tables]

    release.restore(highwater.store)
    before = counts(db := connect(highwater.store, "inspect"))
    db.close()
    for command, answer in release.answers.items():
        assert includes(highwater.json(command, status=3), answer), command
    with Store(highwater.store, "inspect") as store:
        assert counts(store.db) == before
    assert min(before) > 0
    runs = highwater.json("runs")["data"]
    assert highwater.json("runs", runs[-1]["run_id"])["timeline"][0]["event_type"] == "run.started"
    assert highwater.json("audit")["absent"] == 0


def test_the_store_goes_on_from_where_it_was(release, highwater):
    release.restore(highwater.store)
    fetch(release.archive, C0GENERAL=[EDITED], C0CUT=[0, 6])
    highwater("collect", status=3)
    texts = [message["text"] for message in highwater.json("messages", status=3)["data"]]
    assert (texts[:2], texts[-1]) == (["message 0", "Lunch at two"], "Only the backup has this")


def test_the_cursor_sends_no_message_again_and_remembers_its_gap(release, slack):
    slack.environment, slack.state = {"SLACK_ARCHIVE": str(release.archive)}, release.state
    result = slack.run([*FAMILY, "users", "channels", "channel_memberships"])
    assert (result.of("RECORD"), result.gaps) == ([], {INCOMPLETE: ["C0CUT"]})
    fetch(release.archive, C0GENERAL=[EDITED], C0CUT=[])
    assert slack.run().sent == {"C0GENERAL": [1]}
