"""`make chromium`: the browser in which the web page is tested."""

import os
import shutil
import sys

from scripts import apt

INSTALL = "Install Chromium, or name it in CHROMIUM_BIN."


def binary():
    names = [os.environ.get("CHROMIUM_BIN", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


if __name__ == "__main__":
    if not binary():
        apt.install("chromium")
    if not binary():
        print(f"\n*** NO CHROMIUM: the browser tests are SKIPPED. {INSTALL}\n", file=sys.stderr)
