"""What must be delivered, and only that."""

import shutil

import pytest

from fixtures.archive import T0, Archive, cleanup, dedupe, execute, fetch, msg, thread, ts
from tests.support import ENTITIES


def reacted(n, *users, count=None):
    return msg(n, reactions=[{"name": "tada", "count": count or len(users), "users": list(users)}])


@pytest.fixture
def collected(slack):
    fetch(slack.main, C1=[1, 2, 3], C2=[4])
    slack.run()
    return slack


def test_an_edit_and_an_edit_back(collected):
    for text in ("edited", "message 1"):
        fetch(collected.main, C1=[msg(1, text), 2, 3], C2=[4])
        assert [data["text"] for data in collected.run().data().values()] == [text]
    assert collected.run().quiet


def test_an_edit_taken_back_after_a_run_that_never_committed(collected):
    fetch(collected.main, C1=[msg(1, "edited")], C2=[])
    collected.run(commit=False)
    fetch(collected.main, C1=[1], C2=[])
    assert collected.run().data()[f"C1:{ts(1)}"]["text"] == "message 1"


def test_a_reaction_added_and_removed(collected):
    fetch(collected.main, C1=[reacted(1, "U1")], C2=[])
    assert list(collected.run().data("reactions")) == [f"C1:{ts(1)}:tada:U1"]
    fetch(collected.main, C1=[reacted(1, "U1", "U2")], C2=[])
    assert list(collected.run().data("reactions")) == [f"C1:{ts(1)}:tada:U2"]
    fetch(collected.main, C1=[reacted(1, "U2")], C2=[])
    result = collected.run()
    assert (result.deleted, result.data("reactions")) == ([f"C1:{ts(1)}:tada:U1"], {})


def test_a_cut_off_reaction_list_deletes_nothing_until_a_whole_one_comes(slack):
    fetch(slack.main, C1=[reacted(1, "U1", "U2", "U3")])
    slack.run()
    for listed in (["U1"], ["U1", "U2", "U3"], ["U2"]):
        fetch(slack.main, C1=[reacted(1, *listed, count=3)])
        assert slack.run().quiet
    fetch(slack.main, C1=[reacted(1, "U1", "U2")])
    assert slack.run().deleted == [f"C1:{ts(1)}:tada:U3"]


def test_a_tombstone_takes_its_attachment_with_it(slack):
    fetch(slack.main, C1=[msg(1, attachments=[{"text": "preview"}])])
    slack.run()
    fetch(slack.main, C1=[msg(1, "This message was deleted.", subtype="tombstone")])
    result = slack.run()
    assert result.data()[f"C1:{ts(1)}"]["is_tombstone"]
    assert result.deleted == [f"C1:{ts(1)}:att:0"]
    assert b"preview" not in result.raw


def test_a_late_reply_and_its_parents_new_count(slack):
    fetch(slack.main, C1=[*thread(1, 2), 50])
    slack.run()
    fetch(slack.main, C1=[*thread(1, 2, 3), 50])
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [1, 3]}, {})
    assert result.data()[f"C1:{ts(1)}"]["reply_count"] == 2


def test_an_older_page_and_a_newly_joined_channels_past(collected):
    fetch(collected.main, C1=[0], C2=[], C3=[1, 2])
    assert collected.run().sent == {"C1": [0], "C3": [1, 2]}


def test_new_block_ids_are_no_change(slack):
    fetch(slack.main, C1=[msg(1, blocks=[{"block_id": "a"}])])
    slack.run()
    fetch(slack.main, C1=[msg(1, blocks=[{"block_id": "b"}])])
    assert slack.run().quiet


def test_a_stub_parent_never_wins(slack):
    fetch(slack.main, C1=thread(1, 2))
    slack.run()
    with Archive(slack.main) as archive:
        archive.channel("C1", [])
        for n in (1, 7):
            archive.thread("C1", [{"channel": "C1", "ts": ts(n), "thread_ts": ts(n)}])
    assert slack.run().quiet
    assert slack.run(mode="full_refresh").data()[f"C1:{ts(1)}"]["text"] == "message 1"


def test_a_rebuilt_archive_resends_only_channels_that_differ(collected):
    shutil.rmtree(collected.main)
    fetch(collected.main, C2=[4], C1=[1, msg(2, "edited"), 3], C3=[0])
    assert collected.run().sent == {"C1": [1, 2, 3], "C3": [0]}
    assert collected.run().quiet


def test_a_restored_archive_that_grew_another_way(collected, tmp_path):
    shutil.copytree(collected.main, tmp_path / "backup")
    fetch(collected.main, C1=[5], C2=[4])
    collected.run()
    shutil.rmtree(collected.main)
    shutil.copytree(tmp_path / "backup", collected.main)
    fetch(collected.main, C1=[5], C2=[4, 6])
    assert collected.run().sent == {"C2": [6]}


def test_chunk_ids_reused_after_a_cleanup(collected):
    with Archive(collected.main, finished=False) as archive:
        archive.channel("C1", [3, 5])
    collected.run()
    cleanup(collected.main)
    assert collected.run().gaps == {}
    assert collected.run().quiet
    execute(collected.main, "DELETE FROM CHANNEL WHERE CHUNK_ID NOT IN (SELECT ID FROM CHUNK)")
    fetch(collected.main, C2=[4, 6], C1=[3, 5])
    result = collected.run()
    assert (result.sent["C2"], result.gaps) == ([6], {})


