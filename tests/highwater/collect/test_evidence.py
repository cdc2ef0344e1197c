"""What the sources show themselves to lack: a channel, their first months, or a day."""

import itertools
import shutil
from datetime import UTC, datetime, timedelta, timezone

import pytest

from fixtures.archive import T0, Archive, fetch, msg, ts
from fixtures.export import export_files, write_folder
from highwater import Highwater
from tests.support import MISSING

Q1, Q2, Q3 = "2024-01-01 2024-03-31", "2024-04-01 2024-06-30", "2024-07-01 2024-09-30"
YEARS = "2019-01-01 2024-06-30"
DAY = 86_400


def on(day):
    """Seconds after T0, at noon."""
    return int(datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC).timestamp()) - T0


def daily(first, days):
    return [on(first) + n * DAY for n in range(days)]


JAN, FEB, MAY, AUG = (on(f"2024-{month}-15") for month in ("01", "02", "05", "08"))
JUNE = daily("2024-06-01", 28)


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.fixture
def export(tmp_path):
    """`entries` add to the channels' entries. Those with an id in G are private."""
    numbers = itertools.count()

    def write(name, *, own=True, created="2024-01-01", zone=UTC, entries=(), extra=(), **channels):
        files = dict(export_files(channels.items(), created=T0 + on(created), zone=zone))
        listed = [entry | dict(entries).get(entry["id"], {}) for entry in files["channels.json"]]
        files["channels.json"] = [entry for entry in listed if entry["id"][0] == "C"]
        if private := [entry for entry in listed if entry["id"][0] == "G"]:
            files["groups.json"] = private
        if own:
            files["integration_logs.json"] = []
        return write_folder(tmp_path / str(next(numbers)) / name, (files | dict(extra)).items())

    return write


def fetched(folder, day, args="archive", **channels):
    with Archive(folder, args, at=T0 + on(day)) as archive:
        for channel, messages in channels.items():
            archive.channel(channel, messages, created=T0 + on("2019-01-01"))
    return folder


def gaps(api, channel="C1"):
    [row] = api.coverage(channel).channels
    found = (gap for gap in row.gaps if gap.cause not in ("after_last_fetch", "before_archive"))
    return [(gap.cause, (gap.since or "")[:10], (gap.until or "")[:10]) for gap in found]


@pytest.mark.parametrize("order", [1, -1])
def test_a_channel_that_drops_out_is_missing_until_an_export_has_that_time(api, export, order):
    for path in [export(Q1, C1=[JAN], C2=[JAN]), export(Q2, C2=[MAY])][::order]:
        run = api.import_(path)
    assert [gap["reason"] for gap in run.known_gaps] == [MISSING]
    assert api.coverage("C1").channels[0].gaps[0].message.endswith("missing since 1 April 2024")
    assert api.import_(export(Q3, C1=[AUG], C2=[AUG])).outcome == "partial"
    assert gaps(api) == [("not_exported", "2024-04-01", "2024-07-01")]
    assert api.import_(export(Q2, C1=[MAY], C2=[MAY])).outcome == "clean"


def test_a_fetch_closes_it(api, export, tmp_path):
    api.import_([export(Q1, C1=[JAN], C2=[JAN]), export(Q2, C2=[MAY])])
    assert api.import_(fetched(tmp_path / "backup", "2024-08-01", C1=[JAN, MAY])).outcome == "clean"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"C1": [JAN]}, {"own": False}),
        ({"G1": [JAN]}, {}),
        ({"C1": [JAN], "entries": {"C1": {"is_archived": True}}}, {}),
        ({"C1": [], "entries": {"C1": {"created": T0 + AUG}}}, {}),
        ({"C1": [JAN]}, {"C1": [], "entries": {"C1": {"name": "renamed"}}}),
    ],
    ids=["slackdump's", "public only", "archived", "created later", "renamed"],
)
def test_a_channel_that_need_not_be_listed_is_not_missing(api, export, first, second):
    paths = [export(Q1, C2=[JAN], **first), export(Q2, C2=[MAY], **second)]
    assert api.import_(paths).outcome == "clean"


