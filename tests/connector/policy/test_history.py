from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connector.policy.history import MAX_HOLES, History, Hole, joined
from tests.connector.policy.values import fetch

INTERRUPTED = fetch(100, 80, 90, ending="interrupted")


def after(*fetches):
    return reduce(History.after, fetches, History())


def spans(holes):
    return [(hole.since, hole.until) for hole in holes]


@pytest.mark.parametrize(
    ("later", "holes"),
    [
        ([], [(0, 80)]),
        ([fetch(200, 85, 150, kind="resumed")], [(0, 80)]),
        ([fetch(200, 50, 150, kind="resumed")], [(0, 50)]),
        ([fetch(200, 60, 150, since=40)], [(0, 40)]),
        ([fetch(200, 60, 150)], []),
    ],
)
def test_only_a_fetch_that_reaches_back_over_a_hole_closes_it(later, holes):
    assert spans(after(INTERRUPTED, *later).holes) == holes


def test_the_time_between_two_bounded_fetches_is_a_hole():
    assert spans(after(fetch(100, 10), fetch(200, 160, since=150)).holes) == [(100, 150)]


def test_a_fetch_with_unknown_bounds_proves_only_what_it_holds():
    from_list = fetch(200, 60, 150, bounds_known=False)
    assert spans(after(from_list).unproven) == [(0, 60)]
    assert (spans((both := after(INTERRUPTED, from_list)).unproven), both.holes) == ([(0, 60)], ())
    assert after(fetch(100, 10, 90), from_list).unproven == ()
    assert after(from_list, fetch(300, 60)).unproven == ()


def test_past_the_limit_holes_are_merged_and_never_dropped():
    holes = joined(Hole(n * 10, n * 10 + 5) for n in range(30))
    assert (len(holes), spans(holes)[-1]) == (MAX_HOLES, (150, 295))


@given(st.lists(st.tuples(st.integers(1, 99), st.booleans(), st.booleans()), max_size=6))
def test_reading_the_same_fetches_again_closes_no_hole(choices):
    fetches = [
        fetch(
            (n + 1) * 100,
            n * 100 + oldest,
            kind="resumed" if resumed else "bounded",
            ending="final" if finished else "interrupted",
        )
        for n, (oldest, resumed, finished) in enumerate(choices)
    ]
    assert spans(after(*fetches, *fetches).holes) == spans(after(*fetches).holes)
