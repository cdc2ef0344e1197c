"""What a START asks of this connector."""

from collections.abc import Collection, Iterator
from datetime import datetime

from connector.errors import ConnectorError
from connector.policy.cursor import Cursor, MessagesCursor
from connector.policy.receipts import WHOLE, Slice, tag
from protocol.errors import quoted
from protocol.manifest import Manifest
from protocol.messages import Start
from protocol.scope import Allowance, allowances
from slackmodel import timestamps
from slackmodel.records import CHANNEL_ID, MESSAGE_STREAMS, STREAMS
from slackmodel.timestamps import END


class Request:
    def __init__(self, start: Start, manifest: Manifest) -> None:
        self.resend = start.collection_mode == "full_refresh"
        # The reference's own collector sends no `bindings` at all.
        if start.bindings is not None and (unmet := manifest.unmet_bindings(start.bindings)):
            raise ConnectorError(
                "binding_missing",
                f"This connector needs the {unmet[0]} binding, which START does not offer. "
                "Add it to `bindings`.",
            )
        self.start = start
        self.scope = allowances(start.scope, manifest)
        # Streams whose allowance cannot be honoured, and why. They leave the scope.
        self.unsupported = dict(_unsupported(self.scope))
        self.scope = {name: a for name, a in self.scope.items() if name not in self.unsupported}
        messages = self.scope.get("messages")
        self.channels = messages.resources if messages else None
        # If set, nothing is sent of any other channel.
        self.allowed: frozenset[str] | None = None
        state = start.state or {}
        self.messages = MessagesCursor(state.get("messages"), timestamps.now())
        self.cursors = {
            name: Cursor(name, state.get(name))
            for name in self.scope
            if name not in MESSAGE_STREAMS
        }

    @property
    def team(self) -> str | None:
        cursors = [self.messages, *self.cursors.values()]
        return next((cursor.ledger.team for cursor in cursors if cursor.ledger.team), None)

    def allow_only(self, allowlist: Collection[str]) -> None:
        """The channels of a scoped run are asked for by name, and so are always allowed."""
        self.allowed = frozenset([*allowlist, *(self.channels or ())]) if allowlist else None

    def allows(self, channel: str) -> bool:
        return self.allowed is None or channel in self.allowed

    def shape(self, stream: str, *also_depends_on: object) -> str:
        """When a stream's shape changes, all its records are sent again."""
        allowance = self.scope[stream]
        # The resources of `messages` are channels, and change no record's shape.
        keys = sorted(allowance.resources or ()) if stream != "messages" else []
        fields = sorted(allowance.fields or ())
        fields = [] if set(STREAMS[stream].__struct_fields__).issubset(fields) else fields
        return shape_of([fields, keys] if fields or keys else None, *also_depends_on)

    def message_slice(self, within: str | None) -> Slice:
        """The streams that ride on `messages` follow their message's channel and time."""
        shapes = {stream: self.shape(stream) for stream in MESSAGE_STREAMS if stream in self.scope}
        allowance = self.scope.get("messages")
        since, until = (allowance.since, allowance.until) if allowance else (None, None)
        return Slice(shapes, _bound(since, 0), _bound(until, END), within)


def shape_of(cut: object, *also_depends_on: object) -> str:
    return tag([cut, also_depends_on]) if cut or also_depends_on else WHOLE


def _bound(moment: datetime | None, default: int) -> int:
    """Rounded up to a millisecond, because the range applies to `sent_at`, which is cut to one."""
    return min(max(-(-timestamps.of(moment) // 1000) * 1000, 0), END) if moment else default


def _unsupported(scope: dict[str, Allowance]) -> Iterator[tuple[str, str]]:
    for name, allowance in scope.items():
        if (allowance.since or allowance.until) and not (
            allowance.declared and allowance.declared.consent_time_field
        ):
            yield name, f"{name} has no time to apply a time_range to. Leave it out."
    resources = scope["messages"].resources or () if "messages" in scope else ()
    for value in sorted(resources):
        if not CHANNEL_ID.fullmatch(value.partition(":")[0]):
            raise ConnectorError(
                "invalid_scope",
                f"messages.resources holds {quoted(value)}, which is not a channel id "
                "like C0123ABCD.",
            )
    if any(":" in value for value in resources):
        for name in scope.keys() & MESSAGE_STREAMS:
            yield name, "messages.resources takes channel ids, not the keys of single messages."
