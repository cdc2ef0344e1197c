"""Noticing that fetching has died: the data is older than the owner allows."""

from collections.abc import Mapping

from connector.interface import Gap, MessagesCursor
from highwater.dates import spoken_age, spoken_exactly
from runner.store.runs import Json
from slackmodel import timestamps


def gap(newest_fetch: int, max_age: int) -> Gap | None:
    is_too_old = 0 < newest_fetch < timestamps.now() - max_age * timestamps.SECOND
    return Gap(None, "too_old", newest_fetch) if is_too_old else None


def known_gaps(max_age: int | None, cursors: Mapping[str, str]) -> list[Json]:
    """For a run that ends with these cursors."""
    if not max_age or "messages" not in cursors:
        return []
    cursor = MessagesCursor(cursors["messages"].encode(), timestamps.now())
    if not (found := gap(cursor.newest_fetch(), max_age)):
        return []
    newest = spoken_exactly(found.since)
    message = f"Nothing is newer than {newest}, which is over {spoken_age(max_age)} ago."
    return [{"kind": "freshness", "stream": "messages", "reason": found.reason, "message": message}]
