"""`make slackdump`: install the real slackdump, which the tests of live collection run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGE = "github.com/rusq/slackdump/v4/cmd/slackdump@v4.4.2"
FOLDER = Path(__file__).parents[1] / ".tools"
# Left when the module registry answers that it does not serve slackdump.
REFUSED = FOLDER / "slackdump-refused"
INSTALL = "Install Go and run `make slackdump`, or set SLACKDUMP_BIN."

_REFUSALS = ("403 Forbidden", "404 Not Found", "410 Gone")


def binary():
    """The one that SLACKDUMP_BIN names, or else the installed one, or None."""
    if named := os.environ.get("SLACKDUMP_BIN"):
        if not (found := shutil.which(os.path.expanduser(named))):  # noqa: PTH111
            sys.exit(f"SLACKDUMP_BIN is {named}, which cannot be run.")
        return Path(found).absolute()
    return FOLDER / "slackdump" if (FOLDER / "slackdump").exists() else None


def install():
    """Returns why it could not, or None."""
    if binary():
        return None
    if not shutil.which("go"):
        return "Go is not installed."
    FOLDER.mkdir(exist_ok=True)
    REFUSED.unlink(missing_ok=True)
    print("Installing slackdump into .tools …", flush=True)
    environment = os.environ | {"GOBIN": str(FOLDER), "CGO_ENABLED": "0"}
    done = subprocess.run(
        ["go", "install", PACKAGE], env=environment, capture_output=True, text=True
    )
    if not done.returncode:
        return None
    if any(refusal in done.stderr for refusal in _REFUSALS):
        REFUSED.touch()
        return f"The Go module registry does not serve {PACKAGE}."
    return f"`go install` failed: {done.stderr[-500:].strip()}"


if __name__ == "__main__":
    if why_not := install():
        skipped = "*** NO SLACKDUMP: every test that runs it is SKIPPED."
        print(f"\n{skipped} {why_not} {INSTALL}\n", file=sys.stderr)
        sys.exit(0 if "--if-possible" in sys.argv else 1)
