"""Keeping a backup or an old backfill from undoing an edit that only the store still has.

The connector sends the newest copy that the archives hold. When a channel is left only in a
scoped archive, that can be older than what was delivered before, and only the store can tell.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from connector.interface import timestamps
from protocol.scope import Row
from runner.store import Store


def has_later_edit(stored: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """A tombstone has no edit time, and comes after every edit."""
    ours, theirs = (
        timestamps.END if m.get("is_tombstone") else timestamps.parse(str(m.get("edited_ts"))) or 0
        for m in (stored, other)
    )
    return ours > theirs


def without_regressions(store: Store, connection: str, rows: list[Row]) -> list[Row]:
    incoming = {row.key: row.json for row in rows if row.stream == "messages"}
    older = {
        stored.key
        for stored in store.records.get(connection, "messages", list(incoming))
        if has_later_edit(
            msgspec.json.decode(stored.json), msgspec.json.decode(incoming[stored.key])
        )
    }
    return [row for row in rows if row.key not in older]
