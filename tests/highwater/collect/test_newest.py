"""An older copy or a placeholder never replaces a newer, real one in the store."""

import shutil

import pytest

from fixtures.archive import T0, Archive, cleanup, fetch, msg, ts
from highwater import Highwater
from runner.store import Store


def liked(*users):
    return [{"name": "tada", "count": len(users), "users": list(users)}]


OLD = msg(1, "at 3", attachments=[{"title": "old"}, {"title": "extra"}], reactions=liked("U1"))
NEW = msg(1, "at 5", attachments=[{"title": "new"}], reactions=liked("U2"), edited={"ts": ts(9)})
# Only a reaction differs, so nothing in the message shows which copy is newer.
OLD_LIKE, NEW_LIKE = msg(2, reactions=liked("U1")), msg(2, reactions=liked("U2"))


def stored(api):
    streams = ("messages", "reactions", "message_attachments", "message_contents", "users", "files")
    return {record.id: record.data for stream in streams for record in api.records(stream).data}


def write(folder, *messages, name, at=None, files=()):
    with Archive(folder, at=at) as archive:
        archive.users({"U0007": name})
        archive.files("C1", files)
        archive.channel("C1", messages)


@pytest.mark.parametrize("way", ["restored", "backfill", "full"])
def test_a_backup_adds_what_is_absent_and_undoes_nothing(location, slack, tmp_path, way):
    api, backup = Highwater(location), tmp_path / "backup"
    write(backup, 0, OLD, OLD_LIKE, name="before")
    write(slack.main, NEW, NEW_LIKE, name="after")
    api.collect(slack.main)
    before = stored(api)
    shutil.rmtree(slack.main)
    if way == "backfill":
        api.backfill("C1", backup)
        fetch(slack.main, C2=[])
    else:
        shutil.copytree(backup, slack.main)
    assert api.collect(full=way == "full").outcome == "clean"
    after = stored(api)
    assert (after.pop(f"C1:{ts(0)}")["text"], after) == ("message 0", before)
    assert api.audit().outdated == 0
    write(slack.main, msg(2, reactions=liked("U3")), name="later")
    api.collect()
    assert {f"C1:{ts(2)}:tada:U3", f"C1:{ts(1)}:tada:U2"} <= stored(api).keys()
    assert stored(api)["U0007"]["name"] == "later"


def test_a_change_to_a_rider_alone_makes_the_message_newer(location, slack, tmp_path):
    api = Highwater(location)
    write(slack.main, OLD_LIKE, name="owner")
    api.collect(slack.main)
    shutil.copytree(slack.main, tmp_path / "backup")
    write(slack.main, NEW_LIKE, name="owner")
    api.collect()
    api.collect(tmp_path / "backup")
    assert [record.data["user_id"] for record in api.records("reactions").data] == ["U2"]


def test_a_later_edit_wins_whatever_the_clocks_say(location, slack, tmp_path):
    api = Highwater(location)
    write(slack.main, NEW, name="owner", at=T0 + 99)
    write(tmp_path / "other", OLD, name="owner")
    for archive in (tmp_path / "other", slack.main, tmp_path / "other"):
        api.collect(archive)
    assert api.messages().data[0].text == "at 5"


def test_a_copy_stored_under_a_clock_that_ran_ahead_does_not_win_for_good(location, slack):
    api = Highwater(location)
    write(slack.main, 1, name="owner")
    api.collect(slack.main)
    with Store(location) as store:
        store.db.query("UPDATE records SET recency = '0:9000000000000000'")
    write(slack.main, msg(1, "changed"), name="owner")
    api.collect()
    assert api.messages().data[0].text == "changed"


@pytest.mark.parametrize("order", [("real", "hidden"), ("hidden", "real")])
def test_a_real_file_is_kept_although_a_newer_archive_hides_it(location, tmp_path, order):
    api = Highwater(location)
    real, hidden = (
        {"id": "F1", "mode": "hosted", "name": "a.pdf"},
        {"id": "F1", "mode": "tombstone"},
    )
    write(tmp_path / "real", msg(1, "old", files=[real]), name="owner", files=[real])
    write(tmp_path / "hidden", msg(1, "new", files=[hidden]), name="owner", files=[hidden])
    for name in order:
        api.collect(tmp_path / name)
    [message] = api.messages(grep="a.pdf").data
    assert (message.text, stored(api)["F1"]["name"]) == ("new", "a.pdf")


def card(text):
    return msg(1, "deploy", attachments=[{"text": text}])


@pytest.mark.parametrize("newer", [{"mode": "convert"}, {"at": 4_000_000_000}])
def test_a_guess_at_the_main_archives_age_does_not_count_against_it(location, slack, newer):
    api = Highwater(location)
    fetch(slack.main, C1=[card("running")])
    api.collect(slack.main)
    shutil.rmtree(slack.main)
    with Archive(slack.main, **newer) as archive:
        archive.channel("C1", [card("failed")])
    api.collect()
    assert api.messages().data[0].attachment_texts == ("failed",)


def test_a_row_that_cleanup_left_without_its_chunk_is_still_the_later_one(slack):
    fetch(slack.main, C1=[card("running")])
    with Archive(slack.main, finished=False) as archive:
        archive.channel("C1", [card("failed")])
    cleanup(slack.main)
    assert [a["text"] for a in slack.run().data("message_attachments").values()] == ["failed"]


def test_an_edit_takes_its_riders_away_although_the_older_copy_is_gone(location, slack):
    api = Highwater(location)
    write(slack.main, OLD, name="owner")
    api.collect(slack.main)
    shutil.rmtree(slack.main)
    write(slack.main, msg(1, "at 5", edited={"ts": ts(9)}), name="owner")
    api.collect()
    assert [key for key in stored(api) if key.startswith("C1")] == [f"C1:{ts(1)}"]


def test_a_message_from_0_1_0_takes_an_older_copys_contents_for_want_of_any(location, slack):
    api, file = Highwater(location), {"id": "F1", "mode": "hosted", "name": "a.pdf"}
    write(slack.main, msg(1, "new", edited={"ts": ts(9)}), name="owner")
    api.collect(slack.main)
    with Store(location) as store:
        store.db.query("UPDATE records SET recency = ''")
    shutil.rmtree(slack.main)
    write(slack.main, msg(1, "old", files=[file]), name="owner")
    api.collect()
    assert [message.text for message in api.messages(grep="a.pdf").data] == ["new"]
