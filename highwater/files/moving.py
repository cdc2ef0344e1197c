"""Moving a store's blobs to another place. Each step can be interrupted and taken again."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from highwater.connection import AnyPath, absolute, homes
from highwater.errors import InvalidRequest, Refused
from highwater.files import ownership
from highwater.files.blobs import BESIDE, MOVE_LOCK, PLACE_NOTE, BlobPlace, Blobs, blobs_of
from highwater.files.places import Blob, BlobError, BlobMissing, Place, chunks_of
from highwater.files.reports import FilesMoved
from highwater.tables.files import all_hashes
from protocol.batches import batches
from protocol.messages import Progress
from protocol.patterns import lazy_pattern
from runner.store import Store, is_url

_THREADS, _BATCH = 4, 32
_BUCKET_URL = lazy_pattern(r"s3://[A-Za-z0-9][A-Za-z0-9._-]{2,254}(/[^/?#\x00-\x1f]+)*")


class _Damaged(Exception):
    """The bytes do not have the hash that they are stored under."""


def destination(to: AnyPath) -> str:
    """In one spelling. An error never quotes a URL, which may hold a secret."""
    if not re.match(r"s3:|\w+://", text := os.fspath(to), re.IGNORECASE):
        path = Path(os.path.realpath(absolute(text)))
        if os.path.lexists(path) and not path.is_dir():
            raise InvalidRequest(f"{path} is not a folder. Name a folder, which may be new.")
        return str(path)
    if not (text.isprintable() and _BUCKET_URL.fullmatch(url := text.rstrip("/"))):
        raise InvalidRequest(
            "Files can go to a folder or to s3://BUCKET/PREFIX. Give credentials and the endpoint "
            "in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    return url


@contextmanager
def no_other_move(store: Store) -> Iterator[None]:
    if not store.db.try_lock(MOVE_LOCK):
        message = "A backup, an erasure or a move of files is going on. Run again after it."
        raise Refused(409, "files_busy", message)
    try:
        yield
    finally:
        store.db.unlock(MOVE_LOCK)


class Move:
    """Use it inside `no_other_move`."""

    def __init__(self, store: Store, location: str, report: Callable[[Progress], None]) -> None:
        self._store, self._location, self._report = store, location, report
        self._blobs = blobs_of(store, location)
        self._moved: set[str] = set()
        self._kept: list[str] = []

    def to(self, target: str) -> FilesMoved:
        blobs = self._blobs
        beside = None if is_url(self._location) else os.path.realpath(blobs.spelled(BESIDE))
        if target == beside != blobs.noted.location:
            target = BESIDE
        if target == blobs.location:  # it may have moved with the store
            target = blobs.noted.location
        self._empty_previous(set())
        if blobs.noted.target not in (None, target):
            self._abandon_target()
        if target != (source := blobs.noted.location):
            self._check_source(blobs.place(source))
            self._claim(target)
            self._note(BlobPlace(source, target=target))
            copied = self._copy(blobs.place(source).hashes(), source, target)
            self._note(BlobPlace(target, previous=source))
            self._empty_previous(copied)
        needed = all_hashes(self._store.db)
        lost = needed - blobs.place(target).hashes()
        return FilesMoved(blobs.location, len(self._moved), sorted(lost), self._kept)

    def _check_source(self, source: Place) -> None:
        """A disk that is not mounted must not make the store forget where its files are."""
        if (needed := all_hashes(self._store.db)) and not needed & source.hashes():
            raise BlobError(
                f"None of the store's files is in {source.location}. Put them back or import "
                "them again, and then move them."
            )

    def _claim(self, target: str) -> None:
        """Two stores in one place would delete each other's files."""
        place = self._blobs.place(target)
        own = ownership.identity(self._store.db, self._location)
        owner = ownership.owner_of(place)
        is_beside = target == BESIDE and self._blobs.owns(BESIDE)
        is_beside_another = (
            target.endswith("-files") and Path(target.removesuffix("-files")).is_file()
        )
        if is_beside_another or (
            not is_beside and owner != own and (owner is not None or place.hashes())
        ):
            message = (
                f"{place.location} is for another store's files. Name another folder or prefix."
            )
            raise Refused(409, "place_taken", message)
        ownership.claim(place, own)
        if self._is_current(place):
            raise InvalidRequest(f"{place.location} is where the files are, by another name.")

    def _is_current(self, place: Place) -> bool:
        claim = place.claim()
        return claim is not None and claim == self._blobs.place(self._blobs.noted.location).claim()

    def _empty_previous(self, copied: set[str]) -> None:
        """It copies first what was added there until the new place was noted."""
        noted = self._blobs.noted
        if noted.previous is None:
            return
        previous = self._blobs.place(noted.previous)
        copied = copied | self._copy(previous.hashes() - copied, noted.previous, noted.location)
        self._delete(copied, noted.previous)
        self._note(BlobPlace(noted.location))

    def _abandon_target(self) -> None:
        """Of an earlier move to somewhere else. Only what the store has twice is deleted."""
        noted = self._blobs.noted
        assert noted.target is not None
        try:
            there = self._blobs.place(noted.target).hashes()
            self._delete(there & self._blobs.place(noted.location).hashes(), noted.target)
        except BlobError:
            self._kept.append(self._blobs.spelled(noted.target))
        self._note(BlobPlace(noted.location))

    def _copy(self, hashes: set[str], source: str, target: str) -> set[str]:
        """Returns those that the target now has whole."""
        old, new = self._blobs.place(source), self._blobs.place(target)
        results = self._each(f"Copying files to {new.location}", partial(_copy, old, new), hashes)
        copied = {sha256 for sha256, is_whole in results.items() if is_whole}
        new.settle(copied)
        self._moved |= copied
        return copied

    def _delete(self, hashes: set[str], location: str) -> None:
        place = self._blobs.place(location)
        if self._is_current(place):  # one has since been replaced by a link to the other
            return
        if self._blobs.owns(location):
            self._each(f"Deleting the copies in {place.location}", place.delete, hashes)
            place.tidy()
        elif hashes:
            self._kept.append(place.location)

    def _each(
        self, doing: str, work: Callable[[str], bool | None], hashes: Collection[str]
    ) -> dict[str, bool | None]:
        results: dict[str, bool | None] = {}
        with ThreadPoolExecutor(_THREADS) as threads:
            try:
                for part in batches(sorted(hashes), _BATCH):
                    for sha256, result in zip(part, threads.map(work, part), strict=True):
                        results[sha256] = result
                        self._report(Progress(doing, None, len(results), len(hashes)))
            finally:
                threads.shutdown(cancel_futures=True)
        return results

    def _note(self, noted: BlobPlace) -> None:
        noted.homes = list(dict.fromkeys([*self._blobs.noted.homes, *homes(self._location)]))
        self._store.notes.put(*PLACE_NOTE, noted)
        self._blobs.noted = noted


