from types import SimpleNamespace

import pytest

from connector.policy.sessions import REFUSED_LIST, Session
from slackmodel.timestamps import END, SECOND

OUTSIDE = SimpleNamespace(kind="public_channel", is_member=False)


def session(args, since=None):
    return Session(1, "archive", args.encode(), since, None, finished=True)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("archive|-o|C1|^C2", True),
        (f"archive|@{REFUSED_LIST}", True),
        ("resume|-refresh|dump", True),
        ("resume|dump", False),
        ("archive|C1", False),
        ("archive|U1", False),
        ("archive|@list.txt", False),
        ("wiz", False),
    ],
)
def test_whether_it_asked_for_the_workspace(args, expected):
    assert session(args).asked_for_workspace == expected


def test_a_channels_own_bounds_come_before_the_sessions():
    named = session("archive|C1|C2,1971-01-02|C3:1.2", "1971-01-01 01:00:00 +0100 CET").named
    assert named == {"C1": (365 * 86_400 * SECOND, END), "C2": (366 * 86_400 * SECOND, END)}


@pytest.mark.parametrize(
    ("args", "trace", "left_out"),
    [
        ("archive", "listed", False),
        ("archive|^C1", "begun", True),
        ("archive|-member-only", "listed", True),
        ("archive|-member-only|C1", "none", False),
        ("archive|-member-only=false", "listed", False),
        ("archive|-chan-types|im", "none", True),
        ("archive|@list.txt", "listed", True),
        ("archive|@list.txt", "begun", False),
        ("wiz", "listed", True),
        ("wiz", "none", False),
    ],
)
def test_whether_it_left_a_channel_out(args, trace, left_out):
    assert session(args).leaves_out("C1", OUTSIDE, trace) == left_out
