"""What the archives hold that no run has collected. It reads only the rows after the marks."""

from connector.archive import queries
from connector.archive.layout import Layout
from connector.archive.sources import Sources
from connector.policy.cursor import Cursor, MessagesCursor
from connector.policy.receipts import Basis

# With more new rows than this, an answer does not wait to learn which times they are from.
MAX_ROWS = 100_000


class Uncollected:
    """Raises ConnectorError if the archives cannot be read."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def messages(self, cursor: MessagesCursor) -> dict[str, int]:
        """Each channel with such messages, and the time of the oldest; zero if it is not known."""
        with Sources(self._layout, at_rest=True) as sources:
            news: dict[Basis | None, dict[str, int] | None] = {}
            found = {}
            for channel in {channel for archive in sources for channel in archive.with_messages}:
                receipt = cursor.state(channel).receipt_for("messages")
                basis = receipt.basis if receipt else None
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
