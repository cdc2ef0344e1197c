import csv
import json
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from fixtures.archive import Archive, fetch, msg, thread, ts
from highwater import Highwater, InvalidRequest


def collected(store, slack):
    (api := Highwater(store)).collect(slack.main)
    return api


def test_jsonl_with_its_coverage_beside_it(highwater, slack, tmp_path):
    with Archive(slack.main) as archive:
        archive.channel("C1", [msg(1, "hi <@U0002>\u2028"), *thread(2, 4), 3])
        archive.channel("C2", [5], final=False)
    collected(highwater.store, slack)
    result = highwater.json("export", "--format", "jsonl", "-o", out := tmp_path / "a/b", status=3)
    rows = list(map(json.loads, out.read_text().splitlines()))
    assert rows == highwater.json("messages", status=3)["data"]
    assert (result["messages"], result["channels"], out.stat().st_mode & 0o077) == (5, 2, 0)
    assert json.loads(Path(result["coverage_file"]).read_text()) == result
    words = highwater.words("export", "--channel", "c1", "--since", "2023-11-14T22:13:23", "--json")
    done = subprocess.run(words, capture_output=True, check=True)
    assert [json.loads(line)["ts"] for line in done.stdout.splitlines()] == [ts(3), ts(4)]
    assert json.loads(done.stderr)["coverage"]["verdict"] == "complete"


def test_no_cell_becomes_a_formula(cli, slack, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", 'a,"b"\n=1']
    with Archive(slack.main) as archive:
        archive.users({"U0001": "=evil()"})
        archive.channel("C1", [msg(n, text) for n, text in enumerate(texts)], name="+ops")
    collected(cli.store, slack).export("csv", out := tmp_path / "a.csv")
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [f"'{text}" for text in texts[:-1]] + texts[-1:]
    assert (rows[0]["user"], rows[0]["channel"]) == ("'=evil()", "'+ops")


def test_markdown_keeps_threads_together(location, slack, tmp_path):
    fetch(slack.main, C1=[*thread(1, 4, 90_000), 2, *thread(3, 5)], C2=[])
    api = collected(location, slack)
    for since, expected in ((None, [1, 4, 90_000, 2, 3, 5]), ("2023-11-15", [90_000])):
        [file] = api.export("markdown", tmp_path / "out", since=since).files
        lines = Path(file).read_text().splitlines()
        assert [
            int(line.split()[-1]) for line in lines if line[-1:].isdigit() and "message" in line
        ] == expected
        assert ("> message 90000" in lines, "not in this file" in str(lines)) == (True, bool(since))


def test_names_stay_names_and_text_stays_text(cli, slack, tmp_path):
    names = ["../../x", "/etc/x", "..", "Ops", "ops", "障" * 200, "coverage.json"]
    text = (
        "![a](https://x.y/p.png) &lt;img src=x&gt;\n# One\n===\n1. two\n```\n    a_b &amp;lt;\n- x"
    )
    with Archive(slack.main) as archive:
        archive.users({"U0001": "**<b>"})
        for number, name in enumerate(names):
            archive.channel(f"C{number}", [msg(1, text)], name=name)
    result = collected(cli.store, slack).export("markdown", out := tmp_path / "out")
    assert len({file.name.lower() for file in out.iterdir()}) == len(names) + 1
    assert {Path(file).parent for file in result.files} == {out}
    html = MarkdownIt().render((out / "x.md").read_text())
    tags = {part.split(">")[0].split()[0].strip("/") for part in html.split("<")[1:]}
    assert (tags, html.count("<h1"), html.count("<a")) == (
        {"h1", "h2", "p", "strong", "a", "br"},
        1,
        1,
    )
    assert all(part in html for part in ("# One", "1. two", "a_b &amp;lt;", "**&lt;b&gt;"))


def test_it_replaces_an_earlier_export_and_nothing_precious(cli, slack, tmp_path):
    fetch(slack.main, C1=thread(1, 2, 3)[:2], C2=[1])
    api, out = collected(cli.store, slack), tmp_path / "out"
    api.export("markdown", out)
    api.export("markdown", out, "c1")
    assert sorted(file.name for file in out.iterdir()) == ["c1.md", "coverage.json"]
    assert "1 more reply is not in this file" in (out / "c1.md").read_text()
    for name in ("c2.md", "users.json"):
        (out / name).write_text("[\n  {}]")
    for format, to in (("csv", cli.store), ("jsonl", out / "users.json"), ("markdown", out)):
        with pytest.raises(InvalidRequest, match="Name another"):
            api.export(format, to)
    with (out / "c2.md").open("a") as log:
        subprocess.run(cli.words("export", "-o", "/dev/stdout"), stdout=log)
    assert (out / "c2.md").read_text().startswith('[\n  {}]{"id"')
    assert "Cannot write" in cli("export", "-o", f"{cli.store}/x", status=1)


@pytest.mark.slow
def test_export_and_messages_stream(cli, slack, tmp_path):
    fetch(slack.main, C1=[msg(n, "x" * 4_000) for n in range(8_000)])
    api = collected(cli.store, slack)
    tracemalloc.start()
    assert api.export("jsonl", tmp_path / "out").messages == 8_000
    with api.stream_messages(limit=10**6) as stream:
        assert sum(1 for _ in stream.data) == 8_000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8_000 * 4_000 * 0.6
