"""Bytes by their SHA-256. Each blob is there whole or not at all."""

import hashlib
import os
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import Struct

from highwater.connection import data_folder
from protocol.errors import Error
from runner.store import Store, is_url

CHUNK_BYTES = 1 << 20
# The note of where the blobs are. It belongs to the store, and to no connection.
PLACE_NOTE = ("", "files")


class BlobError(Error):
    """The place for the bytes has failed. It is no fault of the file."""


class Blob(NamedTuple):
    sha256: str
    size: int
    # Its first bytes.
    head: bytes


class BlobPlace(Struct):
    # A folder, or an s3:// URL.
    location: str


class Blobs(ABC):
    """Threads may share it."""

    location: str

    def add(self, chunks: Iterable[bytes], check: Callable[[Blob], None] = lambda _: None) -> Blob:
        """Nothing is kept if `chunks` or `check` raises."""
        digest, size, head = hashlib.sha256(), 0, b""
        with self._writing():
            descriptor, name = tempfile.mkstemp(prefix=".", dir=self._staging())
        try:
            with os.fdopen(descriptor, "wb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    size, head = size + len(chunk), head + chunk[: 1024 - len(head)]
                    with self._writing():
                        file.write(chunk)
                        file.flush()
                check(blob := Blob(digest.hexdigest(), size, head))
                with self._writing():
                    self._put(Path(name), file, blob)
        finally:
            Path(name).unlink(missing_ok=True)
        return blob

    def settle(self) -> None:  # noqa: B027 - a bucket needs nothing
        """Once this returns, what was added survives a power cut."""

    @abstractmethod
    def has(self, sha256: str) -> bool: ...

    @abstractmethod
    def open(self, sha256: str) -> IO[bytes]: ...

    @abstractmethod
    def local(self, sha256: str) -> AbstractContextManager[Path]:
        """A file on this machine that has the bytes, while the context lasts."""

    @abstractmethod
    def delete(self, sha256: str) -> None: ...

    @abstractmethod
    def _staging(self) -> Path | None:
        """Where a blob is written until it is whole. None for the system's temporary folder."""

    @abstractmethod
    def _put(self, path: Path, file: IO[bytes], blob: Blob) -> None: ...

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BlobError(
                f"Cannot keep files in {self.location}: {error.strerror}. Free space or allow "
                "writing, and run again. Keep the input until then."
            ) from None


class BlobFolder(Blobs):
    def __init__(self, folder: Path) -> None:
        self._folder, self.location, self._changed = folder, str(folder), set[Path]()

    def settle(self) -> None:
        with self._writing():
            while self._changed:
                descriptor = os.open(self._changed.pop(), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def has(self, sha256: str) -> bool:
        return self._path(sha256).exists()

    def open(self, sha256: str) -> IO[bytes]:
        try:
            return self._path(sha256).open("rb")
        except OSError as error:
            raise BlobError(
                f"Cannot read {error.filename}: {error.strerror}. That folder belongs to the "
                "store. Put it back, or import the file again."
            ) from None

    def local(self, sha256: str) -> AbstractContextManager[Path]:
        self.open(sha256).close()
        return nullcontext(self._path(sha256))

    def delete(self, sha256: str) -> None:
        with self._writing():
            self._path(sha256).unlink(missing_ok=True)

    def _staging(self) -> Path:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._folder

    def _put(self, path: Path, file: IO[bytes], blob: Blob) -> None:
        os.fsync(file.fileno())
        (final := self._path(blob.sha256)).parent.mkdir(mode=0o700, exist_ok=True)
        path.replace(final)
        self._changed |= {final.parent, self._folder}

    def _path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256


def blobs_of(store: Store, location: str) -> Blobs:
    """`location` is the store's. Postgres has no place beside it, and so notes one."""
    place = store.notes.get(*PLACE_NOTE, BlobPlace)
    if not place and not is_url(location):
        return BlobFolder(Path(f"{location}-files"))
    if not place:
        with store.db.transaction():
            store.db.lock_schema()
            if not (place := store.notes.get(*PLACE_NOTE, BlobPlace)):
                place = BlobPlace(str(data_folder() / "files" / secrets.token_hex(6)))
                store.notes.put(*PLACE_NOTE, place)
    return BlobFolder(Path(place.location))
