"""From what a cursor knows of a channel to its gaps."""

from typing import get_args

import pytest

from connector.policy.channels import ChannelState, RunCause
from connector.policy.history import History, Hole
from connector.policy.receipts import Receipt
from connector.policy.threads import IncompleteThread
from connector.streams.skips import REASONS
from highwater.causes import CAUSES, NAMED_BY_RUNS
from highwater.collect.account import gaps_of
from highwater.gaps import Gap, Remedy
from slackmodel.spans import Span
from slackmodel.timestamps import END
from tests.connector.policy.values import basis

FETCHED = History(since=0, as_of=100, newest=90, fetched=100, asked_to=END)


def test_a_healthy_channel_is_unvouched_only_after_its_last_fetch():
    assert gaps_of("C1", ChannelState(history=FETCHED)) == [
        Gap("C1", "after_last_fetch", Span(100))
    ]


@pytest.mark.parametrize(
    ("cause", "since", "until", "action"),
    [
        ("missing", 90, END, "backfill"),
        ("messages_gone", 90, END, "backfill"),
        ("never_fetched", 0, END, "backfill"),
        ("replies_missing", 10, 21, "backfill"),
        ("unreadable", 0, END, "backfill"),
        ("withheld", 0, 51, "resend"),
        ("stale", 100, END, "backfill"),
    ],
)
def test_each_cause_has_its_span_and_its_remedy(cause, since, until, action):
    state = ChannelState(
        receipts=(Receipt(basis(1), trusted=50),),
        history=FETCHED,
        incomplete_threads=(IncompleteThread(10, 20, 1),),
        causes=(cause,),
    )
    gap = gaps_of("C1", state)[0]
    assert (gap.cause, gap.span, CAUSES[cause].action) == (cause, Span(since, until), action)


def test_a_gap_keeps_its_id_while_it_shrinks():
    def hole(channel, since, until):
        state = ChannelState(history=History(0, 100, holes=(Hole(since, until),)))
        return gaps_of(channel, state)[0].explain(channel, 0, Remedy("none"), None).id

    assert hole("C1", 0, 80) == hole("C1", 0, 50) == "gap_83b8998677b3"
    assert len({hole("C1", 0, 80), hole("C1", 10, 80), hole("C2", 0, 80)}) == 3


def test_a_run_and_an_answer_give_a_cause_the_same_reason():
    assert set(get_args(RunCause)) <= REASONS.keys() <= NAMED_BY_RUNS
    assert {cause: CAUSES[cause].reason for cause in REASONS} == REASONS
