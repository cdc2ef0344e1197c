"""Bytes are kept once and whole, outlive their source, and their text is searched."""

import hashlib
import os
import shutil
import stat
from pathlib import Path

import pytest

from fixtures import documents
from fixtures.archive import T0, Archive, msg, ts
from fixtures.export import export_files, write_folder, write_zip
from fixtures.released import Release
from highwater import Error, Highwater, Operator
from highwater.files import blobs, indexing
from runner.store import Store
from tests.highwater.files.uploads import export_with, upload

NOTES = b"Minutes\n\nWe will rent the zeppelin.\n"
ONE = {"F1": ("minutes.txt", NOTES)}
CANVAS = {"mode": "quip", "filetype": "quip", "mimetype": "application/vnd.slack-docs"}


def content(api, id):
    with api.open_file(id)[1] as file:
        return file.read()


def states(api):
    return {file.id: file.state for file in api.files().data}


def test_the_input_can_be_deleted(highwater, tmp_path):
    pdf = documents.pdf("Agenda", "The quokka budget is approved")
    source = write_zip(tmp_path / "export.zip", export_with({"F1": ("plan.pdf", pdf)}))
    assert "files: 1 kept" in highwater("import", source)
    source.unlink()
    [hit] = highwater.json("search", "quokka")["data"]
    assert (hit["id"], hit["file_id"], hit["snippet"]) == (
        f"C1:{ts(1)}",
        "F1",
        "plan.pdf: Agenda The quokka budget is approved",
    )
    assert [hit["snippet"][a:b] for a, b in hit["highlights"]] == ["quokka"]
    assert len(highwater.json("messages", "--grep", "kka budget")["data"]) == 1
    highwater("files", "get", "F1", "-o", tmp_path / "out.pdf")
    assert (tmp_path / "out.pdf").read_bytes() == pdf
    [file] = highwater.json("files")["data"]
    expected = {"size": len(pdf), "sha256": hashlib.sha256(pdf).hexdigest(), "searched": True}
    assert file.items() >= (expected | {"state": "kept", "message_ids": [hit["id"]]}).items()


@pytest.mark.parametrize("write", [write_zip, write_folder])
@pytest.mark.parametrize(
    "layout", ["__uploads/{id}/{name}", "name-c1/attachments/{id}-{name}", "C1/{id}-{name}"]
)
def test_each_layout(cli, tmp_path, write, layout):
    pictures = [("__avatars/U0001/a.png", b"face"), ("emojis/party.gif", b"parrot")]
    files = [*export_with({"F1": ("días 1.txt", NOTES)}, layout=layout), *pictures]
    run = (api := Highwater(cli.store)).import_(write(tmp_path / "export", files))
    assert (run.outcome, run.sources[0].note, content(api, "F1")) == ("clean", None, NOTES)
    for kind, id, body in (("avatar", "U0001", b"face"), ("emoji", "party", b"parrot")):
        with api.open_picture(kind, id) as picture:
            assert picture.read() == body


def archive_with(folder, **channels):
    with Archive(folder) as archive:
        for channel, id in channels.items():
            archive.channel(channel, [msg(1, files=[file := upload(id, "a.txt", id.encode())])])
            archive.files(channel, [file])
    return write_folder(
        folder, [(f"__uploads/{id}/a.txt", id.encode()) for id in channels.values()]
    )


def test_collect_and_backfill_keep_what_their_source_has(api, tmp_path):
    api.collect(archive_with(tmp_path / "main", C1="F1"))
    api.backfill("C2", archive_with(tmp_path / "backup", C2="F2", C3="F3"))
    assert states(api) == {"F1": "kept", "F2": "kept"}
    api.import_(tmp_path / "backup")
    assert content(api, "F3") == b"F3"


def test_an_unchanged_run_reads_no_file(api, tmp_path, monkeypatch):
    api.collect(archive_with(tmp_path / "main", C1="F1"))
    shutil.copytree(tmp_path / "main", tmp_path / "backup", copy_function=shutil.copy)
    api.import_(tmp_path / "backup")
    monkeypatch.setattr(blobs.Blobs, "add", None)
    monkeypatch.setattr(indexing, "FileReader", None)
    assert (api.collect().outcome, api.import_(tmp_path / "backup").outcome) == ("clean", "clean")


