"""Exports add up, and each covers a window."""

import itertools
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta, timezone

import pytest

from fixtures.archive import T0, Archive, fetch, msg, thread, ts
from fixtures.export import export_files, write_folder, write_zip
from highwater import Error, Highwater
from tests.support import INCOMPLETE, eventually

# Seconds after T0 of noon on the 15th of some months of 2024.
JAN, FEB, JUN, DEC = (1_705_320_000 + days * 86_400 - T0 for days in (0, 31, 152, 335))
JANUARY, DECEMBER = "Jan 1 2024 - Jan 31 2024", "Dec 1 2024 - Dec 31 2024"
BETWEEN = "Feb 1 2024 - Nov 30 2024"


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.fixture
def export(tmp_path):
    def write(name, team="T0001", **channels):
        path = tmp_path / f"Acme Slack export {name}.zip"
        return write_zip(path, export_files(channels.items(), team))

    return write


def texts(api):
    return [message.text for message in api.messages(limit=9999).data]


def judged(api, month, channel="C1"):
    """The verdict and the causes for ten days of a month."""
    [row] = api.coverage(channel, since=f"{month}-10", until=f"{month}-20").channels
    return row.verdict, *(gap.cause for gap in row.gaps)


def test_the_command(highwater, export):
    path = export(JANUARY, C1=[JAN, *thread(JAN + 1, JAN + 2)])
    run = highwater.json("import", path)
    window = {"since": "2024-01-01T00:00:00.000Z", "until": "2024-02-01T00:00:00.000Z"}
    assert run["sources"] == [{"path": str(path), "format": "export", "messages": 3, **window}]
    assert "3 messages from 1 January 2024 to 1 February 2024\nclean: 0 records" in highwater(
        "import", path
    )
    path.unlink()
    assert highwater.json("collect", "--full")["records"] == run["records"]
    assert highwater.json("audit")["channels"][0]["archived"] == 3
    assert "mend: highwater import OTHER_EXPORT" in highwater("search", "zebra", status=3)


@pytest.mark.parametrize(
    ("name", "given", "since", "until"),
    [
        ("Jan 1 2024 - Jan 31 2024 (1)", {}, "2024-01-01T00:00", "2024-02-01T00:00"),
        (
            "Jan_1_2024_-_Jan_31_2024",
            {"since": "2023-06-01"},
            "2023-06-01T00:00",
            "2024-02-01T00:00",
        ),
        ("Mar 3 2024", {}, "2024-01-15T12:00", "2024-01-15T12:01"),
        (
            "Jan 31 2024 - Jan 1 2024",
            {"until": "2024-03-01"},
            "2024-01-15T12:00",
            "2024-03-01T00:00",
        ),
    ],
)
def test_its_window(api, export, name, given, since, until):
    [source] = api.import_(export(name, C1=[JAN], C2=[JAN + 60]), **given).sources
    assert (source.since[:16], source.until[:16]) == (since, until)


def test_time_between_stated_windows_is_a_gap_until_an_export_fills_it(api, export):
    run = api.import_([export(DECEMBER, C1=[DEC], C2=[]), export(JANUARY, C1=[JAN], C2=[])])
    assert [(gap["reason"], gap["diagnostics"]["count"]) for gap in run.known_gaps] == [
        (INCOMPLETE, 2)
    ]
    assert [judged(api, month) for month in ("2023-12", "2024-01", "2024-06", "2025-02")] == [
        ("incomplete", "before_archive"),
        ("complete",),
        ("incomplete", "not_exported"),
        ("stale", "after_last_fetch"),
    ]
    assert api.collect().outcome == "partial"
    # C2 is absent from this one, which raises no alarm and proves nothing.
    remedy = api.open_gaps().channels[0].gaps[0].remedy
    assert api.mend(remedy, export(BETWEEN, C1=[FEB])).outcome == "clean"
    assert judged(api, "2024-06") == ("complete",)
    assert judged(api, "2024-06", "C2") == ("unverified", "between_exports")


