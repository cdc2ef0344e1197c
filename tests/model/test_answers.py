import os

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from connector.policy.channels import ChannelState
from highwater.coverage.checks import Checks
from runner.store.records import Records
from slackmodel import markup
from tests.model.answers import Answers
from tests.support import FAMILY

SOAK = int(os.environ.get("SOAK_EXAMPLES", 0))


def test_complete_means_complete():
    examples = settings(max_examples=SOAK or 60, stateful_step_count=15, derandomize=not SOAK)
    before = Answers.complete_answers
    run_state_machine_as_test(Answers, settings=examples)
    assert Answers.complete_answers - before > 100


# Each of these is a way in which 0.1.0 behaved.


def search_only_the_reference_streams(monkeypatch):
    monkeypatch.setattr(Answers, "streams", FAMILY)
    monkeypatch.setattr(ChannelState, "is_behind", lambda *_: False)


def search_the_raw_markup(monkeypatch):
    monkeypatch.setattr(markup, "readable", lambda text, *_: text)


def vouch_for_what_rides_on_messages(monkeypatch):
    monkeypatch.setattr(ChannelState, "is_behind", lambda *_: False)


def never_look_at_the_archive(monkeypatch):
    monkeypatch.setattr(Checks, "uncollected", {})


def never_miss_a_removed_row(monkeypatch):
    monkeypatch.setattr(Records, "removed", lambda *_: [])


def play(history):
    """The steps in order, with the model's check after each, as a random history has them."""
    model = Answers()
    try:
        for step, *arguments in [("begin",), *history]:
            getattr(model, step)(*arguments)
            model.complete_means_complete()
    finally:
        model.teardown()


# Six posts in a row have their words in each of the six places.
FETCH = ("resume", [("post", "C1", 0)] * 6, None)
COLLECT = ("collect", "whole", 0)


@pytest.mark.parametrize(
    ("sabotage", "history"),
    [
        (search_only_the_reference_streams, [FETCH, COLLECT]),
        (search_the_raw_markup, [FETCH, COLLECT]),
        (vouch_for_what_rides_on_messages, [FETCH, ("collect", "messages", 0)]),
        (never_look_at_the_archive, [FETCH]),
        (never_miss_a_removed_row, [FETCH, COLLECT, ("remove_a_row", 0, "message_contents")]),
    ],
)
def test_the_model_catches_a_false_complete(sabotage, history, monkeypatch):
    # The model's clock chooses the words and the command of each check. Four rounds try each pair.
    history = history * 4
    play(history)
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match="false complete"):
        play(history)
