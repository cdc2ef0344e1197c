"""No default loses or leaks data."""

import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from fixtures.archive import fetch, msg, ts
from fixtures.export import export_files, write_zip
from highwater import Error, Highwater
from tests.in_process import served

READER = {"Authorization": "Bearer reader"}
SEARCH = "/v1/owner/connections/default/search"


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.fixture
def export(tmp_path):
    return write_zip(tmp_path / "export.zip", export_files([("C1", [msg(1, "zeppelin")])]))


def open_to_others(*folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_copies_are_the_owners_alone_and_the_next_run_closes_open_ones(
    api, export, slack, tmp_path
):
    fetch(slack.main, C1=[2])
    fetch(tmp_path / "backup", C2=[3])
    api.collect(slack.main)
    api.import_([export, tmp_path / "backup"])
    api.backfill("C2", tmp_path / "backup")
    ours = tmp_path / "store-imports", slack.home / "archive-scoped"
    assert open_to_others(*ours) == []
    for path in (path for folder in ours for path in (folder, *folder.rglob("[!.]*"))):
        path.chmod(0o755)
    api.collect()
    assert (open_to_others(*ours), bool(open_to_others(slack.main))) == ([], True)


def test_what_is_fetched_is_the_owners_alone(world, slack):
    slack.run()
    assert open_to_others(slack.home) == []
    (slack.main / "slackdump.sqlite").chmod(0o644)
    slack.run()
    assert open_to_others(slack.home) == []


def test_the_archive_of_exports_is_no_input(api, export, tmp_path):
    api.import_(export)
    own = tmp_path / "store-imports/default/exports"
    for attempt in (lambda: api.import_(own), lambda: api.backfill("C1", own)):
        with pytest.raises(Error, match="where Highwater keeps"):
            attempt()
    assert api.collect().outcome == "clean"
    other = Highwater(tmp_path / "other.sqlite")
    assert (other.collect(own).outcome, other.search("zeppelin").total) == ("clean", 1)


def test_a_store_into_which_0_2_0_imported_it_works_again(api, export, tmp_path):
    api.import_(export)
    before = api.coverage()
    own = tmp_path / "store-imports/default/exports"
    copy = shutil.copytree(own, own.with_name("0123456789ab"))
    with closing(sqlite3.connect(copy / "slackdump.sqlite")) as db:
        db.executescript("DELETE FROM EXPORT; DELETE FROM EXPORTED; DELETE FROM TEAM")
    assert (api.collect().outcome, api.coverage()) == ("clean", before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("format", "name"), [("markdown", ""), ("csv", "all.csv")])
@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("whole_files", [0, 1])
def test_an_export_that_fails_leaves_the_earlier_one(
    api, slack, tmp_path, format, name, stop, whole_files
):
    fetch(slack.main, C1=[1], C2=[2])
    api.collect(slack.main)
    api.export(format, tmp_path / "out" / name)
    before = contents(tmp_path / "out")
    with (
        patch("os.fsync", side_effect=[*[None] * whole_files, stop]),
        pytest.raises((KeyboardInterrupt, Error)),
    ):
        api.export(format, tmp_path / "out" / name, "C1")
    assert contents(tmp_path / "out") == before
    assert api.export(format, tmp_path / "out" / name, "C1").messages == 1


@pytest.mark.parametrize("moved", [0, 1, 2])
def test_an_export_that_dies_while_it_moves_in_is_finished_by_the_next(api, slack, tmp_path, moved):
    fetch(slack.main, C1=[1], C2=[2], C3=[3])
    api.collect(slack.main)
    api.export("markdown", out := tmp_path / "out", "C1")
    replace, left = Path.replace, iter(range(moved))

    def dying(path, target):
        if target.parent == out and next(left, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with patch.object(Path, "replace", dying), pytest.raises(KeyboardInterrupt):
        api.export("markdown", out, ["C2", "C3"])
    api.export("markdown", out, "C3")
    assert sorted(contents(out)) == ["c3.md", "coverage.json"]


def test_removing_deletes_highwaters_copies_and_names_what_stays(
    highwater, export, slack, tmp_path
):
    fetch(slack.main, C1=[2])
    fetch(tmp_path / "backup", C2=[msg(3, "zeppelin")])
    highwater("collect", "--archive", slack.main)
    highwater("import", export)
    highwater("backfill", "C2", "--from", tmp_path / "backup")
    export.unlink()
    shutil.rmtree(tmp_path / "backup")
    told = highwater("connections", "remove", "default", "--yes")
    assert (told.count("Deleted: "), f"Kept: {slack.main}\n" in told) == (2, True)
    assert [f for f in tmp_path.rglob("*") if f.is_file() and b"zeppelin" in f.read_bytes()] == []


def test_removing_from_a_copy_of_a_store_leaves_the_originals_imports(api, export, tmp_path):
    api.import_(export)
    copy = Highwater(shutil.copy(tmp_path / "store.sqlite", tmp_path / "copy.sqlite"))
    assert copy.remove().kept == [str(tmp_path / "store-imports/default/exports")]
    assert api.audit().channels[0].archived == 1


@pytest.mark.parametrize("names", [("s.sqlite", "s.db"), ("s.db", "s.sqlite")])
@pytest.mark.parametrize("is_from_0_2_0", [False, True])
def test_a_copy_with_another_suffix_leaves_them_too(export, tmp_path, names, is_from_0_2_0):
    original, imports = Highwater(tmp_path / names[0]), tmp_path / "s-imports/default"
    original.import_(export)
    copy = Path(shutil.copy(tmp_path / names[0], tmp_path / names[1]))
    if is_from_0_2_0:
        (imports / ".store").unlink()
    assert Highwater(copy).remove().kept == [str(imports / "exports")]
    if is_from_0_2_0:
        copy.unlink()
    assert (original.remove().kept, imports.exists()) == ([], False)


def with_private_talk(api, tmp_path, **shared):
    share = {"is_share": True, "ts": ts(2), "text": "see me", **shared}
    files = {
        "channels.json": [{"id": "C1", "name": "general"}],
        "groups.json": [{"id": "G1", "name": "layoffs"}],
        "dms.json": [{"id": "D1", "members": ["U0001"]}],
        "general/2023-11-14.json": [msg(1, "plan", attachments=[share])],
        "layoffs/2023-11-14.json": [msg(2, "plan")],
        "D1/2023-11-14.json": [msg(3, "plan")],
    }
    api.import_(write_zip(tmp_path / "export.zip", files.items()))


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ([], {"C1"}),
        (["--reader-sees", "layoffs"], {"C1", "G1"}),
        (["--reader-sees", "all"], {"C1", "G1", "D1"}),
    ],
)
def test_the_read_token_sees_public_channels_unless_it_is_given_more(
    api, cli, tmp_path, options, seen
):
    with_private_talk(api, tmp_path)
    call = {"name": "search_messages", "arguments": {"query": "plan"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    with served(cli.store, *options, HIGHWATER_READ_TOKEN="reader") as client:
        for headers, expected in ((READER, seen), ({}, {"C1", "G1", "D1"})):
            answers = [
                client.get(SEARCH, params={"q": "plan"}, headers=headers),
                client.get("/ui/c/default/search?q=plan", headers=headers),
                client.post("/mcp", json=body, headers=headers | {"Accept": "application/json"}),
            ]
            for answer in answers:
                assert {c for c in ("C1", "G1", "D1") if f"{c}:17" in answer.text} == expected
        records = client.get("/v1/streams/messages/records", headers=READER)
        assert records.status_code == (200 if "D1" in seen else 403)


@pytest.mark.parametrize(
    "shared",
    [
        {"footer": "Posted in #layoffs", "channel_id": "G1", "channel_name": "layoffs"},
        {"footer": "From a thread in #layoffs", "channel_id": "G1"},
        {"footer": "#layoffs に投稿", "from_url": "https://acme.slack.com/archives/G1/p1"},
        {"footer": "Posted in layoffs", "channel_id": "G1", "fallback": "Posted in #layoffs: hi"},
        {"footer": "Posted in <https://acme.slack.com/archives/G1|#layoffs>"},
    ],
)
def test_a_footer_does_not_name_a_withheld_channel(api, tmp_path, shared):
    with_private_talk(api, tmp_path, **shared)
    public = api.showing_only(public=True)
    assert "layoffs" not in repr(public.read_channel("C1").data)
    assert (public.search("layoffs").total, public.messages(grep="layoffs").data) == (0, [])
    assert api.messages("C1").data[0].attachment_texts[0].count("#layoffs") == 1
