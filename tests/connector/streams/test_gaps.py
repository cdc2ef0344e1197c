"""What must be named until it closes, and what must raise no alarm."""

import shutil

import pytest

from fixtures.archive import (
    CHANNEL_LIST,
    T0,
    Archive,
    broadcast,
    cleanup,
    dedupe,
    execute,
    fetch,
    msg,
    thread,
    ts,
)
from tests.support import INCOMPLETE, STALE, UNREADABLE


def named_twice(slack, gaps):
    return slack.run().gaps == gaps and slack.run().gaps == gaps


def interrupt(folder, messages, args="", finished=False):
    with Archive(folder, args, finished=finished) as archive:
        archive.channel("C1", messages, final=False)


def test_listed_but_never_fetched(slack):
    with Archive(slack.main) as archive:
        archive.channel("C1", [1])
        archive.info("C2", CHANNEL_LIST)
    assert named_twice(slack, {INCOMPLETE: ["C2"]})
    with Archive(slack.main, f"archive|C2:{ts(5)}") as archive:
        archive.thread("C2", thread(5, 6), thread_only=True)
    assert named_twice(slack, {INCOMPLETE: ["C2"]})
    fetch(slack.main, C1=[1], C2=[])
    assert slack.run().quiet


def test_asked_for_by_id_but_never_reached(slack):
    fetch(slack.main, "archive|-o|DUMP|C1|C2", C1=[1])
    assert named_twice(slack, {INCOMPLETE: ["C2"]})
    fetch(slack.main, "resume|DUMP", C1=[1])
    assert slack.run().gaps == {INCOMPLETE: ["C2"]}
    fetch(slack.main, "archive|-o|DUMP|C1", C1=[1])
    assert slack.run().quiet


def test_all_messages_gone(slack):
    fetch(slack.main, C1=[1], C2=[2])
    slack.run()
    execute(slack.main, "DELETE FROM MESSAGE WHERE CHANNEL_ID = 'C2'")
    assert named_twice(slack, {INCOMPLETE: ["C2"]})
    fetch(slack.main, C1=[1], C2=[2])
    assert slack.run().quiet


@pytest.mark.parametrize("marked_finished", [False, True])
@pytest.mark.parametrize("mend", ["archive|-o|dump", "resume|dump|C1", "resume|dump|C1,2020-01-01"])
def test_interrupted_history_survives_a_resume_and_a_dedupe(slack, mend, marked_finished):
    interrupt(slack.main, [8, 9], finished=marked_finished)
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    fetch(slack.main, "resume|dump", C1=[8, 9, 10])
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    dedupe(slack.main)
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    fetch(slack.main, mend, C1=[1, 8, 9, 10])
    result = slack.run()
    assert (result.sent, result.gaps.get(INCOMPLETE) or []) == ({"C1": [1]}, ["C1"] * ("," in mend))
    # Only a finished `archive` shows that no other channel was still to come.
    is_listed = marked_finished or mend.startswith("archive")
    assert (b"whole channels may be absent" not in result.raw) == is_listed


def test_an_interrupted_resume_leaves_a_hole_that_a_long_lookback_closes(slack):
    fetch(slack.main, C1=[1, 2])
    interrupt(slack.main, [8, 9])
    fetch(slack.main, C1=[8, 9])
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    fetch(slack.main, C1=[2, 5, 8, 9])
    assert slack.run().gaps == {}


def test_an_interrupted_resume_that_reached_known_history_leaves_no_hole(slack):
    fetch(slack.main, C1=[1, 2])
    interrupt(slack.main, [2, 3])
    assert slack.run().gaps == {}


def test_a_cleanup_does_not_close_a_hole_but_the_resume_after_it_does(slack):
    fetch(slack.main, C1=[1, 2])
    interrupt(slack.main, [8, 9])
    slack.run()
    cleanup(slack.main)
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    with Archive(slack.main, finished=False):
        pass  # slackdump's first try runs into the rows that the cleanup left
    fetch(slack.main, C1=[5, 8, 9])
    assert slack.run().gaps == {}


