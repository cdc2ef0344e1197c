"""What lies in an export's folders today, and what copying and zipping make of it."""

import json
import os
import sqlite3
import unicodedata
from contextlib import closing
from unittest.mock import patch

import pytest

from fixtures.archive import T0, msg, ts
from fixtures.export import export_files, write_folder, write_zip
from highwater import Error, Highwater

DAY = 86_400
SECOND_DAY = "name-c1/2023-11-15.json"
NOVEMBER = "Acme Slack export Nov 1 2023 - Nov 30 2023"
CANVAS = {"id": "F0CANVAS", "title": "Runbook", "mode": "quip", "is_public": True}


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.fixture(params=[write_zip, write_folder])
def take(request, api, tmp_path):
    """Imports files, once as a ZIP and once as a folder."""
    paths = (tmp_path / f"export{n}" for n in range(9))
    return lambda files: api.import_(request.param(next(paths), files.items()))


def files(*messages):
    return dict(export_files([("C1", messages)], created=T0))


def texts(api, *channels):
    return [message.text for message in api.messages(channels).data]


def test_a_canvas_beside_the_days_is_a_file_of_the_channel(api, take):
    linked = CANVAS | {"url_private_download": "https://files.slack.com/c?token=xoxe-1-2-3"}
    lists = {"canvases.json": [linked], "lists.json": [""], "huddle_transcripts.json": [""]}
    run = take(files(1) | lists | {"name-c1/canvas_in_the_conversation.json": [linked]})
    assert (run.outcome, run.sources[0].note) == ("clean", None)
    [canvas] = api.records("canvases", {"channel_id": "name-c1"}).data
    assert canvas.data["url_private"] == "https://files.slack.com/c"
    assert api.search("anything").coverage.verdict == "complete"


@pytest.mark.parametrize("content", [b"[{", {"a": 1}, [1, 2], {"meta": {"ts": 1}}])
def test_another_file_beside_the_days_is_named_and_is_no_damage(take, content):
    run = take(files(1) | {"name-c1/bookmarks.json": content})
    assert (run.outcome, "name-c1/bookmarks.json" in run.sources[0].note) == ("clean", True)


@pytest.mark.parametrize(
    "folder", ["FC_F0CANVAS_Run_book", "FC:F0CANVAS:Old", "fc-f0canvas-", "FC:F0CANVAS:Q1/Q2 plan"]
)
@pytest.mark.parametrize("is_public", [True, False])
def test_comments_on_a_canvas_are_a_conversation(api, take, folder, is_public):
    index = [{"id": "C0CANVAS", "name": "FC:F0CANVAS:Old", "created": T0}]
    run = take(
        files(1)
        | {"file_conversations.json": index, f"{folder}/2023-11-14.json": [msg(2, "reword it")]}
        | {"canvases.json": [CANVAS | {"is_public": is_public}]}
    )
    [hit] = api.search("reword in:runbook").data
    assert (run.outcome, hit.channel_name) == ("clean", "Runbook")
    assert api.channels("runbook").data[0].kind == "file_conversation"
    assert api.showing_only(public=True).search("reword").total == is_public


def test_a_canvas_with_a_channels_name_leaves_that_name_to_the_channel(api, take):
    index = [{"id": "C0CANVAS", "name": "FC:F0CANVAS:name-c1"}]
    take(files(1) | {"file_conversations.json": index})
    assert texts(api, "name-c1") == ["message 1"]


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("café", unicodedata.normalize("NFD", "CAFÉ")),
        ("ｄｅｖ①", "dev1"),
        ("ガイド", "ｶﾞｲﾄﾞ"),
        ("q&a: ops?", "q_a_ ops_"),
        ("notes...", "notes"),
    ],
)
def test_a_respelled_folder_finds_its_channel(api, take, name, folder):
    index = [{"id": "C1", "name": name, "created": T0}]
    run = take({"channels.json": index, f"{folder}/2023-11-14.json": [msg(1)]})
    assert (run.outcome, texts(api, "C1")) == ("clean", ["message 1"])


def test_names_that_differ_only_in_punctuation_stay_apart(api, take):
    index = [{"id": "C1", "name": "meetup"}, {"id": "C2", "name": "meetup-"}]
    days = {"meetup/2023-11-14.json": [msg(1)], "meetup_/2023-11-14.json": [msg(2)]}
    assert take({"channels.json": index} | days).outcome == "clean"
    assert (texts(api, "C1"), texts(api, "C2")) == (["message 1"], ["message 2"])


