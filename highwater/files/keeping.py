"""Taking bytes in, from a source or a download, and noting whose they are."""

import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from highwater.files import offers
from highwater.files.blobs import CHUNK_BYTES, Blob, BlobError, Blobs
from highwater.files.offers import Offer, Unusable
from highwater.tables import Tables
from highwater.tables.erased import ErasedTable
from highwater.tables.rows import File, Kept
from protocol.batches import batches
from protocol.messages import Progress
from protocol.patterns import lazy_pattern

# Hashing, writing and waiting for the disk all go on outside Python's lock.
_THREADS, _BATCH, _REPORT_EVERY = 4, 1024, 32
# The size that Slack gives for any other is not that of its download.
EXACT_MODES = ("hosted", "snippet")
_WEB_PAGE = lazy_pattern(rb"\s*<(!doctype html|html)", re.IGNORECASE)
# It hears how far the work is, and raises to stop it.
Report = Callable[[Progress], None]


def check(file: File | None, blob: Blob) -> None:
    """Raises Unusable if the bytes cannot be those of the file."""
    size = file.size if file and file.mode in EXACT_MODES else None
    if size is not None and blob.size != size and _WEB_PAGE.match(blob.head):
        raise Unusable("it is a web page, such as Slack's sign-in, and not the file")
    if blob.size < (1 if size is None else size):
        raise Unusable(f"it was cut short at {blob.size:,} bytes")


def note(tables: Tables, outcomes: Sequence[Kept]) -> None:
    """Call it once their blobs are settled. A failure never replaces what is kept."""
    known = {(k.kind, k.id): k for k in tables.get(Kept, {its.id for its in outcomes})}
    rows = {}
    for new in outcomes:
        key, old = (new.kind, new.id), known.get((new.kind, new.id))
        stamps = ",".join(
            dict.fromkeys(filter(None, [*(old.stamps.split(",") if old else ()), new.stamps]))
        )
        if old and old.sha256 and new.sha256 in (None, old.sha256):
            new = old
        elif old and old.sha256:  # a canvas that has been edited since, or a new avatar
            rows["earlier", old.sha256] = Kept(
                "earlier", old.sha256, "kept", old.sha256, old.size, old.id
            )
        rows[key] = known[key] = replace(new, stamps=stamps)
    with tables.store.db.transaction():
        tables.put(Kept, rows.values())
        tables.files.list_kept(id for kind, id in rows if kind == "file")


class Keeper:
    def __init__(self, tables: Tables, blobs: Callable[[], Blobs], report: Report) -> None:
        """`blobs` is called only if there is something to keep."""
        self._tables, self._blobs, self._report = tables, cache(blobs), report

    def take_in(
        self,
        source: Path,
        channels: Collection[str] | None = None,
        *,
        is_archive: bool = False,
        verify: bool = False,
    ) -> None:
        """With `channels`, only their files. With `verify`, also any whose blob has been lost."""
        try:
            with offers.offers(source, is_archive=is_archive) as found:
                self._keep_all(list(self._new(found, channels, verify)), source)
        except (OSError, zipfile.BadZipFile) as error:
            raise BlobError(
                f"Cannot read the files in {source}: {error}. Check it and its permissions, and "
                "run again."
            ) from None

    def _new(
        self, found: list[Offer], channels: Collection[str] | None, verify: bool
    ) -> Iterable[Offer]:
        kept = {(k.kind, k.id): k for k in self._tables.all(Kept)} if found else {}
        wanted = self._tables.files.ids_in(channels) if found and channels is not None else None
        ids = {it.id for it in found if it.kind == "file"}
        erased = ErasedTable(self._tables).among("file", ids - {id for _, id in kept})
        # A message that is not erased may have shared one since.
        erased -= {file.id for file in self._tables.get(File, erased)}
        found = [it for it in found if it.kind != "file" or it.id not in erased]
        newest = {(it.kind, it.id): it for it in found if it.kind != "file"}
        for offer in (*(it for it in found if it.kind == "file"), *newest.values()):
            if offer.kind == "file" and wanted is not None and offer.id not in wanted:
                continue
            known = kept.get((offer.kind, offer.id))
            is_known = known and offer.stamp() in known.stamps.split(",")
            is_lost = verify and known and known.sha256 and not self._blobs().has(known.sha256)
            if is_lost or not is_known:
                yield offer

    def _keep_all(self, new: Sequence[Offer], source: Path) -> None:
        if not new:
            return
        blobs, done, doing = self._blobs(), 0, f"Keeping the files of {source.name}"
        self._report(Progress(doing, None, done, len(new)))
        for part in batches(new, _BATCH):
            files = {file.id: file for file in self._tables.get(File, [it.id for it in part])}
            its_files = (files.get(it.id) if it.kind == "file" else None for it in part)
            outcomes = []
            with blobs.in_bulk(), closing(_in_threads(blobs, part, its_files)) as results:
                for outcome in results:
                    outcomes.append(outcome)
                    if (done := done + 1) % _REPORT_EVERY == 0:
                        self._report(Progress(doing, None, done, len(new)))
            note(self._tables, outcomes)


def _in_threads(
    blobs: Blobs, part: Iterable[Offer], files: Iterable[File | None]
) -> Generator[Kept, None, None]:
    """Closing it drops the files that are not begun, and waits for the others."""
    with ThreadPoolExecutor(_THREADS) as threads:
        yield from threads.map(partial(_keep, blobs), part, files)


def _keep(blobs: Blobs, offer: Offer, file: File | None) -> Kept:
    outcome = Kept(offer.kind, offer.id, "failed", name=offer.name, stamps=offer.stamp())
    try:
        with offer.open() as source:
            blob = blobs.add(iter(partial(source.read, CHUNK_BYTES), b""), partial(check, file))
    except Unusable as error:
        return replace(outcome, reason=str(error))
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return replace(outcome, reason="it is damaged in its ZIP")
    return replace(outcome, state="kept", sha256=blob.sha256, size=blob.size)