def test_a_bounded_fetch_does_not_close_a_hole_below_its_bound(slack):
    interrupt(slack.main, [800, 900])
    with Archive(slack.main, "archive", bounds=("2023-11-14 22:20:00 +0000 UTC", None)) as archive:
        archive.channel("C1", [500, 800, 900])
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}


def test_the_time_between_two_bounded_fetches_is_a_hole(slack):
    with Archive(slack.main, at=T0 + 10) as archive:
        archive.channel("C1", [1])
    with Archive(
        slack.main, "archive", bounds=("2023-11-14 23:20:00.5 +0100 CET m=+0.1", None)
    ) as a:
        a.channel("C1", [500])
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}


@pytest.mark.parametrize("stored", [[], [2], [2, 4]])
def test_a_thread_without_all_its_replies(slack, stored):
    parent = thread(1, 2, 3)[0]
    fetch(slack.main, C1=[parent, *(msg(n, thread_ts=ts(1)) for n in stored)])
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    fetch(slack.main, C1=[50])
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}
    fetch(slack.main, C1=thread(1, 2, 3))
    assert slack.run().gaps == {}


def test_more_short_threads_than_the_cursor_lists(slack):
    threads = [thread(n, n + 1) for n in range(0, 400, 2)]
    fetch(slack.main, C1=[parent for parent, _ in threads])
    slack.run()
    assert len(slack.cursor["highwater"]["channels"]["C1"]["short"]) == 51
    fetch(slack.main, C1=[message for whole in threads[:-1] for message in whole])
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}


def test_a_reply_after_the_fetchs_bound_is_pending_until_a_fetch_passes_it(slack):
    with Archive(slack.main, bounds=(None, "2023-11-14 22:14:00 +0000 UTC")) as archive:
        archive.channel("C1", thread(1, 2, 100)[:2])
    assert slack.run().gaps == {}
    fetch(slack.main, C1=[200])
    assert slack.run().gaps == {INCOMPLETE: ["C1"]}


def test_a_channel_that_the_latest_fetch_did_not_reach(slack):
    fetch(slack.main, C1=[1], C2=[2], C3=[])
    fetch(slack.main, C1=[1])
    assert named_twice(slack, {STALE: ["C2"]})
    dedupe(slack.main)
    assert slack.run().gaps == {STALE: ["C2"]}
    fetch(slack.main, "archive|C2", C2=[2])
    assert slack.run().quiet


@pytest.mark.parametrize(
    "bad",
    [b"{not json", b"", b"null", b"{}", b'{"text": 7}', b'{"x":' + b"[" * 10**5, b" " * (5 << 20)],
    ids=["syntax", "empty", "null", "blank", "type", "nested", "huge"],
)
def test_a_row_that_cannot_be_decoded(slack, bad):
    fetch(slack.main, C1=[1, msg(2, raw=bad or b" "), 3])
    for sent in ({"C1": [1, 3]}, {}):
        result = slack.run()
        assert (result.sent, result.gaps) == (sent, {UNREADABLE: ["C1"]})
        [coverage] = result.of("DETAIL_COVERAGE")
        assert (coverage["considered"], coverage["covered"]) == (3, 2)
    fetch(slack.main, C1=[2])
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [2]}, {})


def test_a_row_mended_in_place_is_noticed(slack):
    fetch(slack.main, C1=[msg(1, raw=b"?")], C2=range(100))
    slack.run()
    execute(slack.main, """UPDATE MESSAGE SET DATA = '{"text": "ok"}' WHERE CHANNEL_ID = 'C1'""")
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [1]}, {})


def test_an_older_copy_stands_in_for_an_unreadable_one(slack):
    fetch(slack.main, C1=[1])
    fetch(slack.main, C1=[msg(1, raw=b"?")])
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [1]}, {UNREADABLE: ["C1"]})


def test_an_unreadable_entity_is_named_on_its_own_stream(slack):
    fetch(slack.main, C1=[1])
    execute(slack.main, "UPDATE S_USER SET DATA = '?' WHERE ID = 'U0002'")
    result = slack.run(["users"])
    assert list(result.data("users")) == ["U0001"]
    assert [(s["stream"], s["reason"]) for s in result.of("SKIP_RESULT")] == [("users", UNREADABLE)]