def test_a_silence_is_unverified_until_another_source_has_that_time(api, export):
    assert api.import_(export(YEARS, created="2018-01-01", C1=JUNE, C2=[])).outcome == "clean"
    assert gaps(api) == gaps(api, "C2") == [("older_than_retention", "2019-01-01", "2024-06-01")]
    api.import_(export("2019-01-01 2020-12-31", created="2018-01-01", C1=[on("2019-01-01")], C2=[]))
    assert gaps(api, "C2") == [("older_than_retention", "2021-01-01", "2024-06-01")]


@pytest.mark.parametrize(
    ("name", "created", "messages"),
    [
        (YEARS, "2024-06-01", JUNE),
        ("2024-06-01 2024-06-30", "2019-01-01", JUNE[8:]),
        ("2024-06-01 2024-06-30", "2019-01-01", JUNE[-2:]),
        ("2024-01-01 2024-12-31", "2019-01-01", [MAY, AUG]),
    ],
    ids=["first days", "a quiet week", "a quiet month", "a quiet year"],
)
def test_an_ordinary_silence_is_believed(api, export, name, created, messages):
    api.import_(export(name, created=created, C1=messages))
    assert gaps(api) == []


def test_a_short_silence_that_ends_90_days_before_the_export_is_not(api, export):
    canvases = {"canvases.json": [{"id": "F1", "export_timestamp": T0 + on("2024-04-10")}]}
    api.import_(export(Q1, created="2019-01-01", extra=canvases, C1=daily("2024-01-11", 80)))
    assert gaps(api) == [("older_than_retention", "2024-01-01", "2024-01-11")]


def test_a_skipped_export_is_one_gap(api, export):
    api.import_(export(Q1, C1=daily("2024-01-01", 91)))
    api.import_(export(Q3, C1=daily("2024-07-01", 92)))
    assert [cause for cause, *_ in gaps(api)] == ["not_exported"]


def test_a_few_messages_that_the_free_plan_would_leave_are_not_believed(api, export):
    api.import_(export("2024-01-01 2024-09-30", created="2019-01-01", C1=[AUG]))
    assert gaps(api) == [("older_than_retention", "2024-01-01", "2024-08-15")]


def test_a_first_fetch_of_a_free_workspace(api, export, tmp_path):
    main = fetched(tmp_path / "main", "2024-07-01", C1=daily("2024-04-02", 90), C2=[MAY])
    hidden = [("older_than_retention", "2019-01-01", "2024-04-02")]
    assert (api.collect(main).outcome, gaps(api), gaps(api, "C2")) == ("clean", hidden, hidden)
    # Neither of these can see further back.
    api.backfill("C2", fetched(tmp_path / "again", "2024-07-02", "archive|C2", C2=[MAY]))
    api.import_(export(YEARS, created="2019-01-01", C1=JUNE, C2=[]))
    assert gaps(api) == gaps(api, "C2") == hidden
    paid = fetched(tmp_path / "paid", "2024-07-03", "archive|C2", C2=[on("2019-01-01"), MAY])
    api.backfill("C2", paid)
    assert (gaps(api), gaps(api, "C2")) == (hidden, [])


def test_a_fetch_of_one_quiet_channel_is_believed(api, tmp_path):
    api.collect(fetched(tmp_path / "main", "2024-07-01", "archive|C1", C1=[MAY]))
    assert gaps(api) == []


def test_a_rebuilt_archive_does_not_cast_doubt_on_what_was_fetched_before(api, tmp_path):
    api.collect(fetched(tmp_path / "main", "2024-06-10", C1=[on("2019-01-01"), MAY]))
    shutil.rmtree(tmp_path / "main")
    api.collect(fetched(tmp_path / "main", "2024-07-01", C1=JUNE))
    assert gaps(api) == []


