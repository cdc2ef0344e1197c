import os

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from connector.archive import sources
from connector.policy import delivery, history, items
from slackmodel import copies
from tests.model.machine import Promises

SOAK = int(os.environ.get("SOAK_EXAMPLES", 0))


@pytest.mark.parametrize("histories", [25, pytest.param(SOAK or 100, marks=pytest.mark.slow)])
def test_the_promises_hold(histories):
    examples = settings(max_examples=histories, stateful_step_count=25, derandomize=not SOAK)
    run_state_machine_as_test(Promises, settings=examples)


@pytest.mark.parametrize("between", [None, "whole"])
def test_an_export_takes_back_a_reaction_that_only_a_fetch_has_seen(between):
    model, react = Promises(), [("react", "C1", 0)]
    model.begin(interrupted=None, resumed=False)
    try:
        model.import_export(react, {"C1"}, later=True, then=between)
        model.import_export(react, {"C1"}, later=False, then="whole")
    finally:
        model.teardown()


def test_a_failed_run_stored_the_old_copy_that_won_during_a_rebuild():
    model = Promises()
    model.begin(resumed=False, interrupted="C1")
    try:
        model.backfill(channel="C1", events=[])
        model.backfill(channel="C3", events=[("react", "C1", 2)])
        model.heal()
        model.rebuild(events=[], interrupted="C1")
        model.run("full", 0, commit=False)
        model.heal()
    finally:
        model.teardown()


def trust_every_mark(monkeypatch):
    monkeypatch.setattr(sources.Sources, "mark_holds", lambda *_: True)


def compare_only_with_the_committed_copy(monkeypatch):
    changes = items.Item.changes_since
    monkeypatch.setattr(
        items.Item,
        "changes_since",
        lambda item, at: [] if item.records_at(at) == item.records else changes(item, at),
    )


def let_any_last_page_close_a_hole(monkeypatch):
    reach = history.Fetch.reach
    monkeypatch.setattr(history.Fetch, "reach", lambda f: 0 if f.ending == "final" else reach(f))


def take_every_export_for_the_oldest_copy(monkeypatch):
    ranked = copies.ranked
    monkeypatch.setattr(
        copies, "ranked", lambda found: sorted(ranked(found), key=lambda copy: copy.origin.is_exact)
    )


def read_everything_every_time(monkeypatch):
    monkeypatch.setattr(delivery, "can_continue", lambda *_: False)


@pytest.mark.parametrize(
    ("sabotage", "caught_as"),
    [
        (trust_every_mark, "not delivered|outdated|wrong reactions|silent hole|short thread|false"),
        (compare_only_with_the_committed_copy, "outdated|wrong reactions"),
        (let_any_last_page_close_a_hole, "silent hole"),
        (take_every_export_for_the_oldest_copy, "outdated|wrong reactions"),
        (read_everything_every_time, "read again"),
    ],
)
@pytest.mark.slow
def test_the_model_catches_a_broken_cursor(sabotage, caught_as, monkeypatch):
    sabotage(monkeypatch)
    first_failure = settings(
        max_examples=1000,
        stateful_step_count=25,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    with pytest.raises(AssertionError, match=caught_as):
        run_state_machine_as_test(Promises, settings=first_failure)
