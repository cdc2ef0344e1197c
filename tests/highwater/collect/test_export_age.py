"""Which export's copy wins, where the copies themselves do not tell."""

import shutil
from itertools import permutations

import pytest

from fixtures.archive import T0, Archive, msg, ts
from fixtures.export import write_folder, write_zip
from highwater import Highwater

# Seconds after T0 of noon on 15 January 2024, and of a day in June.
JAN = 1_705_320_000 - T0
JUN = JAN + 152 * 86_400
JANUARY, FIRST_QUARTER = "Jan 1 2024 - Jan 31 2024", "Jan 1 2024 - Mar 31 2024"


def files(text, user=(), channel=(), others=()):
    """A bot changes its message without marking it as edited."""
    return [
        ("users.json", [{"id": "U1", **dict(user)}]),
        ("channels.json", [{"id": "C1", "name": "builds", **dict(channel)}]),
        ("builds/2024-01-15.json", [msg(JAN, text), *others]),
    ]


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


def winner(api):
    return api.messages().data[0].text


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "sign",
    [
        {"user": {"updated": T0 + JUN}},
        {"channel": {"topic": {"value": "x", "last_set": str(T0 + JUN)}}},
        {"others": [msg(JAN + 1, edited={"ts": ts(JUN)})]},
        {"others": [msg(JAN + 1, thread_ts=ts(JAN + 1), latest_reply=ts(JUN))]},
    ],
)
def test_january_exported_in_june_is_newer_than_the_first_quarter(api, tmp_path, sign, order):
    older = write_zip(tmp_path / f"{FIRST_QUARTER}.zip", files("pending"))
    newer = write_zip(tmp_path / f"{JANUARY}.zip", files("failed", **sign))
    for path in [older, newer][::order]:
        api.import_(path)
    assert winner(api) == "failed"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("updated", [T0 + JUN, T0 * 2, (T0 + JUN) * 1000, "soon"])
def test_of_two_that_show_the_same_the_later_end_wins(api, tmp_path, updated, order):
    user = {"updated": updated}
    older = write_zip(tmp_path / "a.zip", files("pending", user))
    newer = write_zip(tmp_path / "b.zip", files("failed", user, others=[msg(JAN + 180)]))
    for path in [older, newer][::order]:
        api.import_(path)
    assert winner(api) == "failed"


@pytest.mark.parametrize("order", [1, -1])
def test_one_window_for_all_leaves_their_ages_apart(api, tmp_path, order):
    older = write_zip(tmp_path / "a.zip", files("pending"))
    newer = write_zip(tmp_path / "b.zip", files("failed", others=[msg(JAN + 180)]))
    api.import_([older, newer][::order], since="2024", until="2025")
    assert winner(api) == "failed"


def test_a_mistyped_end_makes_no_copy_newer(api, tmp_path):
    api.import_(write_zip(tmp_path / "a.zip", files("pending")), until="2025")
    api.import_(write_zip(tmp_path / f"{FIRST_QUARTER}.zip", files("failed")))
    assert winner(api) == "failed"


def test_a_fresh_copy_of_an_older_export_undoes_nothing(api, tmp_path):
    older = write_folder(tmp_path / "a" / JANUARY, files("pending"))
    for path in (older, write_zip(tmp_path / f"{JANUARY}.zip", files("failed"))):
        api.import_(path)
    api.import_(shutil.copytree(older, tmp_path / "b" / JANUARY, copy_function=shutil.copy))
    assert winner(api) == "failed"


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_copy_that_two_exports_share_is_as_new_as_the_later(api, tmp_path, order):
    with Archive(tmp_path / "archive", at=T0 + JAN + 30 * 86_400) as archive:
        archive.channel("C1", [msg(JAN, "failed")], name="renamed")
    steps = [
        lambda: api.import_(write_zip(tmp_path / f"{JANUARY}.zip", files("pending"))),
        lambda: api.collect(tmp_path / "archive"),
        lambda: api.import_(write_zip(tmp_path / f"{FIRST_QUARTER}.zip", files("pending"))),
    ]
    for step in order:
        steps[step]()
    assert (winner(api), api.messages().data[0].channel_name) == ("pending", "builds")
