import pytest

from tests.connector.policy.values import item, marks, row, told


def test_the_most_recently_fetched_copy_wins_across_archives():
    rows = [row(1, 9, "old"), row(1, 2, "new", archive="scoped")]
    assert told(item(*rows, times={("scoped", 2): (10, True)}).records) == ["new"]
    assert told(item(*rows).records) == ["old"]


def test_within_an_archive_the_later_row_wins_although_the_clock_was_set_back():
    rows = [row(1, 1, "old"), row(1, 2, "new")]
    assert told(item(*rows, times={("main", 1): (99, True)}).records) == ["new"]


def test_a_placeholder_never_wins():
    assert told(item(row(1, 1, "real"), row(1, 2, "placeholder")).records) == ["real"]
    assert item(row(1, 2, "placeholder")).records == []


@pytest.mark.parametrize(("texts", "unreadable"), [("a unreadable", True), ("unreadable a", False)])
def test_an_unreadable_copy_counts_only_while_it_is_the_newest(texts, unreadable):
    found = item(*(row(1, chunk, text) for chunk, text in enumerate(texts.split())))
    assert (told(found.records), found.unreadable) == (["a"], unreadable)


@pytest.mark.parametrize(("merged", "estimate", "winner"), [("b@9", 0, "b@9"), ("b", 99, "a@3")])
def test_a_copy_without_a_fetch_time_is_judged_by_its_last_edit(merged, estimate, winner):
    rows = [row(1, 5, "a@3"), row(1, 6, merged)]
    assert told(item(*rows, times={("main", 6): (estimate, False)}).records) == [winner]


@pytest.mark.parametrize(
    ("read_up_to", "changes"), [(0, ["b", "+1:y", "-1:x"]), (1, ["b", "+1:y", "-1:x"]), (2, [])]
)
def test_what_changed_since_a_mark(read_up_to, changes):
    found = item(row(1, 1, "a", "x"), row(1, 2, "b", "y"))
    assert told(found.changes_since(marks(main=read_up_to))) == changes


def test_an_edit_that_was_taken_back_is_sent_because_a_failed_run_may_have_stored_it():
    found = item(row(1, 1, "a"), row(1, 2, "b"), row(1, 3, "a"))
    assert told(found.changes_since(marks(main=1))) == ["a"]
    assert (found.had_other_winner_after(1), found.had_other_winner_after(2)) == (True, False)


def test_a_list_that_is_cut_off_deletes_nothing():
    found = item(row(1, 1, "a", "xy"), row(1, 2, "a", "z…"))
    assert told(found.changes_since(marks(main=1))) == ["+1:z"]
