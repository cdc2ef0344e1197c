"""Somewhere that holds bytes by their SHA-256. Each blob is there whole or not at all."""

import fcntl
import hashlib
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from protocol.errors import Error
from protocol.patterns import lazy_pattern

CHUNK_BYTES = 1 << 20
# The name of the file that says which store the place belongs to.
CLAIM = ".store"
_UNFINISHED = ".highwater-unfinished-"
_BLOB_NAME = lazy_pattern(r"([0-9a-f]{2})/(\1[0-9a-f]{62})")
# A temporary file is locked just after it is made, so a new one may be in use without a lock.
_NEW_SECONDS = 60


class BlobError(Error):
    """The place for the bytes has failed. It is no fault of the file."""


class BlobMissing(BlobError):
    """The place works, and does not have the blob."""


class Blob(NamedTuple):
    sha256: str
    size: int
    # Its first bytes.
    head: bytes


class Place(ABC):
    """Threads may share it."""

    def __init__(self, location: str, staging: Path) -> None:
        """`staging` is the folder where a blob is written until it is whole."""
        self.location, self._staging, self._is_tidy = location, staging, False

    def add(self, chunks: Iterable[bytes], check: Callable[[Blob], None]) -> Blob:
        """Nothing is kept if `chunks` or `check` raises."""
        digest, size, head = hashlib.sha256(), 0, b""
        with self._temporary() as (name, descriptor):
            for chunk in chunks:
                digest.update(chunk)
                size, head = size + len(chunk), head + chunk[: 1024 - len(head)]
                self._write(descriptor, chunk)
            check(blob := Blob(digest.hexdigest(), size, head))
            self._put(name, descriptor, name_of(blob.sha256))
        return blob

    def in_bulk(self) -> AbstractContextManager[None]:
        """What is added meanwhile may appear only at the end, and not at all if that fails."""
        return nullcontext()

    def set_claim(self, text: str) -> None:
        with self._temporary() as (name, descriptor):
            self._write(descriptor, text.encode())
            self._put(name, descriptor, CLAIM)
        self.settle()

    def claim(self) -> str | None:
        with suppress(BlobMissing), self._open(CLAIM) as file:
            return file.read(1024).decode(errors="replace")
        return None

    def hashes(self) -> set[str]:
        """Of all its blobs. Whatever else lies there is not Highwater's."""
        return {match[2] for match in map(_BLOB_NAME.fullmatch, self._names()) if match}

    def open(self, sha256: str) -> IO[bytes]:
        return self._open(name_of(sha256))

    def tidy(self) -> None:
        """Clear away what killed processes left unfinished."""
        self._is_tidy = True
        for path in self._staging.glob(f"{_UNFINISHED}*"):
            with suppress(OSError):
                if path.is_file() and path.stat().st_mtime < time.time() - _NEW_SECONDS:
                    with path.open("r+b") as file:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        path.unlink()

    @abstractmethod
    def settle(self, earlier: Iterable[str] = ()) -> None:
        """Then what was added survives a power cut, as do `earlier` hashes that others added."""

    @abstractmethod
    def has(self, sha256: str) -> bool: ...

    @abstractmethod
    def local(self, sha256: str) -> AbstractContextManager[Path]:
        """A file on this machine that has the bytes, while the context lasts."""

    @abstractmethod
    def delete(self, sha256: str) -> None: ...

    @abstractmethod
    def _names(self) -> Iterable[str]: ...

    @abstractmethod
    def _open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def _put(self, temporary: str, descriptor: int, name: str) -> None: ...

    def _make_staging(self) -> None:
        self._staging.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def _temporary(self) -> Iterator[tuple[str, int]]:
        """Its path and descriptor. Its lock tells `tidy` that it is in use."""
        with self._writing():
            if not self._is_tidy:
                self.tidy()
            try:
                descriptor, name = tempfile.mkstemp(prefix=_UNFINISHED, dir=self._staging)
            except FileNotFoundError:
                self._make_staging()
                descriptor, name = tempfile.mkstemp(prefix=_UNFINISHED, dir=self._staging)
        try:
            with suppress(OSError):  # a file system without locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield name, descriptor
        finally:
            self._discard(name)
            os.close(descriptor)

    def _discard(self, temporary: str) -> None:
        with suppress(OSError):
            Path(temporary).unlink()

    def _write(self, descriptor: int, chunk: bytes) -> None:
        with self._writing():
            left = memoryview(chunk)
            while left:
                left = left[os.write(descriptor, left) :]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BlobError(
                f"Cannot keep files in {self._staging}: {error.strerror}. Free space or allow "
                "writing, and run again. Keep the input until then."
            ) from None


def name_of(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
