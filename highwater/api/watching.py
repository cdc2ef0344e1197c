"""The operations for running unattended."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from highwater import collect, dates
from highwater.api.arguments import listed
from highwater.api.connections import Connections
from highwater.collect.reports import Compaction
from highwater.coverage.acknowledgements import (
    Acknowledgement,
    Acknowledgements,
    OpenGap,
    needs_the_owner,
)
from highwater.unattended import status
from highwater.unattended.status import Status
from runner.operator import Operator
from runner.store.runs import Run

if TYPE_CHECKING:
    from highwater.unattended.watch import Watch


class Watching(Connections):
    def status(
        self, *, max_age: str | timedelta | None = None, only_its_connection: bool = False
    ) -> Status:
        """Of every connection. `max_age` counts in place of those that they remember."""
        seconds = None if max_age is None else dates.seconds_in("max-age", max_age)
        ids = (
            [self.existing(self.connection).connection]
            if only_its_connection
            else self.connection_ids()
        )
        return Status.of(self._of_each(ids, status.status, status.damaged_status, seconds))

    def gaps(self) -> list[OpenGap]:
        """The gaps that make runs `partial`."""
        with self._judging() as judge:
            return Acknowledgements(judge).open_gaps()

    def acknowledge(
        self, ids: str | Sequence[str], note: str | None = None, *, undo: bool = False
    ) -> list[OpenGap]:
        """Accept gaps, by their ids. No verdict changes."""
        with self._judging() as judge:
            return Acknowledgements(judge).acknowledge(listed(ids), note, undo=undo)

    def acknowledgements(self) -> list[Acknowledgement]:
        """The whole record, oldest first."""
        with self._judging() as judge:
            return Acknowledgements(judge).history()

    def needs_the_owner(self, run: Run) -> bool:
        """Whether a run of the connection failed, or names a gap that is not acknowledged."""
        return needs_the_owner(run, self.gaps() if run.known_gaps and not run.failure else [])

    def compact(self, *, operator: Operator | None = None) -> Compaction:
        """Remove repeated copies from the archives that Highwater fetched."""
        import anyio

        self.existing(self.connection)
        return anyio.run(collect.compacting.compact, self._connection, operator or Operator())

    async def watch(self, watch: "Watch") -> None:
        """Collect on an interval, until it is cancelled."""
        from highwater.unattended.watch import Watcher

        await Watcher(replace(self._connection, visibility=None), watch).run()
