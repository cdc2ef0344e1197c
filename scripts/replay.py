"""`make replay`: each fixture through the real connector process and the transcript checker.

With --update, the expected transcripts are rewritten instead. Read their diff.
"""

import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from connector.archive.layout import scope_digest
from fixtures import text

FOLDER = Path(__file__).parents[1] / "fixtures" / "replay"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())
CONNECTOR = [sys.executable, "-P", "-m", "connector"]


def replay(name, root):
    """The checker's verdict, and the transcript without what depends on the clock or the folder."""
    home = root / "slack" / "acme"
    if "main" in CASES[name]:
        text.build(CASES[name]["main"], home / "archive")
    for channel, archive in CASES[name].get("scoped", {}).items():
        text.build(archive, home / "archive-scoped" / scope_digest([channel]))
    environment = os.environ | {
        "PDPP_CONNECTOR_ARTIFACT_ROOT": str(root),
        "PDPP_SLACK_SKIP_SLACKDUMP": "1",
        "SLACK_WORKSPACE": "acme",
        "SLACK_ARCHIVE": "",
    }
    start = (FOLDER / f"{name}.start.json").read_bytes()
    run = subprocess.run(
        CONNECTOR, input=start, env=environment, stdout=subprocess.PIPE, check=False
    )
    checker = [sys.executable, "-P", "-m", "protocol", "--exit-status", str(run.returncode)]
    if not run.returncode:  # a START that the connector refused would fail the manifest's checks
        (root / "manifest.json").write_bytes(subprocess.check_output([*CONNECTOR, "--manifest"]))
        checker += "--manifest", root / "manifest.json"
    verdict = subprocess.check_output(checker, input=start + run.stdout).decode().strip()
    output = run.stdout.decode().replace(json.dumps(str(root), ensure_ascii=False)[1:-1], "ROOT")
    output = re.sub(r'("(?:emitted|fetched)_at"):"[^"]+"', r'\1:"NOW"', output)
    return verdict, re.sub(r'\{"type":"PROGRESS".*\n', "", output)


def expected(name):
    return FOLDER / f"{name}.expected.jsonl"


def main():
    differing = 0
    for name in CASES:
        with tempfile.TemporaryDirectory() as root:
            verdict, transcript = replay(name, Path(root))
        if "--update" in sys.argv:
            expected(name).write_text(transcript, "utf-8")
        before, after = expected(name).read_text("utf-8").splitlines(), transcript.splitlines()
        difference = list(
            difflib.unified_diff(before, after, "expected", "actual", lineterm="", n=0)
        )
        print(
            f"{name:<16}{'DIFFERS' if difference else 'as expected'}; {verdict}",
            *difference,
            sep="\n",
        )
        differing += bool(difference)
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
