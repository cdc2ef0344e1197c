import os

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from connector.policy.channels import ChannelState
from highwater.collect import account
from highwater.coverage.judge import Judge
from highwater.tables.drafts import Drafter
from highwater.tables.writer import TableWriter
from slackmodel.document import markup
from tests.model.answers import Answers
from tests.support import FAMILY

SOAK = int(os.environ.get("SOAK_EXAMPLES", 0))


@pytest.mark.slow
def test_complete_means_complete():
    examples = settings(max_examples=SOAK or 60, stateful_step_count=15, derandomize=not SOAK)
    before = Answers.complete_answers
    run_state_machine_as_test(Answers, settings=examples)
    assert Answers.complete_answers - before > 100


def search_only_the_reference_streams(monkeypatch):
    monkeypatch.setattr(Answers, "streams", FAMILY)
    monkeypatch.setattr(ChannelState, "is_behind", lambda *_: False)


def search_the_raw_markup(monkeypatch):
    monkeypatch.setattr(markup, "is_plain", lambda _: True)


def vouch_for_what_rides_on_messages(monkeypatch):
    monkeypatch.setattr(ChannelState, "is_behind", lambda *_: False)


def never_look_at_the_archive(monkeypatch):
    monkeypatch.setattr(account, "uncollected", lambda *_: [])


def never_miss_a_removed_row(monkeypatch):
    def others(*arguments):
        return [gap for gap in find(*arguments) if gap.cause != "rows_removed"]

    find = Judge._find_gaps
    monkeypatch.setattr(Judge, "_find_gaps", others)


def lose_contents_in_a_first_load(monkeypatch):
    def only_messages(writer, rows, draft):
        """It writes the draft of the messages alone, and passes over what rides on them."""
        rows = [row for row in rows if row.stream == "messages"] if draft else rows
        follow(writer, rows, draft and Drafter().draft(rows))

    follow = TableWriter.write_rows
    monkeypatch.setattr(TableWriter, "write_rows", only_messages)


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
POSTS = [("post", "C1", 0)] * 6
FETCH = ("resume", POSTS, None)
COLLECT = ("collect", "whole", 0)


@pytest.mark.parametrize(
    ("sabotage", "history"),
    [
        (search_only_the_reference_streams, [FETCH, COLLECT]),
        (search_the_raw_markup, [FETCH, COLLECT]),
        (vouch_for_what_rides_on_messages, [FETCH, ("collect", "messages", 0)]),
        (never_look_at_the_archive, [FETCH]),
        (never_look_at_the_archive, [("import_export", POSTS, {"C1"}, False)]),
        (
            lose_contents_in_a_first_load,
            [("archive", [], None), COLLECT, ("resume", [], None), COLLECT],
        ),
        (never_miss_a_removed_row, [FETCH, COLLECT, ("remove_a_row", 0, "messages")]),
    ],
)
def test_the_model_catches_a_false_complete(sabotage, history, monkeypatch):
    # The model's clock chooses the words and the command of each check. Four rounds try each pair.
    history = history * 4
    play(history)
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match="false complete"):
        play(history)
