"""`make repair-dry-run`: plan a repair on a copy of a database, or on the live one."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import postgres

FIXTURE = Path(__file__).parents[1] / "fixtures" / "snapshot.sql"
# A plain dump cannot be told to leave out owners, grants and extensions that are absent here.
HARMLESS = {"42704", "42710", "42P06", "0A000", "58P01"}


def unpacked(snapshot, folder):
    with snapshot.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return snapshot
    with gzip.open(snapshot) as packed, (folder / "snapshot").open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return folder / "snapshot"


def as_sql(snapshot, folder):
    with snapshot.open("rb") as file:
        if file.read(5) != b"PGDMP":
            return snapshot
    tool = [postgres.binaries() / "pg_restore", "--no-owner", "--no-privileges"]
    if subprocess.run([*tool, "--file", folder / "restored", snapshot], check=False).returncode:
        sys.exit("The snapshot is damaged, or from a newer Postgres than the one here.")
    return folder / "restored"


def restore(snapshot, url):
    """Errors are shown as codes only: their text can quote a record."""
    with tempfile.TemporaryDirectory() as name:
        script = as_sql(unpacked(snapshot, Path(name)), Path(name))
        with script.open("rb") as file:
            is_dump = b"-- PostgreSQL database dump" in file.read(200)
            file.seek(max(script.stat().st_size - 1000, 0))
            if is_dump and b"database dump complete" not in file.read():
                sys.exit("The snapshot is cut short, so a plan would miss channels. Dump it again.")
        psql = [postgres.binaries() / "psql", "-Xq", "-v", "VERBOSITY=sqlstate", "-o", os.devnull]
        log = subprocess.run([*psql, "-f", script, url], capture_output=True, check=False)
    lines = log.stderr.decode(errors="replace").splitlines()
    codes = {line.rpartition(" ")[2] for line in lines if " ERROR: " in line}
    # Data that did not load (classes 22, 23 and 53) would make the plan wrong.
    if log.returncode or any(code[:2] in ("22", "23", "53") for code in codes):
        sys.exit(f"The snapshot did not load (SQLSTATE {', '.join(sorted(codes))}). Dump it again.")
    if others := sorted(codes - HARMLESS):
        print(f"Some statements were passed over (SQLSTATE {', '.join(others)}).", file=sys.stderr)


def plan(url):
    command = [sys.executable, "-P", "-m", "repair"]
    return subprocess.run(
        command, env=os.environ | {"PDPP_DATABASE_URL": url}, check=False
    ).returncode


def main():
    snapshot, live = os.environ.get("SNAPSHOT"), os.environ.get("PDPP_DATABASE_URL")
    if live and not snapshot:
        return plan(live)
    if not postgres.binaries():
        sys.exit(postgres.INSTALL)
    with postgres.throwaway("fsync=off") as server:
        url = server.new_database()
        try:
            restore(Path(snapshot or FIXTURE).expanduser(), url)
        except (OSError, EOFError) as error:
            sys.exit(f"Cannot read the snapshot: {error}. Check SNAPSHOT.")
        return plan(url)


if __name__ == "__main__":
    sys.exit(main())