@pytest.mark.parametrize("converted", [False, True])
def test_time_between_inferred_windows_is_unverified(api, export, slack, converted):
    for month in (JAN, DEC):
        if converted:
            shutil.rmtree(slack.main, ignore_errors=True)
            with Archive(slack.main, mode="convert") as archive:
                archive.channel("C1", [month], created=1)
        run = api.collect(slack.main) if converted else api.import_(export(month, C1=[month]))
        assert run.outcome == "clean"
    assert judged(api, "2024-06") == ("unverified", "between_exports")
    assert judged(api, "2023-12") == ("incomplete", "before_archive")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_order_gives_the_same_store(api, export, order):
    def liked(*users):
        return msg(JAN, reactions=[{"name": "tada", "users": users}])

    real, hidden = (
        {"id": "F1", "mode": "hosted", "name": "a.pdf"},
        {"id": "F1", "mode": "tombstone"},
    )
    edited = msg(JAN + 1, "edited", edited={"ts": ts(FEB)}, files=[hidden])
    exports = [
        export("0", C1=[liked("U1"), msg(JAN + 1, files=[real])]),
        export("1", C1=[liked("U1", "U2"), edited, JUN]),
        export("2", C1=[liked("U1"), edited, DEC]),
    ]
    assert {api.import_(exports[n]).outcome for n in order} == {"clean"}
    assert texts(api) == [f"message {JAN}", "edited", f"message {JUN}", f"message {DEC}"]
    assert [record.data["user_id"] for record in api.records("reactions").data] == ["U1"]
    assert len(api.messages(grep="a.pdf").data) == 1


@pytest.mark.parametrize("first", ["archive", "export"])
def test_beside_an_archive_that_slack_had_cut_short(api, export, slack, first):
    fetch(slack.main, C1=[DEC], C2=[DEC])
    steps = [lambda: api.collect(slack.main), lambda: api.import_(export(JANUARY, C1=[JAN], C3=[]))]
    assert [step().outcome for step in steps[:: 1 if first == "archive" else -1]] == ["clean"] * 2
    fetch(slack.main, C1=[DEC + 1], C2=[])
    assert (api.collect().outcome, len(texts(api))) == ("clean", 4)
    assert judged(api, "2024-01") == ("complete",)
    assert judged(api, "2024-06") == ("unverified", "between_exports")


def test_seventy_overlapping_exports_are_stored_once(api, export, tmp_path):
    def with_token(n, token):
        return msg(
            n * 3600, files=[{"id": f"F{n}", "url_private": f"https://x.y/a?t=xoxe-{token}"}]
        )

    paths = [export(n, C1=[with_token(i, n) for i in range(n, n + 30)]) for n in range(70)]
    assert (api.import_(paths).outcome, len(texts(api))) == ("clean", 99)
    with closing(
        sqlite3.connect(tmp_path / "store-imports/default/exports/slackdump.sqlite")
    ) as db:
        tables = ("MESSAGE", "FILE", "S_USER", "CHANNEL", "CHANNEL_USER")
        counts = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
    assert counts == [99, 99, 2, 1, 1]


def test_a_database_is_imported_with_all_its_channels(api, export, slack):
    fetch(slack.main, C1=[1], C2=[2])
    run = api.import_([slack.main, export(JANUARY, C1=[JAN])])
    assert [(s.format, s.messages) for s in run.sources] == [("database", 2), ("export", 1)]
    assert api.import_(slack.main).records == 0
    shutil.rmtree(slack.main)
    assert (api.collect().outcome, len(texts(api))) == ("clean", 3)


@pytest.mark.parametrize("known_from", ["archive", "export", "converted", "the same command"])
def test_another_workspace_is_refused_and_nothing_is_kept(api, export, slack, known_from):
    if known_from == "export":
        api.import_(export("first", C1=[1]))
    elif known_from != "the same command":
        with Archive(slack.main, mode="convert" if known_from == "converted" else None) as archive:
            archive.channel("C1", [1])
        api.collect(slack.main)
    before = texts(api)
    with pytest.raises(Error, match="another workspace"):
        api.import_([export("ours", C1=[2]), export("theirs", "T0OTHER", C9=[3])])
    api.import_(export("later", C1=[4]))
    assert texts(api) == [*before, "message 4"]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("teams", [("T1", None), (None, "T1"), (None, None)])
def test_without_a_team_the_general_channel_tells_the_workspace(api, tmp_path, teams, together):
    def export(team, general, number):
        files = [
            ("channels.json", [{"id": general, "name": "general", "is_general": True}]),
            ("general/2023-11-14.json", [msg(number, team=team)]),
        ]
        return write_zip(tmp_path / f"{number}.zip", files)

    ours = export(teams[0], "C1", 1)
    if not together:
        api.import_(ours)
    with pytest.raises(Error, match=r"another workspace \(general channel C9\)"):
        api.import_([ours] * together + [export(teams[1], "C9", 2)])
    api.import_([ours, export(teams[1], "C1", 3)])
    assert texts(api) == ["message 1", "message 3"]