@pytest.mark.parametrize("seen_before", [False, True])
def test_dedupe_removes_a_last_page_without_alarm(slack, seen_before):
    with Archive(slack.main) as archive:
        archive.channel("C1", [*thread(1, 2), 5, 6], page_size=2)
        archive.channel("C2", thread(1, 2))
    if seen_before:
        slack.run()
    dedupe(slack.main)
    result = slack.run()
    assert (result.gaps, bool(result.sent)) == ({}, not seen_before)


@pytest.mark.parametrize(
    ("args", "info"),
    [
        ("archive|-o|dump|^C2", {}),
        ("archive|-member-only|-o|dump", {"is_member": False}),
        ("archive|-chan-types|public_channel,im", {"is_private": True}),
        ("archive|--chan-types=im,public_channel", {"is_mpim": True}),
    ],
)
@pytest.mark.parametrize("fetched_before", [False, True])
def test_a_channel_left_out_on_purpose(slack, args, info, fetched_before):
    if fetched_before:
        fetch(slack.main, C1=[1], C2=[2])
        slack.run()
    with Archive(slack.main, args) as archive:
        archive.channel("C1", [1])
        archive.info("C2", CHANNEL_LIST, **info)
    assert slack.run().gaps == {}


def test_a_channel_that_was_only_listed_may_leave_the_list(slack):
    with Archive(slack.main, "archive|-member-only") as archive:
        archive.channel("C1", [1])
        archive.info("C2", CHANNEL_LIST, is_member=False)
    slack.run()
    shutil.rmtree(slack.main)
    fetch(slack.main, "archive|-member-only", C1=[1])
    assert slack.run().quiet


@pytest.mark.parametrize(
    "args",
    [
        "archive|C1",
        "archive|https://acme.slack.com/archives/C1",
        "archive|@ids.txt",
        "resume|-skip-stale-channels|p9d|d",
    ],
)
def test_a_fetch_of_only_some_channels(slack, args):
    fetch(slack.main, C1=[1], C2=[2])
    fetch(slack.main, args, C1=[1, 3])
    assert slack.run().gaps == {}


@pytest.mark.parametrize("args", ["archive|@ids.txt", "wiz", ""])
def test_a_channel_that_a_list_file_or_the_wizard_began_and_never_fetched(slack, args):
    with Archive(slack.main, args, mode="archive") as archive:
        archive.channel("C1", [1])
        archive.info("C2", is_member=False)
    assert named_twice(slack, {INCOMPLETE: ["C2"]})
    fetch(slack.main, "resume|dump", C1=[1])
    assert slack.run().gaps == {INCOMPLETE: ["C2"]}


@pytest.mark.parametrize("fetched_before", [False, True])
@pytest.mark.parametrize(("is_member", "is_gap"), [(False, False), (True, True)])
def test_the_wizard_may_leave_out_channels_that_the_owner_is_not_in(
    slack, fetched_before, is_member, is_gap
):
    if fetched_before:
        fetch(slack.main, C1=[1], C2=[2])
    with Archive(slack.main, "wiz", mode="archive") as archive:
        archive.info("C2", CHANNEL_LIST, is_member=is_member)
        archive.channel("C1", [1])
    assert slack.run().gaps == ({STALE if fetched_before else INCOMPLETE: ["C2"]} if is_gap else {})


@pytest.mark.parametrize("args", ["archive|-o|dump|U0002", "archive|@ids.txt", "wiz"])
def test_an_archive_that_listed_nothing_is_no_fetch_of_the_workspace(slack, args):
    fetch(slack.main, C1=[1])
    with Archive(slack.main, args, mode="archive"):
        pass
    assert slack.run().gaps == {}


