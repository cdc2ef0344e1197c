"""Installing a Debian package that the tests need."""

import os
import shutil
import subprocess


def install(package):
    """Where it can be done without asking: as root, or with sudo that needs no password."""
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    apt = apt if os.geteuid() == 0 else ["sudo", "-n", *apt]
    if shutil.which("apt-get") and shutil.which(apt[0]):
        subprocess.run([*apt, "update"], check=False)
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", package], check=False)