def test_any_general_channel_of_a_grid_export_will_do(api, tmp_path):
    indexes = [[{"id": id, "name": "general", "is_general": True}] for id in ("C1", "C7")]
    grid = [(f"teams/{n}/channels.json", index) for n, index in enumerate(indexes)]
    grid.append(("org_users.json", [{"id": "U1", "team_id": "T1"}]))
    api.import_(write_zip(tmp_path / f"grid {JANUARY}.zip", grid))
    for n, index in enumerate(indexes):
        files = [("channels.json", index), ("general/2024-01-15.json", [msg(JAN + n, team=None)])]
        api.import_(write_zip(tmp_path / f"{n}.zip", files))
    assert len(texts(api)) == 2


def test_collect_backfill_and_audit_take_an_export(api, export, slack, tmp_path):
    folder = write_folder(tmp_path / "unpacked", export_files({"C1": [1]}.items()))
    assert api.collect(folder).outcome == "clean"
    write_folder(folder, export_files({"C1": [1, 2]}.items()))
    api.collect()
    shutil.rmtree(folder)
    assert (api.collect().outcome, len(texts(api))) == ("clean", 2)
    other = export("other", C1=[1], C2=[3], C3=[4])
    assert api.audit(other).absent == 2
    assert api.backfill("name-c2", other).outcome == "clean"
    assert (texts(api)[-1], api.audit(other).absent, api.audit().absent) == ("message 3", 1, 0)
    with pytest.raises(Error, match="holds no messages of C9"):
        api.backfill("C9", other)


def test_the_connector_takes_one_export_after_another(slack, export):
    for name, number in ((JANUARY, JAN), (BETWEEN, JUN)):
        slack.environment["SLACK_ARCHIVE"] = str(export(name, C1=[number]))
        result = slack.run()
        assert (result.sent, result.gaps, slack.run().quiet) == ({"C1": [number]}, {}, True)


@pytest.mark.parametrize("is_first", [True, False])
def test_an_import_that_is_killed_leaves_no_half_source(cli, api, export, tmp_path, is_first):
    if not is_first:
        api.import_(export("first", C1=[0]))
    large = export("large", C1=[msg(n, f"{n} " * 999) for n in range(1, 9_000)])
    growing = ".exports/slackdump.sqlite" if is_first else "exports/slackdump.sqlite-wal"
    file = tmp_path / "store-imports/default" / growing
    with subprocess.Popen(cli.words("import", large), stdout=subprocess.DEVNULL) as process:
        eventually(
            lambda: process.poll() is not None or (file.exists() and file.stat().st_size > 1e6)
        )
        process.kill()
    api.import_(export("last", C1=[10_000]))
    assert len(texts(api)) - (not is_first) in (1, 9_000)


def test_after_a_first_run_that_failed(api, export, tmp_path):
    assert api.collect(tmp_path / "mistyped").failure
    assert (api.import_(export("one", C1=[1])).outcome, api.collect().outcome) == ("clean", "clean")


@pytest.mark.parametrize("live_first", [True, False])
def test_beside_live_collection(cli, api, world, slack, export, live_first):
    steps = [["collect", "--live"], ["import", export("one", C1=[0], C7=[1])]]
    for words in (*steps[:: 1 if live_first else -1], ["collect"]):
        cli(*words, variables=slack.environment)
    world.set("C1", [1, 2, 3])
    cli("collect", variables=slack.environment)
    assert len(texts(api)) == 5


@pytest.mark.parametrize("messages", [[JAN], []])
def test_a_mistyped_window_can_be_corrected(api, export, messages):
    path = export("one", C1=messages)
    for since, verdict in (("2023-12-01", "complete"), ("2024-01-01", "incomplete")):
        api.import_(path, since=since, until="2024-02")
        assert judged(api, "2023-12")[0] == verdict


def test_a_misnamed_export_is_corrected_under_any_name_and_stays_so(cli, api, export):
    misnamed = export("Jan 1 2024 - Dec 31 2024", C1=[JAN])
    api.import_(misnamed)
    renamed = export(JANUARY, C1=[JAN])
    assert "also count from 2024-01-01 to 2025-01-01" in cli("import", renamed)
    assert api.import_(renamed, since="2024-01", until="2024-02").sources[0].note is None
    assert judged(api, "2024-06") == ("stale", "after_last_fetch")
    assert api.import_(misnamed).sources[0].until.startswith("2024-02-01")
    assert judged(api, "2024-06") == ("stale", "after_last_fetch")