def copy_blob(source: Place | Blobs, target: Place | Blobs, sha256: str) -> bool:
    """False if the source does not have it whole."""

    def check(blob: Blob) -> None:
        if blob.sha256 != sha256:
            raise _Damaged

    try:
        with source.open(sha256) as file:
            target.add(chunks_of(file), check)
    except (_Damaged, BlobMissing):
        return False
    except OSError as error:
        raise _disk_error(source, error) from None
    return True


def _copy(source: Place, target: Place, sha256: str) -> bool:
    """The copy is read back, to check it too."""
    if _is_whole(target, sha256):
        return True
    if not copy_blob(source, target, sha256):
        return False
    if not _is_whole(target, sha256):
        raise BlobError(
            f"{target.location} did not give back a file as it was written. The old copy is still "
            "there. Check that disk or server, and run again."
        )
    return True


def _is_whole(place: Place, sha256: str) -> bool:
    digest = hashlib.sha256()
    try:
        with suppress(BlobMissing), place.open(sha256) as file:
            for chunk in chunks_of(file):
                digest.update(chunk)
            return digest.hexdigest() == sha256
    except OSError as error:
        raise _disk_error(place, error) from None
    return False


def _disk_error(place: Place | Blobs, error: OSError) -> BlobError:
    return BlobError(
        f"Cannot read a file in {place.location}: {error.strerror}. Check that disk, and run again."
    )