LINK = f"https://acme.slack.com/archives/C1/p{ts(FEB).replace('.', '')}"
SIGNS = {
    "pin": {"entries": {"C1": {"pins": [{"id": ts(FEB)}]}}},
    "topic": {"entries": {"C1": {"topic": {"last_set": T0 + FEB}}}},
    "share": {"C2": [msg(FEB + 2 * DAY, attachments=[{"channel_id": "C1", "ts": ts(FEB)}])]},
    "link": {"C2": [msg(FEB + 2 * DAY, attachments=[{"from_url": LINK}])]},
}


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("zone", [UTC, timezone(timedelta(hours=-8))])
def test_a_lost_day_that_the_export_shows(api, export, sign, zone):
    others = [JAN - 11 * 3_600, JAN - 3 * 3_600]
    run = api.import_(export(Q1, zone=zone, C1=others, **SIGNS[sign]))
    [(cause, since, until)] = gaps(api)
    assert "2024-02-14" <= since <= "2024-02-15" < until <= "2024-02-16"
    expected = ("partial", "export_damaged") if sign == "pin" else ("clean", "day_in_doubt")
    assert (run.outcome, cause) == expected
    api.import_(export(Q1, zone=zone, C1=[*others, JAN + DAY]))
    assert [gap[0] for gap in gaps(api)] == [cause], "that one lacks the day too"
    assert api.import_(export(Q1, zone=zone, C1=[*others, FEB])).outcome == "clean"
    assert gaps(api) == []


@pytest.mark.parametrize("sign", SIGNS)
def test_a_message_that_is_absent_from_a_day_with_others_was_deleted(api, export, sign):
    assert api.import_(export(Q1, C1=[FEB + 60], **SIGNS[sign])).outcome == "clean"
    assert gaps(api) == []


def test_a_purpose_that_came_with_the_channel_shows_nothing(api, export):
    api.import_(export(Q1, C1=[FEB], entries={"C1": {"purpose": {"last_set": T0 + on(Q1[:10])}}}))
    assert gaps(api) == []


def test_a_channel_that_never_has_notices_shows_nothing_by_its_topic(api, export):
    api.import_(export(Q1, C1=range(JAN, JAN + 100), **SIGNS["topic"]))
    assert gaps(api) == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_lost_folder_that_another_export_shows(api, export, order):
    whole = export(Q1, created="2023-01-01", C1=[], C2=[JAN])
    february = export("2024-02-01 2024-02-29", created="2023-01-01", C1=[FEB])
    for path in [whole, february][::order]:
        assert api.import_(path).outcome == "clean"
    assert sorted(gaps(api)) == [
        ("day_in_doubt", "2024-01-01", "2024-02-01"),
        ("day_in_doubt", "2024-03-01", "2024-04-01"),
    ]


def test_a_channel_whose_whole_window_is_damaged_has_no_threads_only_gap(api, export):
    api.import_(export(Q1, C1=[JAN], extra={"name-c1/broken.json": b'[{"ts": "1705320000.1", '}))
    assert {gap[0] for gap in gaps(api)} == {"export_damaged", "between_exports"}


@pytest.fixture
def backfilled(api, tmp_path):
    fetch(tmp_path / "main", C1=[1])
    fetch(tmp_path / "backup", C2=[2])
    api.collect(tmp_path / "main")
    api.backfill("C2", tmp_path / "backup")
    [folder] = (path for path in (tmp_path / "main-scoped").iterdir() if path.is_dir())
    return str(folder)


def test_removing_from_a_copy_of_a_store_leaves_the_originals_backfills(api, backfilled, tmp_path):
    copy = Highwater(shutil.copy(tmp_path / "store.sqlite", tmp_path / "copy.sqlite"))
    assert backfilled in copy.remove().kept
    assert api.collect().outcome == "clean"
    assert api.remove().deleted == [backfilled]


def test_a_backfill_of_two_stores_goes_with_the_last(api, backfilled, tmp_path):
    other = Highwater(tmp_path / "other.sqlite")
    other.collect(tmp_path / "main")
    other.backfill("C2", tmp_path / "backup")
    assert (api.remove().deleted, other.remove().deleted) == ([], [backfilled])
