"""How an archive's messages begin: what tells Slack's retention from a quiet time."""

from collections.abc import Collection

import msgspec

from connector.archive.database import Archive
from connector.policy.evidence.silence import FREE_PLAN
from slackmodel.timestamps import DAY, END, SECOND

_IS_WANTED = "(:channels = 'null' OR +{} IN (SELECT value FROM json_each(:channels)))"
_NEXT_MESSAGE = f"""
    SELECT ID FROM MESSAGE WHERE ID >= :since AND ID < :until AND {_IS_WANTED.format("CHANNEL_ID")}
    ORDER BY ID LIMIT 1
"""
_CREATED = f"""
    SELECT CAST(json_extract(CAST(DATA AS TEXT), '$.created') AS INTEGER) FROM CHANNEL
    WHERE rowid IN (SELECT max(rowid) FROM CHANNEL WHERE {_IS_WANTED.format("ID")} GROUP BY ID)
      AND json_valid(CAST(DATA AS TEXT))
"""


def first_message(archive: Archive) -> int:
    """END if it has none."""
    return _next_message(archive, 1, END, None)


def days_from(archive: Archive, first: int, channels: Collection[str] | None = None) -> list[int]:
    """The first message of each day, as `Pace` has them."""
    days, since, until = [], first, min(first + FREE_PLAN, END)
    while (time := _next_message(archive, since, until, channels)) < until:
        days.append(time)
        since = time // DAY * DAY + DAY
    return days


def oldest_created(archive: Archive, channels: Collection[str] | None = None) -> int:
    """END if no channel says when it was created."""
    times = archive.column(_CREATED, {"channels": _as_json(channels)})
    return int(min([END, *(time * SECOND for time in times if time and time > 0)]))


def _next_message(
    archive: Archive, since: int, until: int, channels: Collection[str] | None
) -> int:
    parameters = {"since": since, "until": until, "channels": _as_json(channels)}
    return int(archive.value(_NEXT_MESSAGE, parameters) or END)


def _as_json(channels: Collection[str] | None) -> str:
    return msgspec.json.encode(None if channels is None else list(channels)).decode()
