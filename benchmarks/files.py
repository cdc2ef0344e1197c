"""Times the keeping of files, and answers about a store that lists many."""

import hashlib
import os
import random
import shutil
import statistics
import sys
import time
import zipfile
from functools import partial

from benchmarks.timing import HIGHWATER, Timing, heading, row
from fixtures.archive import T0, msg
from fixtures.export import export_files, write_folder, write_zip
from highwater import Highwater
from highwater.files.blobs import CHUNK_BYTES, blobs_of
from highwater.files.keeping import Keeper
from highwater.tables import Tables
from runner.store import Store

FILES, BYTES, LARGE_BYTES, LISTED, CHANNELS = 10_000, 2 * 10**9, 10**9, 60_000, 50


def run(bench):
    for measure in (many, large, listed):
        (folder := bench.folder / "files").mkdir()
        measure(bench, folder)
        shutil.rmtree(folder)


def many(bench, folder):
    rng = random.Random(1)
    weights = [rng.lognormvariate(0, 1.5) for _ in range(FILES)]
    scale = BYTES / sum(weights)
    sizes = [int(weight * scale) + 16 for weight in weights]
    source = write_folder(folder / "export", messages(sizes))
    Highwater(listing := folder / "listing.sqlite").import_(source)
    write_uploads(source, sizes)
    turns = []
    for _ in range(bench.repeats):
        plain, durable = copy_and_hash(source, folder / "copy")
        shutil.rmtree(folder / "copy")
        (folder / "kept").mkdir()
        store = shutil.copy(listing, folder / "kept")
        turns.append((plain, durable, take_in(source, store), take_in(source, store)))
        shutil.rmtree(folder / "kept")
    plain, durable, first, again = map(min, zip(*turns, strict=True))
    heading(f"{FILES:,} files of {BYTES / 1e9:.0f} GB in all")
    row("Copying and hashing", plain, plain)
    row("The same, and then waiting for the disk", durable, plain)
    row("Taking them in", first, plain)
    row("Taking them in again, unchanged", again, plain)
    command = [*HIGHWATER, "import", source, "--store", folder / "store.sqlite"]
    row("A whole `import`, which also reads each for its text", bench.command(command), plain)
    before = bytes_read()
    Highwater(folder / "store.sqlite").import_(source)
    print(f"\nAn unchanged `import` read {(bytes_read() - before) / 1e6:.0f} MB.")


def large(bench, folder):
    source = write_folder(folder / "export", messages([LARGE_BYTES]))
    write_uploads(source, [LARGE_BYTES])
    with zipfile.ZipFile(folder / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=0) as zip:
        for path in source.rglob("*"):
            zip.write(path, path.relative_to(source))
    heading(f"One file of {LARGE_BYTES / 1e9:.0f} GB")
    for kind, path in (("folder", source), ("ZIP", folder / "export.zip")):
        store = folder / f"{kind}.sqlite"
        row(
            f"`import` from a {kind}", bench.command([*HIGHWATER, "import", path, "--store", store])
        )
        assert [file.state for file in Highwater(store).files().data] == ["kept"]


def listed(bench, folder):
    """Ratios are to the same messages without files."""
    stores = [folder / "with.sqlite", folder / "without.sqlite"]
    for store, size in zip(stores, (1_000, None), strict=True):
        Highwater(store).import_(write_zip(store.with_suffix(".zip"), messages([size] * LISTED)))
    with Store(str(stores[0])) as store:
        store.db.query(
            """INSERT INTO kept_files
                (connector_instance_id, kind, id, state, sha256, size, stamps, read_by, is_searched)
            SELECT connector_instance_id, 'file', id, 'kept', lower(hex(randomblob(32))), size,
                '', 1, TRUE FROM files"""
        )
    heading(f"{LISTED:,} files listed")
    for label, ask in {
        "a search": lambda api: api.search("word77"),
        "a search in one channel": lambda api: api.search("word77 in:name-c27"),
        "a search of most of the time": lambda api: api.search("word77 after:2023-11-20"),
        "`files`": lambda api: api.files(),
    }.items():
        asks = [partial(ask, Highwater(store)) for store in stores]
        turns = [[timed(each).seconds for each in asks] for _ in range(9)]
        medians = map(statistics.median, zip(*turns, strict=True))
        row(f"In a running process: {label}", *map(Timing, medians))


def messages(sizes):
    """An export without bytes. It has a message for each size, with a file unless that is None."""

    def message(n):
        file = {"id": f"F{n}", "name": f"{n}.bin", "size": sizes[n], "mode": "hosted"}
        files = {"files": [file | {"created": T0 + n * 60}]} if sizes[n] else {}
        return msg(n * 60, f"word{n % 5_000}", **files)

    channels = range(min(CHANNELS, len(sizes)))
    return export_files(
        [(f"C{c}", [message(n) for n in range(c, len(sizes), CHANNELS)]) for c in channels]
    )


def write_uploads(source, sizes):
    noise = os.urandom(CHUNK_BYTES)
    for n, size in enumerate(sizes):
        (folder := source / "__uploads" / f"F{n}").mkdir(parents=True)
        with (folder / f"{n}.bin").open("wb") as file:
            file.write(n.to_bytes(8))
            while (left := size - file.tell()) > 0:
                file.write(noise[:left])
    os.sync()


def copy_and_hash(source, to):
    """How long it takes, and how long until the copies are on the disk too."""
    began = time.perf_counter()
    to.mkdir()
    for path in source.glob("__uploads/*/*"):
        digest = hashlib.sha256()
        with path.open("rb") as file, (to / path.name).open("wb") as copy:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
                copy.write(chunk)
    copied = time.perf_counter()
    os.sync()
    return Timing(copied - began), Timing(time.perf_counter() - began)


def take_in(source, location):
    """The step of a run that keeps files, up to their being noted in the store."""
    with Store(str(location)) as store:
        blobs = partial(blobs_of, store, str(location))
        keeper = Keeper(Tables(store, "default"), blobs, lambda _: None)
        os.sync()
        return timed(partial(keeper.take_in, source))


def timed(work):
    began = time.perf_counter()
    work()
    return Timing(time.perf_counter() - began)


def bytes_read():
    """By this process and the children that have ended. Only Linux tells."""
    if sys.platform != "linux":
        return float("nan")
    with open("/proc/self/io") as counters:  # noqa: PTH123
        return int(counters.readline().split()[1])
