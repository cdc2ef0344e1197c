"""One fetch: a few downloads at once, noted as they end, so that stopping loses none."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from highwater.errors import Refused
from highwater.files import keeping
from highwater.files.blobs import Blobs
from highwater.files.downloading import sizes, wanted
from highwater.files.downloading.attempts import Credentials
from highwater.files.downloading.backoff import Backoff
from highwater.files.downloading.wanted import FindLinks, Wanted
from highwater.tables import Tables
from highwater.tables.files import FileScope
from highwater.tables.rows import File, FileState, Kept
from highwater.wording import count
from protocol.batches import batches
from protocol.messages import Progress
from runner.operator import Operator

if TYPE_CHECKING:
    from highwater.files.downloading.download import Downloader

AT_ONCE = 4
# How often what has been downloaded is noted in the store.
_SECONDS = 1
# The links of this many files are in memory at a time.
_BATCH = 5000


def lock_of(connection: str) -> str:
    """The name of the lock that is held while its files are downloaded."""
    return f"files {connection}"


class FileFetch:
    def __init__(
        self, tables: Tables, blobs: Callable[[], Blobs], find_links: FindLinks, operator: Operator
    ) -> None:
        self._tables, self._blobs, self._find_links = tables, blobs, find_links
        self._operator, self._done, self._total = operator, 0, 0
        self._backoff, self._unnoted = Backoff(tables), list[Kept]()
        self._downloader: Downloader | None = None
        # What came of the files that were tried. It is true after a cancellation too.
        self.outcomes = Counter[FileState]()
        self._outdated, self._lost = 0, set[str]()

    @property
    def advice(self) -> list[str]:
        told = self._downloader.advice() if self._downloader else []
        if self._outdated:
            canvases = count(self._outdated, "edited canvas", "edited canvases")
            told.append(f"The earlier copy stays of {canvases} that could not be downloaded.")
        return told

    @property
    def summary(self) -> list[str]:
        """What came of it, and the advice. Empty if there was nothing to do."""
        told = [f"{n:,} {state.replace('_', ' ')}" for state, n in self.outcomes.items()]
        return [f"Downloads: {', '.join(told)}.", *self.advice] if told else self.advice

    async def run(
        self,
        channels: Collection[str] | None,
        credentials: Credentials,
        limit: int = sizes.DEFAULT_LIMIT,
        *,
        follows_run: bool = False,
    ) -> None:
        """If it `follows_run`, it leaves what is too large or lost, or has failed too lately."""
        states: list[FileState] = ["link_only", "failed"]
        if not follows_run:
            states.append("too_large")
            self._lost = await to_thread.run_sync(wanted.lost, self._tables, channels, self._blobs)
        ids = await to_thread.run_sync(wanted.candidates, self._tables, FileScope(channels), states)
        ids += sorted(self._lost.difference(ids))
        ids = self._backoff.in_turn(filter(self._backoff.is_due, ids) if follows_run else ids)
        if not ids:
            return
        db, lock = self._tables.store.db, lock_of(self._tables.connection)
        if not await to_thread.run_sync(db.try_lock, lock):
            message = "The connection's files are already being downloaded. Wait for that to end."
            raise Refused(409, "fetch_active", message)
        try:
            await self._download_all(ids, credentials, limit)
        finally:
            with anyio.CancelScope(shield=True):
                if self._downloader:
                    await self._downloader.client.aclose()
                await to_thread.run_sync(self._backoff.save)
                await to_thread.run_sync(db.unlock, lock)

    async def _download_all(self, ids: list[str], credentials: Credentials, limit: int) -> None:
        self._total = len(ids)
        for part in batches(ids, _BATCH):
            among = wanted.among(self._tables, part, self._lost, self._find_links)
            files = await to_thread.run_sync(list[Wanted], among)
            self._total -= len(part) - len(files)
            if not files:
                continue
            if not self._downloader:
                # Only now, since it loads httpx.
                from highwater.files.downloading.download import Downloader

                self._place = await to_thread.run_sync(self._blobs)
                self._downloader = Downloader(self._place, credentials, limit)
            await self._download(self._downloader, iter(files))
            if self._downloader.outage:
                return

    async def _download(self, downloader: "Downloader", files: Iterator[Wanted]) -> None:
        working, all_done = AT_ONCE, anyio.Event()

        async def work() -> None:
            nonlocal working
            while not downloader.outage and (file := next(files, None)):
                if outcome := await downloader.download(file):
                    self._unnoted.append(outcome)
                self._done += 1
                await anyio.lowlevel.checkpoint()
            if not (working := working - 1):
                all_done.set()

        try:
            async with anyio.create_task_group() as tasks:
                for _ in range(AT_ONCE):
                    tasks.start_soon(work)
                while not all_done.is_set():
                    self._report()
                    with anyio.move_on_after(_SECONDS):
                        await all_done.wait()
                    await self._note()
        except* Exception as group:
            raise group.exceptions[0] from None
        finally:
            await self._note()
        self._report()

    def _report(self) -> None:
        done = f"Downloading files: {self._done:,} of {self._total:,}"
        self._operator.progress(Progress(done, None, self._done, self._total), 0)

    async def _note(self) -> None:
        outcomes, self._unnoted = self._unnoted, []
        if outcomes:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(self._write, outcomes)

    def _write(self, outcomes: list[Kept]) -> None:
        self._place.settle()
        # A file that was removed from the store meanwhile must not come back.
        ids = {file.id for file in self._tables.get(File, [it.id for it in outcomes])}
        outcomes = [outcome for outcome in outcomes if outcome.id in ids]
        kept = {it.id for it in self._tables.get(Kept, ids) if it.kind == "file" and it.sha256}
        keeping.note(self._tables, outcomes)
        self._backoff.add(outcomes)
        self.outcomes.update(outcome.state for outcome in outcomes)
        self._outdated += len({it.id for it in outcomes if it.state != "kept"} & kept - self._lost)
