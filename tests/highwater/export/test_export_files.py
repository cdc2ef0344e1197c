"""A folder of Markdown brings its files along."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from fixtures import documents
from fixtures.archive import Archive, msg
from fixtures.export import write_folder
from highwater import Error, Highwater, InvalidRequest
from highwater.custody import replacing
from tests.highwater.files.uploads import upload

CANVAS = {"mode": "quip", "filetype": "quip", "mimetype": "application/vnd.slack-docs"}
KEPT = {
    "F1": ("chart [1](x).png", documents.image()),
    "F2": ("../../notes.json", b"[{}]"),
    "F3": ("other.txt", b"other"),
    "F7": ("Runbook", b"<h1>Steps</h1><p>drain the yak</p>"),
}
BROUGHT = ["F1-chart-1-x-.png", "F2-notes.json", "F3-other.txt", "F7-Runbook", "F7-Runbook.md"]


@pytest.fixture
def api(location, tmp_path):
    chart, notes, other = (upload(id, *KEPT[id]) for id in ("F1", "F2", "F3"))
    far, canvas = upload("F4", "far.zip", b"abc"), upload("F7", "Runbook", b"", **CANVAS)
    with Archive(tmp_path / "archive") as archive:
        said = [msg(1, files=[chart, notes, far]), msg(2, files=[chart])]
        archive.channel("C1", said, name="ops")
        archive.files("C1", [chart, notes, far, canvas])
        archive.channel("G1", [msg(1, files=[other])], name="dev", is_private=True)
        archive.files("G1", [other])
    write_folder(tmp_path / "archive", [(f"__uploads/{id}/a", it[1]) for id, it in KEPT.items()])
    (api := Highwater(location)).collect(tmp_path / "archive")
    return api


def inside(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_files_and_canvases_come_along(api, tmp_path):
    result = api.export("markdown", out := tmp_path / "out")
    assert names(out / "files") == BROUGHT
    assert sorted([*result.files, result.coverage_file]) == sorted(
        str(out / n) for n in inside(out)
    )
    assert (out / "files/F2-notes.json").read_bytes() == b"[{}]"
    assert (out / "files/F7-Runbook.md").read_text() == "# Runbook\n\n### Steps\n\ndrain the yak\n"
    assert not any(path.stat().st_mode & 0o077 for path in out.rglob("*"))
    html = MarkdownIt().render((out / "ops.md").read_text())
    assert html.count('<img src="files/F1-chart-1-x-.png"') == 2
    assert 'File: <a href="files/F2-notes.json">../../notes.json</a>' in html
    assert 'Canvas: <a href="files/F7-Runbook.md">Runbook</a>' in html
    assert "File: far.zip. Not kept: the archive has only a link to it." in html


def test_only_those_of_what_is_exported_come(api, tmp_path):
    api.showing_only(public=True).export("markdown", out := tmp_path / "out")
    assert "F3-other.txt" not in names(out / "files")
    api.export("markdown", out, since="2023-11-20")
    assert sorted(inside(out)) == ["coverage.json", *(f"files/{n}" for n in BROUGHT[3:]), "ops.md"]


def test_it_replaces_and_removes_only_its_own_even_after_a_move(api, tmp_path):
    api.export("markdown", tmp_path / "first")
    out = (tmp_path / "first").rename(tmp_path / "files")
    (out / "files/mine.md").write_text("mine")
    api.export("markdown", out)
    api.export("markdown", out, "dev")
    assert names(out / "files") == ["F3-other.txt", "mine.md"]
    (out / "files/F2-notes.json").write_text("mine too")
    before = inside(out)
    with pytest.raises(InvalidRequest, match="not from an earlier export"):
        api.export("markdown", out)
    assert inside(out) == before


def test_it_does_not_follow_a_link_in_the_place_of_its_folder(api, tmp_path):
    api.export("markdown", out := tmp_path / "out")
    (out / "files").symlink_to((out / "files").rename(tmp_path / "elsewhere"))
    with pytest.raises(InvalidRequest, match="not from an earlier export"):
        api.export("markdown", out)
    api.export("markdown", out, "dev", since="2023-11-20")
    assert names(tmp_path / "elsewhere") == BROUGHT


def test_a_failure_leaves_the_earlier_export(api, tmp_path):
    api.export("markdown", out := tmp_path / "out", "dev")
    before = inside(out)
    with api.open_file("F2")[1] as blob:
        Path(blob.name).unlink()
    with pytest.raises(Error, match="Cannot read"):
        api.export("markdown", out)
    assert inside(out) == before


def test_the_next_export_finishes_a_move_that_was_cut_short(api, tmp_path, monkeypatch):
    move = replacing._move

    def stop_after_the_files(source, target):
        move(source, target)
        if source.is_dir():
            raise KeyboardInterrupt

    monkeypatch.setattr(replacing, "_move", stop_after_the_files)
    with pytest.raises(KeyboardInterrupt):
        api.export("markdown", tmp_path / "out")
    monkeypatch.setattr(replacing, "_move", move)
    api.export("markdown", tmp_path / "out", "dev")
    assert sorted(inside(tmp_path / "out")) == ["coverage.json", "dev.md", "files/F3-other.txt"]
