"""What all of a run's archives show of each channel, put together for the policy."""

from connector.archive.exports.evidence import Evidence
from connector.archive.exports.log import ExportLog
from connector.archive.fetches.log import FetchLog
from connector.archive.layout import MAIN
from connector.archive.queries import MESSAGE_TABLE
from connector.archive.sources import Sources
from connector.policy.channels import ChannelState, Intent, Observation
from connector.policy.evidence.dropped import Listing
from connector.policy.evidence.silence import View
from connector.policy.history import Fetch
from connector.policy.receipts import Basis
from connector.policy.windows import ExportCoverage, Holding, Window, add_up
from slackmodel.spans import Span
from slackmodel.timestamps import END, SECOND


class Observer:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._logs = {archive.name: FetchLog(archive) for archive in sources}
        self._read_up_to: dict[Basis | None, list[tuple[FetchLog, int]]] = {}
        self.with_messages, self.present = sources.with_messages(), sources.present()
        # The channels of the archives whose contents this run sends.
        self.in_own_archives = {channel for archive in sources.own for channel in archive.channels}
        main = self._logs.get(MAIN)
        self.asked_for = (
            main.asked_for - main.archive.last_session.excluded if main else frozenset()
        )
        self.partly_listed = main.partly_listed() if main else None
        logs = (ExportLog(archive) for archive in sources if archive.holds_exports)
        self._exports = next((log for log in logs if log.exports), None)
        self._evidence = Evidence(self._exports) if self._exports else None
        self.unlisted_folders = self._exports.unlisted_folders() if self._exports else {}

    def swept_at(self) -> int:
        """When the main archive last fetched the workspace. If it never did, its last fetch."""
        if not (main := self._logs.get(MAIN)):
            return 0
        return main.sweep.started if main.sweep else main.archive.last_fetch

    def observe(self, channel: str, known: ChannelState, failed_at: int) -> Observation:
        """What is `known` already is not read again, so that the cost follows the change."""
        present, has_messages = channel in self.present, channel in self.with_messages
        fetches = self._new_fetches(channel, known) if present else []
        exported, views = None, self._views(channel, known, fetches) if present else None
        if present and (self._has_new_export(known) or any(f.kind == "export" for f in fetches)):
            fetches = self._new_fetches(channel, ChannelState())
            exported = self._exported(channel, known, fetches)
        fetches = [fetch for fetch in fetches if fetch.kind != "export"]
        last_fetched = max([known.history.fetched, *[fetch.fetched for fetch in fetches]])
        passed_over_at = self._passed_over_at(channel, known, last_fetched)
        needs_intent = not has_messages or passed_over_at or failed_at or known.missed_at
        intent = self._intent(channel) if needs_intent else None
        return Observation(
            present, has_messages, fetches, passed_over_at, failed_at, intent, exported, views
        )

    def _views(self, channel: str, known: ChannelState, new: list[Fetch]) -> list[View] | None:
        """A plain resume does not go back far enough to change what is known of retention."""
        if known.sight:
            end = known.sight.hidden[-1].until if known.sight.hidden else 0
            if all(fetch.kind == "resumed" and (fetch.oldest or END) >= end for fetch in new):
                return None
        elif not (known.history.known or any(fetch.kind != "export" for fetch in new)):
            return None
        views = []
        for log, chunk in self._logs_read_up_to(known.history_basis if known.sight else None):
            if fetches := [f for f in log.fetches(channel, above=chunk) if f.kind != "export"]:
                views.append(log.view(fetches))
        return views

    def _has_new_export(self, known: ChannelState) -> bool:
        if not self._exports:
            return False
        archive, read = self._exports.archive, self._logs_read_up_to(known.history_basis)
        last = archive.mark(MESSAGE_TABLE).chunk
        return any(log.archive is archive and chunk < last for log, chunk in read)

    def _exported(
        self, channel: str, known: ChannelState, fetches: list[Fetch]
    ) -> ExportCoverage | None:
        """From the imported exports, and from those that slackdump converted."""
        found = self._evidence.holdings(channel) if self._evidence else []
        for fetch in (fetch for fetch in fetches if fetch.kind == "export"):
            extremes = list(filter(None, [fetch.oldest, fetch.newest]))
            window = Window.inferred(Span(fetch.since, fetch.until))
            found.append(Holding(window, extremes, first=fetch.since))
        if not (self._exports and self._evidence):
            if not found:
                return None
            # Keep the spans of an earlier converted export, which this archive has replaced.
            earlier = known.exported.covered if known.exported else ()
            return add_up([*found, *(Holding(Window.inferred(span)) for span in earlier)])
        _, info = self._logs[self._exports.archive.name].listing(channel)
        created = (info.created or 0) * SECOND if info else 0
        usual = Listing(info.kind if info else "", created, bool(info and info.is_archived))
        dropped = self._evidence.dropped(channel, usual)
        if not (found or dropped):
            return None
        return add_up(found, self._exports.between(channel), created, dropped)

    def _new_fetches(self, channel: str, known: ChannelState) -> list[Fetch]:
        fetches: list[Fetch] = []
        for log, chunk in self._logs_read_up_to(None if known.recheck else known.history_basis):
            found = log.fetches(channel, above=chunk)
            # Whether a resume closed a hole depends on what the archive held before it.
            fetches += log.fetches(channel) if found and chunk and known.history.holes else found
        return sorted(fetches, key=_fetch_order)

    def _logs_read_up_to(self, basis: Basis | None) -> list[tuple[FetchLog, int]]:
        """Each archive's log, and the chunk up to which its fetches are in the history already."""
        if basis not in self._read_up_to:
            marks = (basis.marks if basis else None) or {}
            chunks = {
                name: mark.chunk
                for name, mark in marks.items()
                if self._sources.mark_holds(MESSAGE_TABLE, name, mark)
            }
            self._read_up_to[basis] = [(log, chunks.get(n, 0)) for n, log in self._logs.items()]
        return self._read_up_to[basis]

    def _passed_over_at(self, channel: str, known: ChannelState, fetched: int) -> int:
        """A time after `fetched`, the channel's last fetch, if a later sweep did not reach it."""
        latest = 0
        for log, read_up_to in self._logs_read_up_to(known.history_basis):
            sweep = log.sweep
            if not sweep or (sweep.started <= fetched and sweep.first_chunk <= read_up_to):
                continue
            # Within one archive the order of the chunks counts, whatever the clock said.
            if log.passed_over(sweep, channel) and (
                sweep.started > fetched or log.last_fetched_before(sweep, channel) >= fetched
            ):
                latest = max(latest, sweep.started, fetched + 1)
        return latest

    def _intent(self, channel: str) -> Intent:
        listings = {name: log.listing(channel) for name, log in self._logs.items()}
        meant_to_fetch = {
            name
            for name, (session, info) in listings.items()
            if session and not self._logs[name].leaves_out(session, channel, info)
        }
        main, (listed_by, info) = self._logs.get(MAIN), listings.get(MAIN, (None, None))
        return Intent(
            asked_for=channel in self.asked_for or bool(meant_to_fetch - {MAIN}),
            listed=listed_by is not None,
            listed_to_fetch=MAIN in meant_to_fetch,
            left_out_by_sweep=bool(
                main and main.sweep and main.leaves_out(main.sweep.session, channel, info)
            ),
        )


def _fetch_order(fetch: Fetch) -> int:
    return END if fetch.kind == "merge" else fetch.fetched
