"""Each construct, from its payload to what the terminal, an agent, the page and Markdown show."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from fixtures.archive import Archive, msg
from highwater import Highwater
from highwater.render.html import Html
from highwater.render.markdown import Markdown
from highwater.render.text import TerminalText, Text

CASES = tomllib.loads(Path(__file__).with_name("documents.toml").read_text())
# What every paragraph, link or block of code has.
USUAL = re.compile(
    r' (dir="auto"|class="normal"|rel="noopener[^"]*"|tabindex="0"|title="\w+:[^"]*")'
)


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    payloads = (msg(n, **json.loads(case["payload"])) for n, case in enumerate(CASES.values(), 1))
    with Archive(folder / "archive") as archive:
        archive.users({"U0002": "ada"})
        archive.channel("C1", [0, *payloads], name="ops")
    (api := Highwater(folder / "store.sqlite")).collect(folder / "archive")
    return dict(zip(CASES, (m.document for m in api.messages(limit=999).data[1:]), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_it_reads_as_it_did_in_slack(documents, name):
    document, case = documents[name], CASES[name]
    assert Text().of(document) == case["text"]
    assert TerminalText().of(document) == case.get("terminal", case["text"])
    assert USUAL.sub("", str(Html(lambda view, id: f"/{view}/{id}").of(document))) == case["html"]
    assert Markdown(lambda _: "ops.md").of(document) == case["markdown"]
