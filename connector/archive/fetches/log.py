"""What one archive's sessions and chunks record about how each channel was fetched."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from connector.archive import queries
from connector.archive.database import Archive
from connector.archive.fetches import pace
from connector.archive.layout import MAIN, is_imported
from connector.policy.evidence.silence import Pace, View, silence
from connector.policy.history import Fetch
from connector.policy.sessions import Session, Trace
from slackmodel import entities
from slackmodel.payloads import Unreadable
from slackmodel.records import ChannelRecord
from slackmodel.spans import Span, intersect, union
from slackmodel.timestamps import DAY, END

HISTORY, THREAD, CHANNEL_LIST, CHANNEL_INFO = 0, 1, 4, 5


class Sweep(Struct):
    """An archive's latest finished fetch of the whole workspace."""

    session: Session
    first_chunk: int
    started: int


class FetchLog:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._above: dict[int, dict[str, list[Fetch]]] = {}

    def fetches(self, channel: str, above: int = 0) -> list[Fetch]:
        """A channel's fetches after a chunk, oldest first.

        Recent fetches are few, and are read for all channels at once. A whole archive can have
        millions, so without a chunk they are read channel by channel.
        """
        if self.archive.holds_exports:
            return []
        if self.archive.name != MAIN and channel not in self.archive.channels:
            return []
        if not above:
            found = self._read("WHERE CHANNEL_ID = ?", channel).get(channel, [])
            return found if self._compacted else list(_with_known_bounds(found))
        if above not in self._above:
            self._above[above] = self._read("NOT INDEXED WHERE ID > ?", above)
        return self._above[above].get(channel, [])

    def view(self, fetches: Sequence[Fetch]) -> View:
        """What some of a channel's fetches show of it."""
        spans, first = union(Span(f.reach(), f.until) for f in fetches), self._first_message
        if not spans or first < spans[0].since + DAY:
            return View(spans, first)
        earliest = min(fetches, key=Fetch.reach)
        its_pace = replace(self._pace, made=earliest.fetched)
        hidden = silence(Span(earliest.reach(), earliest.until), its_pace)
        return View(spans, first, intersect(hidden, spans))

    @cached_property
    def _first_message(self) -> int:
        return pace.first_message(self.archive)

    @cached_property
    def _pace(self) -> Pace:
        created, first = pace.oldest_created(self.archive), self._first_message
        is_whole = any(
            self._lists_workspace(self.archive.session(number))
            for number in self.archive.column(queries.LISTING_SESSIONS)
        )
        # A workspace that spoke on its first day has no silence to measure against its pace.
        days = pace.days_from(self.archive, first) if created + DAY < first else []
        return Pace(created, first, days, 0, is_whole)

    def listing(self, channel: str) -> tuple[Session | None, ChannelRecord | None]:
        """The last fetch that listed a channel, and what is said of the channel there."""
        if channel not in self.archive.channels:
            return None, None
        info = None
        for number, data in self.archive.rows(queries.LISTINGS, [channel]):
            with suppress(Unreadable):
                info = info or entities.channel(channel, data)
            if (session := self.archive.session(number)).fetches:
                return session, info
        return None, info

    @cached_property
    def asked_for(self) -> frozenset[str]:
        """The channels given by id to the last `archive`, and to the last session of all."""
        numbers = (
            self.archive.value(queries.LAST_ARCHIVE_SESSION),
            self.archive.last_session.number,
        )
        return frozenset(c for number in numbers for c in self.archive.session(number).named)

    @cached_property
    def sweep(self) -> Sweep | None:
        """None in an imported backup, because no later fetch goes into it to close a gap."""
        if is_imported(self.archive.path):
            return None
        for (number,) in self.archive.rows(queries.FINISHED_SESSIONS):
            session = self.archive.session(number)
            if session.fetches and self._is_sweep(session):
                if (started := self.archive.started(number)) is None:
                    continue
                started = max(self.archive.corrected_time(started, number), 0)
                return Sweep(session, self.archive.chunks_of(number).start, started)
        return None

    def partly_listed(self) -> bool | None:
        """Whether slackdump was interrupted before it had named every channel to fetch.

        None if no session tells, as after `tools cleanup` has erased the interrupted one.
        """
        workspace_unlisted, choices_unfinished = False, None
        for session in map(self.archive.session, self.archive.column(queries.LISTING_SESSIONS)):
            if self._lists_workspace(session) or session.made_up_for_listing:
                if session.finished:
                    return False
                workspace_unlisted = True
            elif session.hides_choices:
                choices_unfinished = not session.finished
        return workspace_unlisted or choices_unfinished

    def leaves_out(self, session: Session, channel: str, info: ChannelRecord | None) -> bool:
        """Whether a session was not meant to fetch a channel."""
        # Whatever its filters say, a resume goes for every channel that has messages.
        if session.mode == "resume" and channel in self.archive.with_messages:
            return channel in session.excluded
        chunks = self.archive.chunks_of(session.number)
        types = self.archive.column(queries.LISTING_TYPES, [channel, chunks.start, chunks.stop])
        trace: Trace = "begun" if CHANNEL_INFO in types else "listed" if types else "none"
        return session.leaves_out(channel, info, trace)

    def passed_over(self, sweep: Sweep, channel: str) -> bool:
        """Whether the sweep did not reach a channel that it named, or that had messages before."""
        is_named, first = channel in sweep.session.named, sweep.first_chunk
        if not (is_named or channel in self.archive.with_messages) or channel in self._reached:
            return False
        # Dedupe removes a page whose rows were all copied again later.
        if self._compacted and self.archive.has_message(channel, first, END):
            return False
        return is_named or self.archive.has_message(channel, 0, first)

    def last_fetched_before(self, sweep: Sweep, channel: str) -> int:
        row = self.archive.row(queries.LAST_FETCHED_BEFORE, [channel, sweep.first_chunk])
        return self.archive.corrected_time(*row) if row else 0

    @cached_property
    def _reached(self) -> frozenset[str]:
        first = self.sweep.first_chunk if self.sweep else 0
        return frozenset(self.archive.column(queries.CHANNELS_FETCHED_FROM, [first]))

    @cached_property
    def _compacted(self) -> bool:
        """Whether chunks have been removed from between others."""
        return bool(self.archive.count("CHUNK") < self.archive.value(queries.LAST_CHUNK))

    def _is_sweep(self, session: Session) -> bool:
        """Ids given to `resume` only add to the channels that it goes for anyway."""
        if session.mode == "archive":
            return self._lists_workspace(session)
        only_threads = self._has_chunk(session, THREAD) and not self._has_chunk(session, HISTORY)
        return not only_threads and "skip-stale-channels" not in session.flags

    def _lists_workspace(self, session: Session) -> bool:
        hidden = session.hides_choices and self._has_chunk(session, CHANNEL_LIST)
        return session.asked_for_workspace or hidden

    def _has_chunk(self, session: Session, kind: int) -> bool:
        chunks = self.archive.chunks_of(session.number)
        return bool(self.archive.value(queries.HAS_CHUNK, [chunks.start, chunks.stop, kind]))

    def _read(self, source: str, parameter: object) -> dict[str, list[Fetch]]:
        sql = queries.FETCHES.format(
            source=source, filled=queries.PAGE_IS_FILLED, in_history=self._threads_that_count
        )
        fetches: dict[str, list[Fetch]] = defaultdict(list)
        for row in self.archive.rows(sql, [parameter]):
            fetches[row[0]].append(self._fetch(row))
        return fetches

    @cached_property
    def _threads_that_count(self) -> str:
        """Thread pages stand for a history page only where dedupe may have removed one."""
        has_column = self._compacted and self.archive.value(queries.HAS_THREAD_ONLY)
        return "THREAD_ONLY IS NOT TRUE" if has_column else "FALSE"

    def _fetch(self, row: tuple[Any, ...]) -> Fetch:
        channel, number, has_history, final, started, ended, last_page, oldest, newest = row
        session = self.archive.session(number)
        oldest, newest = (
            at if isinstance(at, int) and 0 < at < END else None for at in (oldest, newest)
        )
        # A message from the future proves nothing about the time up to it.
        newest = newest and self.archive.corrected_time(newest, number)
        if session.mode == "convert":
            first, last = self.archive.extremes(number)
            return Fetch("export", first, last and last + 1, END, 0, oldest, newest, "final")
        if not session.dated or ended <= 0:
            return Fetch("merge", 0, newest or 0, END, 0, oldest, newest, "final")
        started, ended = (self.archive.corrected_time(time, number) for time in (started, ended))
        since, asked_to = session.named.get(channel) or (session.since, session.until)
        until = max(min(asked_to, started), newest or 0)
        # Only a fetch that finished can leave a reply for later; this one may have missed it.
        asked_to = asked_to if session.finished else min(max(asked_to, ended), END)
        resumed = session.mode == "resume" and channel not in session.named
        ending: Literal["final", "interrupted", "erased"] = "final" if final else "interrupted"
        if not final and (not has_history or self._erased(session, channel, last_page, oldest)):
            ending = "erased"
        kind: Literal["resumed", "bounded"] = "resumed" if resumed else "bounded"
        fetch = Fetch(kind, since, until, asked_to, min(ended, END), oldest, newest, ending)
        is_hidden = session.may_hide_bounds and channel not in session.named
        if is_hidden and not (kind == "bounded" and self._has_chunk(session, CHANNEL_LIST)):
            return replace(fetch, until=newest or until, bounds_known=False)
        return fetch

    def _erased(self, session: Session, channel: str, last_page: int, oldest: int | None) -> bool:
        """Whether dedupe explains a missing last page: its older messages were copied again."""
        older = (oldest or END) - 1
        return (
            session.finished
            and self._compacted
            and self.archive.has_message(channel, last_page, END, older)
        )


def _with_known_bounds(fetches: Iterable[Fetch]) -> Iterable[Fetch]:
    """A finished resume went back at least to the newest message that the archive had before."""
    newest = None
    for fetch in fetches:
        if fetch.kind == "resumed" and fetch.ending == "final" and fetch.bounds_known:
            yield replace(fetch, resumed_from=fetch.since if newest is None else newest)
        else:
            yield fetch
        if fetch.newest:
            newest = max(newest or 0, fetch.newest)