def test_a_folder_that_two_channels_match_is_given_to_neither(api, take):
    index = [{"id": "C1", "name": "a.b"}, {"id": "C2", "name": "a-b"}]
    assert take({"channels.json": index, "a_b/2023-11-14.json": [msg(1)]}).outcome == "partial"
    assert "'a_b' could be the folder of C1 or C2" in api.gaps()[0].message
    assert texts(api) == []


def test_garbled_folder_names_call_for_the_original_zip(api, take):
    garbled = "開発".encode().decode("cp437")
    take({"channels.json": [{"id": "C1", "name": "開発"}], f"{garbled}/2023-11-14.json": [msg(1)]})
    assert "Import the original ZIP" in api.gaps()[0].message


@pytest.mark.parametrize(
    "name",
    [
        *("2023-11-15.JSON", "2023-11-15.json.txt", "2023-11-15.txt", "2023-11-15"),
        *("Copy of 2023-11-15.json", "2023_11_15.json", "nov15.JSON"),
        *("2023-11-15 (1).txt", "2023-11-15.bak", "2023-11-15.jso", "2023-11-15.x", "nov15.txt"),
    ],
)
def test_what_is_plainly_a_day_is_read(api, take, name):
    run = take(files(1) | {f"name-c1/{name}": [msg(DAY)]})
    assert (run.outcome, len(texts(api))) == ("clean", 2)


CAFE = json.dumps([msg(DAY, "Café")], ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".2023-11-15.json.icloud", b"bplist00", "iCloud's placeholder"),
        (".2023-11-15.txt.icloud", b"bplist00", "iCloud's placeholder"),
        (".15 November.json.icloud", b"bplist00", "iCloud's placeholder"),
        ("2023-11-15.json.rtf", rb"{\rtf1", "not a whole JSON list"),
        ("2023-11-15.zip", b"PK", "ZIP that has not been unpacked"),
        ("2023-11-15 (conflicted copy).json", b"", "not a whole JSON list"),
        ("2023-11-15.json", CAFE.encode("cp1252"), "not UTF-8"),
        ("2023-11-15.json", CAFE.encode("utf-16"), "not UTF-8"),
        ("nov15.json", CAFE.encode("cp1252"), "not UTF-8"),
        ("2023-11-15.json.gz", b"\x1f\x8b\x08", "not UTF-8"),
        ("2023-11-15.json", b'[{"text": "no time"}]', "not messages"),
        ("2023-11-15.json", b"[{", "not a whole JSON list"),
    ],
)
def test_a_day_that_cannot_be_read_is_a_gap_that_names_it(api, take, name, content, cause):
    run = take(files(1, 9 * DAY) | {f"name-c1/{name}": content})
    coverage = api.search("café").coverage
    assert (run.outcome, coverage.verdict, len(texts(api))) == ("partial", "incomplete", 2)
    for told in (coverage.message, run.known_gaps[0]["message"]):
        assert (f"name-c1/{name}" in told, cause in told) == (True, True)
    assert take(files(1, msg(DAY, "Café"), 9 * DAY)).outcome == "clean"


def test_leftovers_beside_a_whole_day_are_no_damage_and_do_not_win(api, take):
    leftovers = {f"{SECOND_DAY}:Zone.Identifier": b"[Zone]", f"{SECOND_DAY}~": [msg(DAY, "old")]}
    leftovers["name-c1/.2023-11-15.json.icloud"] = leftovers[".name-c1.icloud"] = b"bplist00"
    assert take(files(1, DAY) | leftovers).outcome == "clean"
    assert texts(api) == ["message 1", f"message {DAY}"]