def test_quiet_months_add_up_although_their_files_are_the_same(api, export):
    for since, until in (("2024-01", "2024-02"), ("2024-02", "2024-03")):
        assert api.import_(export(since, C1=[]), since=since, until=until).sources[0].note is None
    assert judged(api, "2024-01") == judged(api, "2024-02") == ("complete",)


def test_dates_in_the_name_of_an_empty_export_prove_nothing_and_raise_no_alarm(api, export):
    empty = export(BETWEEN, C1=[])
    run = api.import_([export(JANUARY, C1=[JAN]), empty, export(DECEMBER, C1=[DEC])])
    assert (run.outcome, "proves nothing" in run.sources[1].note) == ("clean", True)
    assert judged(api, "2024-06") == ("unverified", "between_exports")
    api.import_(empty, since="2024-02", until="2024-12")
    assert judged(api, "2024-06") == ("complete",)


def test_a_quiet_channel_is_backfilled_from_an_export_with_other_messages(api, export):
    api.import_([export(JANUARY, C1=[JAN], C2=[]), export(DECEMBER, C1=[DEC], C2=[])])
    api.backfill("C1", export(BETWEEN, C1=[], C2=[JUN]))
    assert judged(api, "2024-06") == ("complete",)


def test_no_alarm_for_time_before_a_channel_was_made(api, tmp_path):
    for name, messages in ((JANUARY, []), (DECEMBER, [DEC])):
        files = export_files([("C1", messages)], created=T0 + DEC)
        assert api.import_(write_zip(tmp_path / f"{name}.zip", files)).outcome == "clean"


def test_no_alarm_for_a_reply_between_inferred_windows(api, export):
    exports = [export("a", C1=thread(JAN, JUN)[:1]), export("b", C1=[DEC])]
    assert api.import_(exports).outcome == "clean"


def test_a_backfill_from_an_export_leaves_other_channels_gaps_open(api, export):
    api.import_([export(JANUARY, C1=[JAN], C2=[]), export(DECEMBER, C1=[DEC], C2=[])])
    run = api.backfill("C1", export(BETWEEN, C1=[JUN], C2=[JUN]))
    assert run.known_gaps[0]["diagnostics"]["channel_ids"] == ["C2"]


def verdict(api, since, until):
    return api.coverage(since=f"2024-{since}", until=f"2024-{until}").verdict


def test_named_days_of_another_time_zone_count_only_where_they_are_sure(api, tmp_path):
    def add(name, noon):
        evening = noon + 14 * 3600
        files = export_files([("C1", [evening])], zone=timezone(timedelta(hours=-8)))
        assert api.import_(write_zip(tmp_path / f"{name}.zip", files)).outcome == "clean"

    add(JANUARY, JAN)
    assert verdict(api, "01-01T00:00", "01-01T08:00") == "incomplete"
    assert verdict(api, "01-01T12:00", "01-30T10:00") == "complete"
    assert verdict(api, "01-31", "02-01") == "stale"
    add(BETWEEN, JUN)
    add("Jan 14 2024 - Jan 17 2024", JAN)
    assert verdict(api, "01-31", "02-02") == "complete"


def test_an_export_made_during_its_last_day_counts_up_to_its_last_message(api, export, tmp_path):
    last = JAN + 16 * 86_400
    folder = write_folder(tmp_path / JANUARY, export_files([("C1", [JAN, last])]))
    os.utime(folder / "users.json", (T0 + last + 60,) * 2)
    assert api.import_([folder, export(BETWEEN, C1=[JUN])]).outcome == "clean"
    assert verdict(api, "01-01", "01-31T12:00") == verdict(api, "02-01", "03-01") == "complete"
    assert verdict(api, "01-31T13:00", "02-01") == "unverified"


@pytest.mark.parametrize("order", list(itertools.permutations(["private", "public", "converted"])))
def test_private_stays_private_and_a_former_name_still_works(api, tmp_path, slack, order):
    paths = {"converted": slack.main}
    for name, index in (("private", "groups.json"), ("public", "channels.json")):
        files = [(index, [{"id": "C1", "name": name}]), (f"{name}/2024-01-15.json", [msg(JAN)])]
        paths[name] = write_zip(tmp_path / f"{name} {JANUARY}.zip", files)
    with Archive(slack.main, mode="convert") as archive:
        archive.channel("C1", [DEC])
    for name in order:
        api.import_(paths[name])
    assert [record.data["is_private"] for record in api.records("channels").data] == [True]
    assert len(api.messages(["private", "public", "c1"]).data) == 2


