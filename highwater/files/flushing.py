"""Waiting for the disk once for many files, which is several times quicker than once for each."""

import ctypes
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

# On these, `syncfs` promises as much as an `fsync` of every file. On FUSE, for one, it does not.
_TRUSTED = ("ext4", "xfs")
# `syncfs` also waits for what other programs wrote, which is not worth it for a few files.
_MANY, _THREADS = 64, 8


def begin(descriptor: int) -> None:
    """Ask Linux to begin writing a file now, so that there is less to wait for later."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def flush(paths: Collection[str], folder: int | None = None) -> None:
    """`folder` is a descriptor on their file system that was opened before they were written."""
    if folder is None or len(paths) < _MANY or not _has_syncfs(folder):
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(_fsync, paths))
    elif ctypes.CDLL(None, use_errno=True).syncfs(folder):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))


def _fsync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _has_syncfs(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return line.partition(" - ")[2].split()[0] in _TRUSTED
    return False
