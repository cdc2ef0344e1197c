"""`make demo`: a clean collect, a lost channel, a search that warns, a backfill, an answer."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fixtures import text


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own = {
            k: v for k, v in os.environ.items() if not k.startswith(("HIGHWATER", "SLACK", "PDPP"))
        }
        environment = own | {"HOME": name, "XDG_DATA_HOME": name}

        def highwater(line, status):
            print(f"$ highwater {line}", flush=True)
            command = [sys.executable, "-P", "-m", "highwater", *shlex.split(line)]
            if (
                subprocess.run(command, cwd=folder, env=environment, check=False).returncode
                != status
            ):
                sys.exit(f"The demo expected exit status {status}.")

        text.build("acme", folder / "acme")
        text.build("acme-backup", folder / "backup")
        highwater("collect --archive acme", 0)

        print("\n# The archive is rebuilt, and #ops drops out of it.")
        shutil.rmtree(folder / "acme")
        text.build("acme-rebuilt", folder / "acme")
        highwater("collect", 3)
        highwater("messages --grep outage", 3)

        print("\n# A backup still has it.")
        highwater("backfill ops --from backup", 0)
        highwater("messages --grep outage", 0)


if __name__ == "__main__":
    main()
