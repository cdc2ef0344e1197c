"""The operations that tell how far the store can be trusted, and that accept its gaps."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from highwater import collect, dates
from highwater.answers.months import (
    MAP_MONTHS,
    CoverageGrid,
    CoverageMap,
    coverage_grid,
    coverage_map,
)
from highwater.api.arguments import Channels, listed, page_size
from highwater.api.connections import Connections
from highwater.causes import worst
from highwater.collect.reports import Audit
from highwater.connection import AnyPath, absolute
from highwater.coverage.acknowledgements import (
    Acknowledgement,
    Acknowledgements,
    OpenGap,
    needs_the_owner,
)
from highwater.coverage.reports import CoverageReport, CoverageSummary, OpenGaps
from highwater.dates import When
from highwater.unattended import status
from highwater.unattended.status import ConnectionStatus, Status
from runner.store.runs import Run

if TYPE_CHECKING:
    from repair.plan import Plan


class Checking(Connections):
    def coverage(
        self, channels: Channels = (), *, since: When | None = None, until: When | None = None
    ) -> CoverageReport:
        """How far each channel can be trusted."""
        with self._judging() as judge:
            return judge.report(judge.channels(listed(channels)), dates.between(since, until))

    def coverage_summary(
        self, channels: Channels = (), *, since: When | None = None, until: When | None = None
    ) -> CoverageSummary:
        """The same as an answer carries it, which is quicker."""
        with self._judging() as judge:
            return judge.summary(judge.channels(listed(channels)), dates.between(since, until))

    def coverage_map(
        self,
        channels: Channels = (),
        *,
        since: When | None = None,
        until: When | None = None,
        complete_rows: int | None = None,
        months: int = MAP_MONTHS,
    ) -> CoverageMap:
        """The same month by month. Only the `complete_rows` busiest complete channels get a row."""
        with self._judging() as judge:
            ids, span = judge.channels(listed(channels)), dates.between(since, until)
            return coverage_map(judge, ids, span, complete_rows, months)

    def coverage_grid(
        self,
        containing: str | None = None,
        *,
        since: When | None = None,
        until: When | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> CoverageGrid:
        """A verdict for each month, for a page of the channels whose name or id has some text."""
        rows = slice(max(offset, 0), max(offset, 0) + page_size(limit))
        with self._judging() as judge:
            return coverage_grid(judge, dates.between(since, until), containing or "", rows)

    def open_gaps(self) -> OpenGaps:
        """The channels that make runs `partial`."""
        with self._judging() as judge:
            return judge.open_gaps()

    def status(
        self, *, max_age: str | timedelta | None = None, only_its_connection: bool = False
    ) -> Status:
        """Of every connection. `max_age` counts in place of those that they remember."""
        seconds = None if max_age is None else dates.seconds_in("max-age", max_age)
        ids = self.connection_ids()
        if only_its_connection:
            ids = [self.existing(self.connection).connection]
        each = (self._with(id=id) for id in ids)
        found = [its._described(status.status, ConnectionStatus, seconds) for its in each]
        return Status(worst(its.verdict for its in found), found)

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

    def audit(self, archive: AnyPath | None = None) -> Audit:
        """Compare the archives with the store, trusting no cursor. It never writes."""
        with self._store("inspect") as store:
            return collect.audit.audit(
                store, self._connection, None if archive is None else absolute(archive)
            )

    def repair(self, *, apply: bool = False) -> "Plan":
        """Seed channel cursors in Postgres from the stored messages. A dry run unless `apply`."""
        from repair import database

        if apply:
            return database.apply(self._connection.store, self.connection)
        return database.dry_run(self._connection.store, self.connection)[0]