def test_the_filters_of_a_resume_do_not_excuse_a_lost_channel(slack):
    with Archive(slack.main, "archive|C1|C2") as archive:
        archive.channel("C1", [1])
        archive.channel("C2", [2], is_member=False)
    fetch(slack.main, "archive|C1", C1=[1])
    fetch(slack.main, "resume|-member-only|dump", C1=[1])
    assert slack.run().gaps == {STALE: ["C2"]}


def test_a_broadcast_counts_its_threads_replies_until_a_newer_parent_does(slack):
    fetch(slack.main, C1=thread(1, 2))
    slack.run()
    fetch(slack.main, C1=[broadcast(4, 1, root=thread(1, 2, 3, 4)[0])])
    assert named_twice(slack, {INCOMPLETE: ["C1"]})
    assert slack.run(mode="full_refresh").gaps == {INCOMPLETE: ["C1"]}
    with Archive(slack.main, f"archive|C1:{ts(1)}") as archive:
        archive.thread("C1", thread(1, 2, 4)[:2], thread_only=True)  # 3 has been deleted
    assert slack.run().gaps == {}


@pytest.mark.parametrize(("replies", "gaps"), [([4], {}), ([3, 4], {INCOMPLETE: ["C1"]})])
def test_a_broadcast_whose_parent_is_before_the_archives_start(slack, replies, gaps):
    with Archive(slack.main, "archive", bounds=("2023-11-14 22:13:22 +0000 UTC", None)) as archive:
        archive.channel("C1", [broadcast(4, 1, root=thread(1, *replies)[0])])
    assert named_twice(slack, gaps)


@pytest.mark.parametrize("root", [7, {"reply_count": "many"}, {}])
def test_a_broadcast_with_an_odd_root_is_still_delivered(slack, root):
    fetch(slack.main, C1=[broadcast(4, 1, root=root)])
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [4]}, {})


def test_a_fetch_of_only_a_thread(slack):
    fetch(slack.main, C1=[1])
    with Archive(slack.main, f"archive|C2:{ts(5)}") as archive:
        archive.info("C2")
        archive.thread("C2", thread(5, 6), thread_only=True)
    assert slack.run().gaps == {}


def test_an_unfinished_fetch_makes_nothing_stale(slack):
    fetch(slack.main, C1=[1], C2=[2])
    with Archive(slack.main, finished=False) as archive:
        archive.channel("C1", [1])
    assert slack.run().gaps == {}


def test_a_converted_export(slack):
    with Archive(slack.main, mode="convert") as archive:
        archive.info("C1")
        archive.info("C2")
        archive.thread("C1", thread(1, 2))
        archive.page("C1", [thread(1, 2)[0], msg(3)])
    result = slack.run(["messages", "workspace", "channel_memberships"])
    assert (result.sent, result.gaps) == ({"C1": [1, 2, 3]}, {})


def test_an_archive_from_slackdump_3_1(slack):
    fetch(slack.main, C1=thread(1, 2))
    dedupe(slack.main)
    execute(slack.main, "ALTER TABLE CHUNK DROP COLUMN THREAD_ONLY; DROP INDEX chunks_by_channel")
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [1, 2]}, {})


@pytest.mark.parametrize(("finished", "gaps"), [(True, {}), (False, {INCOMPLETE: ["C1"]})])
def test_only_a_finished_fetch_leaves_replies_pending(slack, finished, gaps):
    with Archive(slack.main, bounds=(None, "2023-11-14 22:20:00"), finished=finished) as archive:
        archive.channel("C1", [thread(n, 1000 + n)[0] for n in range(60)])
    assert slack.run().gaps == gaps


@pytest.mark.parametrize("change", ["ID = 'text'", "ID = -1", "ID = ID + 1"])
def test_a_row_with_a_bad_key(slack, change):
    fetch(slack.main, C1=[1, 2])
    execute(slack.main, f"UPDATE MESSAGE SET {change} WHERE TS = '{ts(2)}'")
    execute(slack.main, "UPDATE SESSION SET ARGS = CAST(x'ff' AS TEXT)")
    result = slack.run()
    assert (result.sent, result.gaps) == ({"C1": [1]}, {UNREADABLE: ["C1"]})
