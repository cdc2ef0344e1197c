import pytest

from tests.connector.policy.values import item, marks, row, told


@pytest.mark.parametrize(
    ("read_up_to", "changes"), [(0, ["b", "+1:y", "-1:x"]), (1, ["b", "+1:y", "-1:x"]), (2, [])]
)
def test_what_changed_since_a_mark(read_up_to, changes):
    found = item(row(1, 1, "a", "x"), row(1, 2, "b", "y"))
    assert told(found.changes_since(marks(main=read_up_to))) == changes


def test_an_edit_that_was_taken_back_is_sent_because_a_failed_run_may_have_stored_it():
    found = item(row(1, 1, "a"), row(1, 2, "b"), row(1, 3, "a"))
    assert told(found.changes_since(marks(main=1))) == ["a"]
    assert [found.had_other_winner_after(time) for time in (1, 2, 3)] == [True, True, False]


def test_a_list_that_is_cut_off_deletes_nothing():
    found = item(row(1, 1, "a", "xy"), row(1, 2, "a", "z…"))
    assert told(found.changes_since(marks(main=1))) == ["+1:z"]