def test_bytes_are_stored_once_and_for_the_owner_alone(cli, tmp_path):
    cli("import", write_zip(tmp_path / "a.zip", export_with(ONE | {"F2": ("copy.txt", NOTES)})))
    folder = Path(f"{cli.store}-files")
    found = [folder, *sorted(folder.rglob("*"))]
    assert [stat.S_IMODE(path.stat().st_mode) for path in found] == [0o700, 0o700, 0o600]
    assert (found[-1].name, cli.json("search", "zeppelin")["total"]) == (
        hashlib.sha256(NOTES).hexdigest(),
        2,
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [(NOTES[:9], "cut short"), (b"<!DOCTYPE html>" * 9, "sign-in"), (b"", "cut short")],
)
def test_what_is_not_the_file_fails_until_the_file_comes(api, tmp_path, body, reason):
    bad = [*export_with(ONE, layout=None), ("__uploads/F1/minutes.txt", body)]
    api.import_(write_zip(tmp_path / "bad.zip", bad))
    [file] = api.files(state="failed").data
    assert (file.sha256, reason in file.reason) == (None, True)
    with pytest.raises(Error, match=f"not kept, because .*{reason}"):
        content(api, "F1")
    api.import_(write_zip(tmp_path / "good.zip", export_with(ONE)))
    api.import_(write_folder(tmp_path / "bad again", bad))
    assert (content(api, "F1"), api.search("zeppelin").total) == (NOTES, 1)


def test_every_file_has_a_state_and_an_empty_answer_counts_the_unsearched(cli, tmp_path):
    files = [
        upload("F1", "minutes.txt", NOTES),
        upload("F2", "photo.png", image := documents.image()),
        upload("F3", "big.mov", b"") | {"size": 2_500_000},
        {"id": "F4", "mode": "hidden_by_limit"},
        upload("F5", "sheet", b"", mode="external", is_external=True),
    ]
    messages = [msg(n * 86_400, files=[file]) for n, file in enumerate(files)]
    bodies = [
        ("__uploads/F1/m", NOTES),
        ("__uploads/F2/p", image),
        ("__uploads/F9/stray.txt", b"yak"),
    ]
    told = cli(
        "import",
        write_zip(tmp_path / "a.zip", [*export_files([("C1", messages)], created=T0), *bodies]),
    )
    assert all(
        words in told for words in ("1 file of 2.5 MB", "can expire", "highwater files fetch")
    )
    api = Highwater(cli.store)
    assert states(api) == {
        "F1": "kept",
        "F2": "kept",
        "F3": "link_only",
        "F4": "gone",
        "F5": "external",
        "F9": "kept",
    }
    assert "the text inside 4 of 6 files was not searched" in cli("search", "zebra")
    narrowed = cli.json("search", "zebra in:name-c1 before:2023-11-16")["coverage"]
    assert (narrowed["verdict"], narrowed["files"]) == (
        "complete",
        {"total": 2, "kept": 2, "searched": 1},
    )
    pages = [api.files(limit=4), api.files(limit=4, cursor=api.files(limit=4).next_cursor)]
    assert [file.id for page in pages for file in page.data] == list(states(api))
    assert "no state 'lost'" in cli("files", "--state", "lost", status=2)


def with_canvas(text):
    canvas = upload("F7", "Runbook", b"", **CANVAS)
    yield from export_files([("C1", [1])], created=T0)
    yield "name-c1/canvas_in_the_conversation.json", [canvas]
    yield "__uploads/F7/Runbook", f"<h1>Steps</h1><p>{text}</p>".encode()


def test_a_canvas_that_no_message_has_shared_is_found(api, highwater, tmp_path):
    api.import_(write_zip(tmp_path / "1.zip", with_canvas("drain the yak")))
    [found] = api.search("yak in:name-c1").files
    assert (found.file.id, found.snippet) == ("F7", "Runbook: Steps drain the yak")
    assert "no matches in messages, and 1 file" in highwater("search", "yak")
    assert (api.search("yak -drain").files, api.search("zebra").coverage.files.searched) == ([], 1)
    api.import_(write_zip(tmp_path / "2.zip", with_canvas("shave the zebra")))
    assert [len(api.search(word).files) for word in ("yak", "zebra")] == [0, 1]
    assert api.file_text("F7").document[0].size == "heading"


def test_words_behind_escapes_are_found(cli, tmp_path):
    files = {
        "F1": ("build.log", b"\x1b[31mquokka\x1b[0m failed in C:\\newt"),
        "F2": ("reply.json", rb'{"text": "first\nwombat caf\u00e9 \u0000 \ud83d"}'),
        "F3": ("feed.xml", b"<title>se&#241;or</title>"),
    }
    api = Highwater(cli.store)
    api.import_(write_zip(tmp_path / "1.zip", export_with(files)))
    expected = {"quokka": "F1", "newt": "F1", "wombat": "F2", "café": "F2", "señor": "F3"}
    assert {word: api.search(word).data[0].file_id for word in expected} == expected


