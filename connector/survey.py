"""The evidence of all of a run's archives, put together channel by channel."""

from collections.abc import Iterable, Mapping

from connector.cursor import Entry
from connector.evidence import Evidence
from connector.history import Fetch, History
from connector.layout import MAIN
from connector.receipts import Basis
from connector.sources import Sources
from connector.timestamps import END


class Survey:
    def __init__(self, sources: Sources, bases: Mapping[str, Basis]) -> None:
        self._sources, self._bases = sources, bases
        self._evidence = {archive.name: Evidence(archive) for archive in sources}
        self._read: dict[str | None, list[tuple[Evidence, int]]] = {}
        self.with_messages = _union(archive.with_messages for archive in sources)
        self.present = _union(archive.channels for archive in sources)
        # The channels of the archives whose contents this run sends.
        self.sent = _union(archive.channels for archive in sources.own)
        main = self._evidence.get(MAIN)
        self.named = main.named if main else frozenset()
        self.partly_listed = bool(main and main.partly_listed())

    def history(self, channel: str, entry: Entry) -> History:
        """The remembered history, and every fetch since."""
        history = entry.history
        fetches: list[Fetch] = []
        for evidence, above in self._unread(entry.read):
            found = evidence.fetches(channel, above)
            # Whether a resume closed a hole depends on what the archive held before it.
            fetches += evidence.fetches(channel) if found and above and history.holes else found
        for fetch in sorted(fetches, key=lambda f: END if f.kind == "merge" else f.fetched):
            history = history.after(fetch)
        return history

    def missed(self, channel: str, history: History) -> int:
        """When a whole-workspace fetch last passed the channel over; zero if none has since."""
        missed = 0
        for evidence in self._evidence.values():
            sweep = evidence.sweep
            if history.known and sweep and sweep.started > history.fetched:
                missed = max(missed, sweep.started if evidence.passed_over(channel) else 0)
        return missed

    def intent(self, channel: str, entry: Entry) -> tuple[bool, bool]:
        """Whether a fetch should have reached a channel, and whether it is left out on purpose."""
        listings = {name: evidence.listing(channel) for name, evidence in self._evidence.items()}
        expecting = {
            name
            for name, (by, info) in listings.items()
            if by and not self._evidence[name].leaves_out(by, channel, info)
        }
        if channel in self.named or expecting - {MAIN}:  # asked for by id, or backfilled
            return True, False
        listed_by, info = listings.get(MAIN, (None, None))
        main = self._evidence.get(MAIN)
        if main and main.sweep and main.leaves_out(main.sweep.session, channel, info):
            return bool(expecting), True
        # One that was only ever listed stays left out when the list itself is gone.
        only_listed = not (entry.history.known or entry.wrote or expecting)
        return bool(expecting), only_listed and (listed_by is not None or entry.excluded)

    def _unread(self, basis: str | None) -> list[tuple[Evidence, int]]:
        """Each archive, and the chunk up to which its fetches are already in the history."""
        if basis not in self._read:
            marks = (self._bases[basis].marks if basis else None) or {}
            holding = {n: m.chunk for n, m in marks.items() if self._sources.holds("MESSAGE", n, m)}
            self._read[basis] = [(e, holding.get(name, 0)) for name, e in self._evidence.items()]
        return self._read[basis]


def _union(sets: Iterable[frozenset[str]]) -> frozenset[str]:
    return frozenset[str]().union(*sets)
