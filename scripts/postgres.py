"""A throwaway Postgres on a private socket, from the binaries that are installed."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from scripts import apt

INSTALL = "Install the Postgres server (on Debian or Ubuntu: apt-get install postgresql)."


def binaries():
    """The folder of the newest server, or None."""
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3])
    )
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).resolve().parent if found else None


class Server:
    """Postgres refuses to run as root, so root lends it `nobody`."""

    def __init__(self, folder, settings):
        self.folder, self._settings, self._tools = folder, settings, binaries()
        self._numbers, self._user = count(), "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        plain = "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        self._run("initdb", "-U", "postgres", *plain)

    def start(self):
        options = " ".join(f"-c {setting}" for setting in ("listen_addresses=", *self._settings))
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-k {self.folder} {options}")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def _run(self, tool, *arguments):
        command = [self._tools / tool, "-D", self.folder / "data", *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{tool} failed: {done.stderr}")

    def url(self, database="postgres"):
        return f"postgresql://postgres@/{database}?host={quote(str(self.folder), safe='')}"

    def new_database(self):
        name = f"db{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        name = conninfo_to_dict(url)["dbname"]
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def throwaway(*settings):
    """`settings` are like `fsync=off`."""
    # Not under TMPDIR: a socket's path must be short, and `nobody` must be able to reach it.
    with tempfile.TemporaryDirectory(prefix="highwater-pg-", dir="/tmp") as name:
        (server := Server(Path(name), settings)).start()
        try:
            yield server
        finally:
            server.stop()


def _install():
    if not binaries():
        apt.install("postgresql")
    if not binaries():
        print(
            f"\n*** NO POSTGRES: everything that needs it is SKIPPED. {INSTALL}\n", file=sys.stderr
        )


if __name__ == "__main__":
    _install()
