"""What the archives hold that no run has collected. It reads only the rows after the marks."""

from functools import cache, partial

from connector.archive import queries
from connector.archive.layout import Layout
from connector.archive.rows import EntityRows
from connector.archive.sources import Sources
from connector.policy.cursor import Cursor, MessagesCursor
from connector.policy.receipts import Basis, Slice

# With more new rows than this, an answer does not wait to learn which times they are from.
MAX_ROWS = 100_000


class Uncollected:
    """Raises ConnectorError if the archives cannot be read."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def messages(self, cursor: MessagesCursor) -> dict[str, int]:
        """Each channel with such messages, and the time of the oldest; zero if it is not known."""
        with Sources(self._layout, at_rest=True) as sources:
            oldest_after, found = cache(partial(_oldest_after, sources)), {}
            for channel in sources.with_messages():
                receipt = cursor.state(channel).receipt_for("messages")
                oldest = oldest_after(receipt.basis if receipt else None)
                if oldest is None or channel in oldest:
                    found[channel] = oldest[channel] if oldest else 0
            return found

    def channels(self, cursor: MessagesCursor) -> list[str]:
        """Those that no run has read since the archives last changed in any way."""
        with Sources(self._layout, at_rest=True) as sources:
            now = sources.basis(queries.MESSAGE_TABLE, Slice({})).marks
            present = sources.present()
        read = {channel: cursor.state(channel).history_basis for channel in present}
        return [channel for channel, basis in read.items() if basis is None or basis.marks != now]

    def has_rows(self, cursor: Cursor) -> bool:
        """For a stream that is not kept by channel."""
        if cursor.stream not in queries.ENTITIES or not cursor.ledger.receipts:
            return False
        with Sources(self._layout, at_rest=True) as sources:
            rows, basis = EntityRows(sources, cursor.stream), cursor.ledger.receipts[0].basis
            holds = sources.marks_hold(rows.table, basis)
            return not holds or rows.has_any_after(basis.marks or {})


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