@pytest.mark.parametrize("name", ["2023-11-15 (1).json", "2023-11-15.json~"])
def test_a_second_file_of_a_day_that_cannot_be_read_is_a_gap(api, take, name):
    second = {SECOND_DAY: [], f"name-c1/{name}": CAFE.encode("cp1252")}
    assert take(files(1, 9 * DAY) | second).outcome == "partial"
    assert name in api.search("café").coverage.message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("2023-11-15.json", [msg(DAY)]),
        ("2023-11-15.txt", [msg(DAY)]),
        (".2023-11-15.json.icloud", b"bplist00"),
        (".name-c2.icloud", b"bplist00"),
        ("name-c2.zip", b"PK"),
    ],
)
def test_a_day_or_a_folders_stand_in_beside_the_index_is_a_gap(api, take, name, content):
    run = take(dict(export_files([("C1", [1, 9 * DAY]), ("C2", [])])) | {name: content})
    coverage = api.messages("C2", since="2023-11-15", until="2023-11-17").coverage
    assert (run.outcome, coverage.verdict) == ("partial", "incomplete")
    assert name in coverage.message
    assert take(dict(export_files([("C1", [1, 9 * DAY]), ("C2", [DAY])]))).outcome == "clean"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("Acme/name-c1/canvas 2023-11-15.json", [CANVAS | {"shares": [{"ts": ts(1)}]}, ""]),
        ("Acme/name-c1/report-2023-11-15.json", {"a": 1}),
        ("Acme/name-c1/2023-11-15.png", b"\x89PNG"),
        ("Acme/name-c1/2023-11-15 minutes.txt", b"We met"),
        ("Acme/name-c1/.canvas_in_the_conversation.json.icloud", b"bplist00"),
        ("Acme/2023-11-15.zip", b"PK"),
        ("Acme/huddle_transcripts.json", b""),
        ("Acme/canvases.json", b"[{"),
        ("old/2023-01-01.json", {"a": 1}),
        ("log-2023-01-01.json", b""),
    ],
)
def test_what_holds_no_messages_is_no_gap(api, take, name, content):
    wrapped = {f"Acme/{its_name}": its for its_name, its in files(1, 9 * DAY).items()}
    assert take(wrapped | {name: content}).outcome == "clean"
    assert api.search("anything").coverage.verdict == "complete"


@pytest.mark.parametrize("folder", ["dev-__", "dev-ops", "fc-finance-layoffs", "fc-frankfurt"])
def test_a_folder_goes_to_no_channel_that_only_resembles_it(api, take, folder):
    index = [
        {"id": f"C{n}", "name": name} for n, name in enumerate(["dev", "devops", "fc-finance"])
    ]
    run = take(
        {"channels.json": index, "groups.json": [{"id": "G1", "name": "dev-人事"}]}
        | {"dms.json": [{"id": "D1"}], "D1/2023-11-14.json": [msg(1), msg(3)]}
        | {f"{folder}/2023-11-14.json": [msg(2, "secret")]}
    )
    assert (run.outcome, api.search("secret").total) == ("partial", 0)
    assert api.coverage("G1").verdict == "unverified"


def test_an_export_whose_only_day_is_damaged_is_a_gap(api, take):
    assert take(files() | {SECOND_DAY: b""}).outcome == "partial"
    assert SECOND_DAY in api.gaps()[0].message


def test_a_link_that_leads_nowhere_is_named(api, tmp_path):
    folder = write_folder(tmp_path / "export", files(1).items())
    (folder / SECOND_DAY).symlink_to("gone")
    with pytest.raises(Error, match=SECOND_DAY):
        api.import_(folder)


def test_an_index_that_icloud_has_taken_away_is_named(take):
    with pytest.raises(Error, match=r"\.groups\.json\.icloud.* placeholder"):
        take(files(1) | {".groups.json.icloud": b"bplist00"})


def test_an_empty_export_proves_nothing_and_stops_nothing(cli, api, tmp_path):
    empty = write_zip(tmp_path / "empty.zip", export_files([("C1", []), ("C2", [])]))
    told = cli("import", empty, write_zip(tmp_path / "full.zip", files(1).items()))
    assert "empty.zip: export, 0 messages\n  It has no readable message" in told
    assert (texts(api), api.coverage("C2").verdict) == (["message 1"], "unverified")


def test_a_folder_of_zips_is_imported(api, tmp_path):
    (folder := tmp_path / "downloads/older").mkdir(parents=True)
    write_zip(folder / f"{NOVEMBER}.ZIP", files(1).items())
    write_zip(folder.parent / "later.zip", files(30 * DAY).items())
    (folder / "notes.txt").write_text("Mine")
    (folder / "2024-05-01.json").write_text("{}")
    sources = api.import_(folder.parent).sources
    assert [source.since[:10] for source in sources] == ["2023-12-14", "2023-11-01"]
    other = Highwater(tmp_path / "other.sqlite")
    other.collect(folder.parent)
    assert len(texts(other)) == len(texts(api)) == 2