def test_they_survive_a_rebuild_of_the_tables(api, location, tmp_path):
    api.import_(write_zip(tmp_path / "1.zip", [*export_with(ONE), ("__uploads/F9/a.txt", b"yak")]))
    before = api.files()
    with Store(location) as store:
        store.db.query("DELETE FROM search_version")
    assert (api.files(), api.search("zeppelin").total, len(api.search("yak").files)) == (
        before,
        1,
        1,
    )


def test_a_reader_gets_no_file_of_a_withheld_channel(api, tmp_path):
    files = [*export_with(ONE, "G1"), ("__uploads/F9/stray.txt", b"zeppelin")]
    api.import_(write_zip(tmp_path / "1.zip", files))
    public = api.showing_only(public=True)
    answer = public.search("zeppelin")
    assert (public.files().data, answer.data, answer.files, answer.coverage.files.total) == (
        [],
        [],
        [],
        0,
    )
    for id in ("F1", "F9", hashlib.sha256(NOTES).hexdigest()):
        for read in (public.open_file, public.file_text):
            with pytest.raises(Error, match="There is no file"):
                read(id)


def test_messages_are_searched_before_the_text_is_ready(api, tmp_path):
    class Listener(Operator):
        def progress(self, message, records):
            if message.message == "Reading files":
                answer = api.search("attached")
                seen.append((answer.total, answer.coverage.verdict, answer.coverage.files.searched))

    seen = []
    api.import_(write_zip(tmp_path / "1.zip", export_with(ONE)), operator=Listener())
    assert (seen, api.search("zebra").coverage.files.searched) == ([(1, "complete", 0)], 1)


def test_a_run_that_cannot_keep_a_file_fails(cli, tmp_path):
    Path(f"{cli.store}-files").touch()
    source = write_zip(tmp_path / "1.zip", export_with(ONE))
    assert "Keep the input" in cli("import", source, status=1)
    Path(f"{cli.store}-files").unlink()
    cli("import", source)
    shutil.rmtree(f"{cli.store}-files")
    assert "import the file again" in cli("files", "get", "F1", "-o", "-", status=1)
    cli("import", source)
    assert cli("files", "get", "F1", "-o", "-") == NOTES.decode()


def test_a_link_in_an_export_hands_over_no_other_file(api, tmp_path):
    source = write_folder(tmp_path / "export", export_with(ONE))
    (source / "__uploads/F1/minutes.txt").replace(tmp_path / "private")
    os.symlink(tmp_path / "private", source / "__uploads/F1/minutes.txt")  # noqa: PTH211
    api.import_(source)
    assert states(api) == {"F1": "link_only"}


def test_emoji_can_be_imported_by_themselves(api, tmp_path):
    api.import_(write_zip(tmp_path / "1.zip", export_with(ONE)))
    emoji = write_zip(tmp_path / "emoji.zip", [("emojis/party.gif", b"x"), ("index.json", {})])
    assert (api.import_(emoji).outcome, api.pictures("emoji", ["party", "other"])) == (
        "clean",
        {"party"},
    )


def test_importing_again_adds_what_0_2_0_left_behind(api, location, tmp_path):
    Release("0.2.0", tmp_path / "released").restore(location)
    [file] = [file for file in api.files().data if file.state == "link_only"][:1]
    body = b"zeppelin".ljust(file.size or 8)
    api.import_(
        write_zip(
            tmp_path / "1.zip",
            [*export_files([("C0GENERAL", [-99])]), (f"__uploads/{file.id}/a", body)],
        )
    )
    assert content(api, file.id) == body


def test_removing_a_connection_deletes_the_bytes_that_no_other_has(api, location, tmp_path):
    other = Highwater(location, "other")
    api.import_(write_zip(tmp_path / "1.zip", export_with(ONE | {"F2": ("own.txt", b"own")})))
    other.import_(write_zip(tmp_path / "2.zip", export_with(ONE)))
    api.remove()
    kept = {path.name for path in tmp_path.rglob("??/*") if len(path.name) == 64}
    assert (kept, content(other, "F1")) == ({hashlib.sha256(NOTES).hexdigest()}, NOTES)
