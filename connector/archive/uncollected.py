"""What the archives hold that no run has collected. It reads only the rows after the marks."""

from collections.abc import Mapping
from pathlib import Path

from connector.archive import queries
from connector.archive.layout import Layout
from connector.archive.opening import file_state
from connector.archive.sources import Sources
from connector.policy.cursor import Cursor, MessagesCursor
from connector.policy.receipts import Basis, Slice

# With more new rows than this, an answer does not wait to learn which times they are from.
MAX_ROWS = 100_000
# By main archive: what was found last, with the state of the files and the cursor that it is for.
_last_found: dict[Path, tuple[object, dict[str, int]]] = {}


class Uncollected:
    """Raises ConnectorError if the archives cannot be read."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def messages(self, cursor: MessagesCursor) -> dict[str, int]:
        """Each channel with such messages, and the time of the oldest; zero if it is not known."""
        bases = {
            c: receipt.basis
            for c, state in cursor.ledger.channels.items()
            if (receipt := state.receipt_for("messages"))
        }
        files = [(path, file_state(path)) for path in self._layout.databases().values()]
        # A server asks again for every answer, and counting an archive's rows takes a while.
        key = self._layout.database
        known = _last_found.get(key)
        if not known or known[0] != (files, bases):
            known = _last_found[key] = (files, bases), self._read_messages(bases)
        return known[1]

    def channels(self, cursor: MessagesCursor) -> list[str]:
        """Those that no run has read since the archives last changed in any way."""
        with Sources(self._layout, at_rest=True) as sources:
            now = sources.basis(queries.MESSAGE_TABLE, Slice({})).marks
            present = sources.present()
        read = {channel: cursor.state(channel).history_basis for channel in present}
        return [channel for channel, basis in read.items() if basis is None or basis.marks != now]

    def _read_messages(self, bases: Mapping[str, Basis]) -> dict[str, int]:
        with Sources(self._layout, at_rest=True) as sources:
            news: dict[Basis | None, dict[str, int] | None] = {}
            found = {}
            for channel in sources.with_messages():
                basis = bases.get(channel)
                if basis not in news:
                    news[basis] = _oldest_after(sources, basis)
                if (oldest := news[basis]) is None or channel in oldest:
                    found[channel] = oldest[channel] if oldest else 0
            return found

    def has_rows(self, cursor: Cursor) -> bool:
        """For a stream that is not kept by channel."""
        where, receipts = queries.ENTITIES.get(cursor.stream), cursor.ledger.receipts
        if not where or not receipts:
            return False
        marks = receipts[0].basis.marks or {}
        with Sources(self._layout, at_rest=True) as sources:
            return not sources.marks_hold(where.table, receipts[0].basis) or any(
                archive.row(where.keys_above, [marks[name].chunk if name in marks else -1])
                for name, archive in sources.archives.items()
            )


def _oldest_after(sources: Sources, basis: Basis | None) -> dict[str, int] | None:
    """By channel. None if anything at all may be new."""
    if not basis or basis.marks is None or not sources.marks_hold(queries.MESSAGE_TABLE, basis):
        return None
    oldest: dict[str, int] = {}
    for name, archive in sources.archives.items():
        if name not in basis.marks:
            oldest |= dict.fromkeys(archive.with_messages, 0)
            continue
        rows = list(archive.rows(queries.OLDEST_ABOVE, [basis.marks[name].chunk, MAX_ROWS]))
        if sum(count for *_, count in rows) == MAX_ROWS:
            return None
        for channel, time, _ in rows:
            oldest[channel] = max(min(time, oldest.get(channel, time)), 0)
    return oldest
