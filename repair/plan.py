"""What a repair would add to one instance's cursor. It never changes or removes anything."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from slackmodel.records import PublicFields


class Retained(Struct):
    """The undeleted messages of one channel; of no usable channel if `channel` is None."""

    channel: str | None
    messages: int
    without_timestamp: int
    newest: str | None


class Plan(Struct):
    connector_instance_id: str
    retained_messages: int = 0
    retained_channels: int = 0
    rows_without_channel: int = 0
    rows_without_timestamp: int = 0
    cursors_kept: int = 0
    cursors_to_add: int = 0
    observed_to_add: int = 0
    add_channel_last_ts: dict[str, str] = {}
    add_observed_channel_ids: list[str] = []
    # Why this instance cannot be repaired, if it cannot.
    blocked: str | None = None
    applied: bool = False
    undo: str | None = None

    @property
    def changes(self) -> bool:
        return bool(self.cursors_to_add or self.observed_to_add)


def make(instance: str, cursor: str | None, retained: Iterable[Retained]) -> Plan:
    """`cursor` is the JSON of the `messages` cursor, or None if there is no such row."""
    plan, public = Plan(instance), None
    try:
        if not (public := msgspec.json.decode(cursor or "null", type=PublicFields | None)):
            plan.blocked = (
                "It has no messages cursor (null or absent), so its next run reads everything, and "
                "seeding one would skip history. Collect first, then repair."
            )
    except msgspec.DecodeError:
        plan.blocked = "Its messages cursor is damaged. Restore it, or remove it and collect."
    cursors = public.channel_last_ts or {} if public else {}
    observed = set(public.observed_channel_ids or () if public else ())
    plan.cursors_kept = len(cursors)
    for found in sorted(retained, key=lambda found: found.channel or ""):
        plan.retained_messages += found.messages
        if found.channel is None:
            plan.rows_without_channel += found.messages
            continue
        plan.retained_channels += 1
        plan.rows_without_timestamp += found.without_timestamp
        if public and found.channel not in observed:
            plan.add_observed_channel_ids.append(found.channel)
        if public and found.newest and found.channel not in cursors:
            plan.add_channel_last_ts[found.channel] = found.newest
    plan.cursors_to_add = len(plan.add_channel_last_ts)
    plan.observed_to_add = len(plan.add_observed_channel_ids)
    return plan