def test_a_zip_inside_a_zip_is_named(api, tmp_path):
    inner = {"inner.zip": write_zip(tmp_path / "inner.zip", files(1).items()).read_bytes()}
    with pytest.raises(Error, match=r"outer\.zip: it has other ZIPs inside: 'inner\.zip'"):
        api.import_(write_zip(tmp_path / "outer.zip", inner.items()))
    run = api.import_(write_zip(tmp_path / "both.zip", (files(2) | inner).items()))
    assert "'inner.zip'" in run.sources[0].note


@pytest.mark.parametrize("messages", [[1], []])
def test_a_stray_file_leaves_the_dates_in_the_name(take, messages):
    wrapped = {f"{NOVEMBER}/{name}": content for name, content in files(*messages).items()}
    [source] = take(wrapped | {"notes.txt": b"Mine"}).sources
    assert (source.since[:10], source.until[:10]) == ("2023-11-01", "2023-12-01")


def made(seconds):
    return {"canvases.json": [CANVAS | {"export_timestamp": T0 + seconds}]}


def test_an_export_proves_nothing_after_it_was_made(api, tmp_path):
    api.import_(write_zip(tmp_path / f"{NOVEMBER}.zip", (files(1) | made(5 * DAY)).items()))
    assert api.coverage(until="2023-11-17").verdict == "complete"
    assert api.coverage(since="2023-11-20", until="2023-11-25").verdict == "stale"


@pytest.mark.parametrize("order", [1, -1])
def test_the_export_that_was_made_later_wins(api, tmp_path, order):
    for seconds in (DAY, 2 * DAY)[::order]:
        content = files(msg(1, f"as of {seconds}")) | made(seconds)
        api.import_(write_zip(tmp_path / f"{seconds}.zip", content.items()))
    assert texts(api) == [f"as of {2 * DAY}"]


def test_a_message_with_one_old_file_has_files(api, take):
    take(files(msg(1, file={"id": "F1", "mode": "hosted", "name": "a.png"}), 2))
    assert [(m.has_files, m.file_count) for m in api.messages().data] == [(True, 1), (False, 0)]


@pytest.mark.parametrize("dates", [{}, {"since": "2023-11-01", "until": "2023-12-01"}])
def test_an_export_that_an_earlier_release_read_is_read_again(api, tmp_path, dates):
    folder = write_folder(tmp_path / "export", files(1, DAY, 9 * DAY).items())
    day, whole = folder / SECOND_DAY, (folder / SECOND_DAY).read_bytes()
    day.write_bytes(b"?" * len(whole))
    stamp = day.stat().st_mtime_ns
    assert api.import_(folder, **dates).outcome == "partial"
    # The same files, as far as the archive can tell, of which more can now be read.
    day.write_bytes(whole)
    os.utime(day, ns=(stamp, stamp))
    assert api.import_(folder).outcome == "partial"
    with closing(sqlite3.connect(next(tmp_path.rglob("slackdump.sqlite")))) as db, db:
        db.execute("UPDATE EXPORT SET READER = 1")
    run = api.import_(folder)
    assert (run.outcome, run.sources[0].since[:10]) == ("clean", dates.get("since", "2023-11-14"))


def test_what_an_earlier_release_overlooked_closes_no_gap(api, take, tmp_path):
    take(files(1, 9 * DAY))
    with closing(sqlite3.connect(next(tmp_path.rglob("slackdump.sqlite")))) as db, db:
        db.execute("UPDATE EXPORT SET READER = 1")
    run = take(files(1, 9 * DAY) | {"name-c1/.2023-11-15.json.icloud": b"bplist00"})
    assert (run.outcome, api.search("anything").coverage.verdict) == ("partial", "incomplete")
    assert take(files(1, DAY, 9 * DAY)).outcome == "clean"


def test_an_old_sqlite_is_named(take):
    with patch("sqlite3.sqlite_version_info", (3, 31, 1)), pytest.raises(Error, match=r"3\.35"):
        take(files(1))
