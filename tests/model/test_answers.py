import os

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from connector.policy.channels import ChannelState
from connector.streams.content import markup
from highwater.coverage.checks import Checks
from runner.store.records import Records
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


@pytest.mark.parametrize(
    "sabotage",
    [
        search_only_the_reference_streams,
        search_the_raw_markup,
        vouch_for_what_rides_on_messages,
        never_look_at_the_archive,
        never_miss_a_removed_row,
    ],
)
def test_the_model_catches_a_false_complete(sabotage, monkeypatch):
    sabotage(monkeypatch)
    first_failure = settings(
        max_examples=1000,
        stateful_step_count=15,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    with pytest.raises(AssertionError, match="false complete"):
        run_state_machine_as_test(Answers, settings=first_failure)
