"""Promise 5: cost follows change. Counted in rows read and in SQLite's steps, never in seconds."""

import pytest

from benchmarks import aged
from connector.archive.fetches.observer import Observer
from connector.policy import delivery
from connector.streams.feeds import MessageFeed
from fixtures.archive import Archive, fetch, msg, thread
from tests.support import ENTITIES, FAMILY, InProcess

STREAMS = (*FAMILY, *ENTITIES)


def cost_of_one_edit(folder, size):
    """In an archive of `size` times 100 messages and 20 users."""
    slack = InProcess(folder)
    with Archive(slack.main, "archive") as archive:
        archive.users({f"U{n}": f"user {n}" for n in range(20 * size)})
        archive.channel("C1", [m for n in range(0, 50 * size, 2) for m in thread(n, n + 1)])
        archive.channel("C2", range(50 * size))
    slack.run(STREAMS)
    fetch(slack.main, C1=[msg(0, "edited"), 10**6], C2=[])
    assert slack.run(STREAMS).sent == {"C1": [0, 10**6]}
    return slack.rows_read, slack.steps


def check_that_cost_follows_change(folder):
    small, large = (cost_of_one_edit(folder / str(size), size) for size in (5, 100))
    assert large[0] <= small[0] * 1.1, "more rows were read"
    assert large[1] <= small[1] * 1.5, "SQLite took more steps"


def test_an_edit_costs_the_same_in_an_archive_twenty_times_the_size(tmp_path):
    check_that_cost_follows_change(tmp_path)


@pytest.mark.parametrize(
    ("owner", "name", "replacement"),
    [
        (delivery, "can_continue", lambda *_: False),
        (MessageFeed, "changes", lambda *_: None),
        (Observer, "_logs_read_up_to", lambda self, _: [(log, 0) for log in self._logs.values()]),
    ],
)
def test_that_check_fails_if_anything_is_read_whole(
    tmp_path, monkeypatch, owner, name, replacement
):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match="more"):
        check_that_cost_follows_change(tmp_path)


def cost_by_age(folder, hours):
    """Of the first run and of the next, in SQLite's steps, and the rows that the next reads."""
    slack = InProcess(folder)
    aged.write(slack.main, hours, channels=5)
    slack.run(STREAMS)
    first = slack.steps
    aged.resume(slack.main, hours, channels=5)
    assert len(slack.run(STREAMS).sent) == 1
    return first, slack.messages_read


def test_the_first_run_is_linear_in_resumes_and_the_next_reads_no_more(tmp_path):
    young, old = (cost_by_age(tmp_path / str(hours), hours) for hours in (62, 602))
    assert (old[0] < young[0] * 11, old[1]) == (True, young[1])
