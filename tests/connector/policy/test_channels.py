import pytest
from msgspec.structs import replace

from connector.policy.channels import (
    ChannelState,
    Intent,
    Observation,
    PublicState,
    before_delivery,
    next_state,
)
from connector.policy.receipts import Receipt
from connector.policy.threads import IncompleteThread
from tests.connector.policy.values import EVERYTHING, basis, fetch

RUN = basis(1)
RECEIPT = Receipt(RUN, count=2, digest=7, newest=90)
KNOWN = PublicState(observed=True, last_ts=90)


def delivered(receipt=RECEIPT, *incomplete_threads):
    return {"receipts": (receipt,), "incomplete_threads": incomplete_threads}


def step(state, *fetches, public=KNOWN, delivery=None, sends_all=True, **seen):
    observation = Observation(**{"present": True, "has_messages": True} | seen, fetches=fetches)
    if observation.has_messages:
        state = replace(state, **delivery or {"receipts": state.receipts or (RECEIPT,)})
    return next_state(state, public, observation, RUN, sends_all=sends_all)


HEALTHY = step(ChannelState(), fetch(100, 10, 90), public=PublicState())


def test_a_whole_fetch_leaves_no_gap_and_repeating_it_changes_nothing():
    assert (HEALTHY.causes, HEALTHY.published_ts, HEALTHY.history.as_of) == ((), 90, 100)
    assert step(HEALTHY) == HEALTHY


@pytest.mark.parametrize(
    ("cause", "seen"),
    [
        ("missing", {"present": False, "has_messages": False, "intent": Intent()}),
        ("messages_gone", {"has_messages": False, "intent": Intent()}),
        ("stale", {"passed_over_at": 200, "intent": Intent()}),
        ("stale", {"failed_at": 200, "intent": Intent()}),
        ("replies_missing", {"delivery": delivered(RECEIPT, IncompleteThread(10, 20, 1))}),
        ("unreadable", {"delivery": delivered(replace(RECEIPT, unreadable=1))}),
    ],
)
def test_a_gap_is_named_on_every_run_until_a_fetch_closes_it(cause, seen):
    state = step(HEALTHY, **seen)
    assert state.causes == step(state, **seen).causes == (cause,)
    assert step(state, fetch(300, 10, 90), delivery=delivered()).causes == ()


def test_a_hole_and_a_miss_outlive_their_evidence():
    interrupted = step(ChannelState(), fetch(100, 80, 90, ending="interrupted"))
    missed = step(HEALTHY, passed_over_at=200, intent=Intent())
    assert (step(interrupted).causes, step(missed).causes) == (("interrupted",), ("stale",))


@pytest.mark.parametrize(
    ("intent", "causes", "left_out"),
    [
        (Intent(listed=True, listed_to_fetch=True), ("never_fetched",), False),
        (Intent(asked_for=True, left_out_by_sweep=True), ("never_fetched",), False),
        (Intent(listed=True), (), True),
        (Intent(listed=True, listed_to_fetch=True, left_out_by_sweep=True), (), True),
    ],
)
def test_a_channel_without_history_is_a_gap_unless_it_is_left_out(intent, causes, left_out):
    state = step(ChannelState(), public=PublicState(), has_messages=False, intent=intent)
    assert (state.causes, state.left_out) == (causes, left_out)


def test_a_narrow_run_remembers_holes_but_neither_history_nor_a_timestamp():
    cut = fetch(100, 80, 90, ending="interrupted")
    state = step(ChannelState(), cut, public=PublicState(), sends_all=False)
    assert (state.history.known, len(state.history.holes), state.published_ts) == (False, 1, 0)


def test_a_scoped_run_that_leaves_something_out_does_not_count_as_history():
    partial = Receipt(basis(1, replace(EVERYTHING, within="abc")), newest=90)
    assert not step(ChannelState(), fetch(100, 10), delivery=delivered(partial)).history.known


def test_a_lowered_timestamp_has_the_later_messages_sent_again():
    lowered = PublicState(observed=True, last_ts=50, start_after=50)
    again, old = before_delivery(HEALTHY, lowered, RUN, []).receipts
    assert (again.basis.slice.since, again.basis.marks, old) == (51, None, RECEIPT)
    assert before_delivery(HEALTHY, KNOWN, RUN, []) == HEALTHY


@pytest.mark.parametrize(("observed", "causes"), [(True, ()), (False, ("withheld",))])
def test_an_older_cursor_is_taken_on_trust(observed, causes):
    public = PublicState(observed, start_after=50, inherited=True, has_inventory=True)
    assert before_delivery(ChannelState(), public, RUN, []) == ChannelState()
    state = before_delivery(ChannelState(), public, RUN, ["main"])
    assert (state.trusted, step(state, fetch(100, 10), public=public).causes) == (50, causes)
    assert step(state, fetch(100, 10), delivery=delivered()).causes == ()
