import pytest

from connector.policy.history import History
from connector.policy.threads import MAX_LISTED, IncompleteThread, ReplyCounter
from connector.policy.windows import Reach
from slackmodel.timestamps import SECOND


@pytest.mark.parametrize(("replies", "missing"), [("", [2]), ("2", [1]), ("24", [1]), ("23", [])])
def test_a_thread_needs_its_count_of_replies_and_its_latest(replies, missing):
    counter = ReplyCounter()
    counter.parent("1", 2, "3")
    for ts in replies:
        counter.reply("1", ts)
    assert [thread.missing for thread in counter.incomplete()] == missing


def test_past_the_limit_one_entry_stands_for_the_rest():
    counter = ReplyCounter()
    for n in range(1, 81):
        counter.parent(str(n), 2, str(n + 1))
    *listed, rest = counter.incomplete()
    assert (len(listed), rest) == (MAX_LISTED, IncompleteThread(51 * SECOND, 52 * SECOND, 60))


def test_a_reply_after_the_fetchs_bound_is_not_overdue():
    threads = [IncompleteThread(1, 5, 1), IncompleteThread(1, 15, 1)]
    assert Reach(History(since=0, asked_to=10)).overdue(threads) == threads[:1]
