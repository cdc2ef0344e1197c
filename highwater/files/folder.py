"""Blobs in a folder that only its owner can read."""

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from highwater.files import flushing
from highwater.files.places import BlobError, BlobMissing, Place, name_of


class Folder(Place):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path), path)
        self._path, self._changed, self._settling = path, set[str](), threading.Lock()
        # During `in_bulk`: the name that each temporary file is to get.
        self._waiting: dict[str, str] | None = None

    def settle(self, earlier: Iterable[str] = ()) -> None:
        """A blob's bytes are on the disk before it has its name. This writes the names."""
        for sha256 in earlier:
            self._changed.update((f"{self.location}/{sha256[:2]}", self.location))
        self._flush_names()

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        with self._writing():
            self._make_staging()
            if not self._is_tidy:
                self.tidy()
        with self._locked(fcntl.LOCK_SH) as folder:
            self._waiting = waiting = dict[str, str]()
            try:
                yield
                with self._writing():
                    flushing.flush(waiting, folder)
                    while waiting:
                        self._rename(*waiting.popitem())
                self._flush_names(folder)
            finally:
                self._waiting = None
                for temporary in waiting:
                    super()._discard(temporary)

    def tidy(self) -> None:
        """Not while anyone adds in bulk, because those files have no locks of their own."""
        self._is_tidy = True
        with suppress(BlobError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            super().tidy()

    def has(self, sha256: str) -> bool:
        return os.path.isfile(self._path / name_of(sha256))  # noqa: PTH113 - it never raises

    def local(self, sha256: str) -> AbstractContextManager[Path]:
        self.open(sha256).close()
        return nullcontext(self._path / name_of(sha256))

    def delete(self, sha256: str) -> None:
        with self._writing():
            (self._path / name_of(sha256)).unlink(missing_ok=True)

    def _names(self) -> Iterator[str]:
        try:
            for part in self._path.iterdir() if self._path.exists() else ():
                if len(part.name) == 2 and part.is_dir():
                    yield from (f"{part.name}/{path.name}" for path in part.iterdir())
        except OSError as error:
            raise _unreadable(error) from None

    def _open(self, name: str) -> IO[bytes]:
        try:
            return (self._path / name).open("rb")
        except OSError as error:
            raise _unreadable(error) from None

    def _make_staging(self) -> None:
        new = [path for path in (self._path, *self._path.parents) if not path.exists()]
        super()._make_staging()
        self._changed.update([str(path.parent) for path in new])

    def _put(self, temporary: str, descriptor: int, name: str) -> None:
        if self._waiting is not None:
            flushing.begin(descriptor)
            self._waiting[temporary] = name
            return
        with self._writing():
            os.fsync(descriptor)
            self._rename(temporary, name)

    def _discard(self, temporary: str) -> None:
        if temporary not in (self._waiting or ()):
            super()._discard(temporary)

    def _rename(self, temporary: str, name: str) -> None:
        final = f"{self.location}/{name}"
        parent = final.rpartition("/")[0]
        try:
            os.replace(temporary, final)  # noqa: PTH105 - a Path for each file costs too much
        except FileNotFoundError:
            Path(parent).mkdir(mode=0o700, exist_ok=True)
            Path(temporary).replace(final)
        self._changed.update((parent, self.location))

    def _flush_names(self, folder: int | None = None) -> None:
        with self._settling, self._writing():
            flushing.flush([self._changed.pop() for _ in range(len(self._changed))], folder)

    @contextmanager
    def _locked(self, how: int) -> Iterator[int]:
        """Where a folder cannot be locked, adding goes on and tidying does not."""
        with self._writing():
            descriptor = os.open(self._path, os.O_RDONLY)
        try:
            with suppress(OSError) if how == fcntl.LOCK_SH else self._writing():
                fcntl.flock(descriptor, how)
            yield descriptor
        finally:
            os.close(descriptor)


def _unreadable(error: OSError) -> BlobError:
    cause = f"Cannot read {error.filename}: {error.strerror}."
    if isinstance(error, FileNotFoundError):
        return BlobMissing(
            f"{cause} That folder belongs to the store. Put it back, import the file again, or "
            "run `highwater files fetch`."
        )
    return BlobError(f"{cause} Check that it is a folder that you may read, and run again.")