@pytest.mark.parametrize("adopted_by", ["users", "members", "history"])
def test_a_row_that_a_cleanup_left_behind_never_beats_a_later_copy(collected, adopted_by):
    with Archive(collected.main, finished=False) as archive:
        archive.users({})
        archive.page("C1", [msg(3, "older")], final=False)
    cleanup(collected.main)
    with Archive(collected.main, "archive|C1") as archive:
        archive.page("C1", [msg(3, "newer")], final=False)
        {
            "users": lambda: archive.users({}),
            "members": lambda: archive.members("C1", []),
            "history": lambda: archive.page("C1", [msg(2), msg(1)]),
        }[adopted_by]()
    assert collected.run().data()[f"C1:{ts(3)}"]["text"] == "newer"


def test_a_merge_adds_history_but_its_older_copies_lose(collected):
    with Archive(collected.main, mode="merge") as archive:
        archive.channel("C1", [0, msg(1, "before the edit")])
    result = collected.run()
    assert (result.sent, result.gaps) == ({"C1": [0]}, {})


def test_a_merged_copy_wins_if_it_shows_an_edit_made_after_the_last_fetch(slack):
    with Archive(slack.main, at=T0 + 10) as archive:
        archive.channel("C1", [1])
    with Archive(slack.main, mode="merge") as archive:
        archive.channel("C1", [msg(1, "later", edited={"ts": ts(20)})])
    assert slack.run().data()[f"C1:{ts(1)}"]["text"] == "later"


def test_a_later_fetch_wins_although_the_clock_was_set_back(slack):
    for at, text in ((T0 + 900, "first"), (T0 + 100, "second")):
        with Archive(slack.main, at=at) as archive:
            archive.channel("C1", [msg(1, text)])
    result = slack.run()
    assert (result.data()[f"C1:{ts(1)}"]["text"], result.gaps) == ("second", {})


@pytest.mark.parametrize("by_key", [False, True])
def test_dedupe_costs_only_the_new_message(collected, by_key):
    fetch(collected.main, C1=[1, 2, 3, 9], C2=[4])
    dedupe(collected.main, by_key)
    result = collected.run()
    assert (result.sent, result.gaps) == ({"C1": [9]}, {})


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("a\0b", "a\ufffdb"),
        ("half \ud83d pair", "half \ufffd pair"),
        ("\udc00", "\ufffd"),
        ("\x1b[31m\f\u2028\u2029🎉", "\x1b[31m\f\u2028\u2029🎉"),
        (r"\u0000 is only text", r"\u0000 is only text"),
        ("\\\0", "\\\ufffd"),
    ],
)
def test_awkward_text(slack, text, stored):
    fetch(slack.main, C1=[msg(1, text)])
    result = slack.run()
    assert (result.data()[f"C1:{ts(1)}"]["text"], result.gaps) == (stored, {})
    assert "\u2028".encode() not in result.raw
    assert slack.run().quiet


def test_invalid_utf8_is_mended(slack):
    fetch(slack.main, C1=[msg(1, raw=b'{"type":"message","text":"caf\xe9"}')])
    assert slack.run().data()[f"C1:{ts(1)}"]["text"] == "caf\ufffd"


def test_unchanged_entities_are_not_sent_again(slack):
    def dump(name, members, title):
        with Archive(slack.main) as archive:
            archive.users({"U0001": name, "U0002": "deploybot"}, team_id="T0001")
            archive.channel("C1", [1])
            archive.members("C1", members)
            archive.files(
                "C1", [{"id": "F1", "mode": "hosted", "title": title}, {"id": "F2", "mode": "quip"}]
            )

    dump("owner", ["U1", "U2"], "plan")
    assert {record["stream"] for record in slack.run(ENTITIES).of("RECORD")} == set(ENTITIES)
    streams = set(ENTITIES) - {"channel_stats"}  # those are new after midnight
    dump("owner", ["U1", "U2"], "plan")
    assert slack.run(streams).quiet
    dedupe(slack.main)
    assert slack.run(streams).quiet
    dump("renamed", ["U2", "U3"], "new plan")
    result = slack.run(streams)
    assert {record["key"] for record in result.of("RECORD")} == {"U0001", "F1", "C1:U1", "C1:U3"}
    assert result.deleted == ["C1:U1"]


def test_merge_and_dedupe_do_not_bring_back_an_older_copy(slack):
    with Archive(slack.main, at=T0 + 10) as archive:
        archive.channel("C1", [1, msg(2, "v1", edited={"ts": ts(5)})])
    for options in ({"at": T0 + 30}, {"mode": "merge"}):
        with Archive(slack.main, **options) as archive:
            stale = [msg(2, "v0")] if "mode" in options else []
            archive.channel("C1", [reacted(1, "U1"), 20, *stale])
        slack.run()
    dedupe(slack.main)
    assert slack.run().quiet


def test_a_merged_tombstone_wins(collected):
    with Archive(collected.main, mode="merge") as archive:
        archive.channel("C1", [msg(1, subtype="tombstone")])
    assert collected.run().data()[f"C1:{ts(1)}"]["is_tombstone"]


def test_the_example_in_the_docs(slack):
    def run():
        result = slack.run()
        ledger = slack.cursor["highwater"]
        [[basis, count, *_]] = ledger["channels"]["C1"]["receipts"]
        return result.sent.get("C1"), ledger["bases"][basis]["marks"]["main"][0], count

    fetch(slack.main, C1=[1, 2])
    assert [run(), run()] == [([1, 2], 4, 2), (None, 4, 2)]
    fetch(slack.main, C1=[msg(1, "edited"), 2])
    assert run() == ([1], 7, 2)
    shutil.rmtree(slack.main)
    fetch(slack.main, C1=[msg(1, "edited"), 2, 3])
    assert run() == ([3], 4, 3)
    shutil.rmtree(slack.main)
    fetch(slack.main, C2=[])
    assert run() == (None, 4, 3)