def test_each_workspace_of_a_grid_export_is_accepted_afterwards(api, export, tmp_path):
    people = [{"id": f"U{n}", "team_id": team} for n, team in enumerate(["T1", "T1", "T2"])]
    files = [*export_files([("C1", [1])], "T1"), ("org_users.json", people)]
    api.import_(
        [
            export("a", "T1", C1=[1]),
            export("b", "T2", C2=[1]),
            write_zip(tmp_path / "grid.zip", files),
        ]
    )
    assert api.import_(export("small", "T2", C2=[2])).outcome == "clean"
    with pytest.raises(Error, match="another workspace"):
        api.import_(export("other", "T3", C3=[3]))


def test_an_export_made_weeks_early_joins_no_later_one(api, export, tmp_path):
    folder = write_folder(tmp_path / "Jan 1 2024 - Nov 30 2024", export_files([("C1", [JAN])]))
    os.utime(folder / "users.json", (T0 + FEB,) * 2)
    api.import_([folder, export("Nov 29 2024 - Dec 31 2024", C1=[DEC])])
    assert judged(api, "2024-06") == ("unverified", "between_exports")


@pytest.mark.parametrize("order", [1, -1])
def test_pins_are_put_on_their_messages(api, export, tmp_path, order):
    pins = [{"id": id} for id in (ts(JAN), ts(DEC), "F1")]
    day = [msg(DEC), msg(DEC + 1, file={"id": "F1"}), msg(DEC + 2)]
    files = [
        ("channels.json", [{"id": "C1", "name": "a", "pins": pins}]),
        ("a/2024-12-15.json", day),
    ]
    for path in [export("old", C1=[JAN]), write_zip(tmp_path / "new.zip", files)][::order]:
        api.import_(path)
    found = api.search("has:pin", sort="newest").data
    assert [hit.ts for hit in found] == [ts(DEC + 1), ts(DEC), ts(JAN)]


def test_a_channel_made_inside_the_window_must_have_a_folder(api, tmp_path):
    files = export_files([("C1", [JAN]), ("C2", [])], created=T0 + JAN)
    assert api.import_(write_zip(tmp_path / f"{JANUARY}.zip", files)).outcome == "clean"
    assert [judged(api, "2024-01", c)[0] for c in ("C1", "C2")] == ["complete", "unverified"]


def test_asking_for_an_unlisted_folder_names_the_cause(api, tmp_path):
    files = [*export_files([("C1", [1])]), ("Docker/2023-11-14.json", [msg(2)])]
    api.import_(write_zip(tmp_path / "a.zip", files))
    with pytest.raises(Error, match="its index does not list"):
        api.search("in:#docker")


def test_of_two_copies_in_one_export_the_last_wins_however_often_they_come(api, export):
    copies = [msg(JAN, "first"), msg(JAN, "last")]
    api.import_(export(JANUARY, C1=copies))
    api.import_(export("Jan 1 2024 - Dec 31 2024", C1=[*copies, msg(DEC, "later")]))
    assert texts(api) == ["last", "later"]


def test_of_a_file_in_two_channels_the_copy_that_is_read_last_wins(api, export):
    def sharing(n, id, name):
        return msg(n, files=[{"id": id, "name": name, "mode": "hosted"}])

    others = [sharing(JAN + 2, "F2", "a.txt"), sharing(JAN + 3, "F2", "b.txt")]
    later = [sharing(JAN + 1, "F1", "final.txt"), *others]
    api.import_(export(JANUARY, C1=[sharing(JAN, "F1", "draft.txt")], C2=later))
    assert {file.id: file.name for file in api.files().data} == {"F1": "final.txt", "F2": "b.txt"}


def test_each_channel_keeps_an_earlier_version_that_another_has_too(api, export):
    said = {"original_ts": ts(JAN), "previous": {"text": "announcement"}}
    log = [msg(JAN + 9, "", subtype="message_deleted", **said)]
    api.import_(export(JANUARY, C1=log, C2=log))
    first = [api.history(f"{channel}:{ts(JAN)}").data[0].text for channel in ("C1", "C2")]
    assert first == ["announcement"] * 2
