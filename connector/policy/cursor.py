"""Cursors: the public fields shared with other tools, and our own ledger beside them.

docs/cursor.md describes the format.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from connector.errors import ConnectorError
from connector.policy import upgrades
from connector.policy.channels import ChannelState, PublicState
from connector.policy.receipts import WHOLE, Basis, BasisFields, Number, Receipts
from slackmodel import timestamps
from slackmodel.records import PublicFields

OWN_KEY = "highwater"


class Inherited(Struct):
    """What an older cursor said, kept until the first unscoped run has acted on it."""

    had_inventory: bool


class Ledger(Struct, omit_defaults=True):
    """Our part of a cursor. It is stored together with its version and its bases."""

    team: str | None = None
    inherited: Inherited | None = None
    # For `messages`.
    channels: dict[str, ChannelState] = {}
    # Whether slackdump was stopped before it ever had the whole list of channels.
    partly_listed: bool = False
    # The folder of the connection's imports, and the export that `SLACK_ARCHIVE` last named.
    imports: str | None = None
    export: str | None = None
    # False if an allowlist's scoped archive stands in for the main one.
    needs_main: bool = True
    # The folders of exports that no index lists, and what may be the causes.
    unlisted: list[str] = []
    unlisted_faults: list[str] = []
    # If the last fetch looked back only briefly, when the full lookback was last made.
    looked_back_at: Number = 0
    # When the whole workspace was last fetched. A backfill does not move it.
    swept_at: Number = 0
    # For the other archive streams.
    receipts: Receipts = ()
    # The shape that the stream's receipt has after a run that is not narrowed.
    whole_shape: str = WHOLE
    # For the Web API streams: a tag of each record as it was sent.
    sent: dict[str, str] = {}
    # Slack's error code, if the plan or the token does not have the stream.
    not_offered: str | None = None
    # Whether the last run was narrowed, or one of its requests failed.
    partial: bool = False
    # When Slack was last asked.
    fetched: Number = 0


class _Header(Struct):
    version: Annotated[int, Meta(ge=upgrades.FIRST_VERSION)]
    bases: Raw = Raw(b"{}")


class Cursor:
    """One stream's cursor. Keys that we do not know are carried along untouched."""

    def __init__(self, stream: str, json: Raw | bytes | None) -> None:
        self.stream = stream
        self._keys = self._decode(json or b"null", dict[str, Raw] | None) or {}
        own = self._keys.pop(OWN_KEY, None)
        # Absent, or written by another connector.
        self.foreign = own is None
        self.ledger = Ledger() if own is None else self._load_ledger(own)

    def dump(self) -> Raw:
        return Raw(msgspec.json.encode(self._fields()))

    def as_of(self) -> int:
        """For a stream that is not kept by channel."""
        receipts = self.ledger.receipts
        return receipts[0].basis.fetched if receipts else self.ledger.fetched

    def _fields(self) -> dict[str, Any]:
        return {**self._keys, OWN_KEY: self._dump_ledger()}

    def _dump_ledger(self) -> dict[str, Any]:
        used: dict[str, BasisFields] = {}

        def refer_to(basis: Basis) -> str:
            used[basis.id] = basis.fields
            return basis.id

        json = msgspec.json.encode(self.ledger, enc_hook=refer_to)
        fields = msgspec.json.decode(json, type=dict[str, Raw])
        return {"version": upgrades.VERSION, "bases": dict(sorted(used.items())), **fields}

    def _load_ledger(self, json: Raw | bytes) -> Ledger:
        header: _Header = self._decode(json, _Header)
        if header.version > upgrades.VERSION:
            raise ConnectorError(
                "state_too_new",
                f"The {self.stream} cursor has format {header.version} and this Highwater reads "
                f"{upgrades.VERSION}. Upgrade Highwater.",
                "retry_on_connector_upgrade",
            )
        if header.version < upgrades.VERSION:
            return self._load_ledger(self._upgraded(json))
        stored: dict[str, BasisFields] = self._decode(header.bases, dict[str, BasisFields])
        bases = {name: Basis(it.slice, it.marks, it.fetched) for name, it in stored.items()}

        def look_up(_: type, name: object) -> Basis:
            if not isinstance(name, str) or name not in bases:
                raise ValueError("a receipt has no basis")
            return bases[name]

        ledger: Ledger = self._decode(json, Ledger, dec_hook=look_up)
        return ledger

    def _upgraded(self, json: Raw | bytes) -> bytes:
        try:
            return msgspec.json.encode(upgrades.upgraded(self.stream, self._decode(json, dict)))
        except (AttributeError, LookupError, TypeError):
            raise self._damaged("it does not have the format that it names") from None

    def _decode(self, json: Raw | bytes, shape: Any, **options: Any) -> Any:
        try:
            return msgspec.json.decode(json, type=shape, **options)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(str(error)[:120]) from None

    def _damaged(self, fault: str) -> ConnectorError:
        return ConnectorError(
            "invalid_state",
            f"The {self.stream} cursor in the state is damaged ({fault}). Restore it, or remove "
            "it to send the stream again, as `highwater collect --full` does.",
        )


class MessagesCursor(Cursor):
    def __init__(self, json: Raw | bytes | None, now: int = timestamps.END) -> None:
        """Times after `now` came from a wrong clock. Those channels' fetches are read again."""
        super().__init__("messages", json)
        public: PublicFields = self._decode(json or b"null", PublicFields | None) or PublicFields()
        self.last_ts = public.last_ts or None
        self.channel_last_ts = public.channel_last_ts or {}
        self.observed = {*(public.observed_channel_ids or ()), *self.channel_last_ts}
        self.archive_dir = public.archive_dir
        self.fetched_at = public.fetched_at
        self._last = self._micros(self.last_ts)
        self._channel_last = {c: self._micros(ts) for c, ts in self.channel_last_ts.items()}
        if self.foreign and (self.last_ts or self.channel_last_ts):
            self.ledger.inherited = Inherited(had_inventory=bool(self.observed))
        for channel, state in self.ledger.channels.items():
            if (history := state.history.before(now)) is not state.history or state.missed_at > now:
                missed_at = min(state.missed_at, history.fetched + 1)
                mended = replace(state, history=history, history_basis=None, missed_at=missed_at)
                self.ledger.channels[channel] = mended

    def state(self, channel: str) -> ChannelState:
        return self.ledger.channels.get(channel, _NOTHING_KNOWN)

    def newest_fetch(self) -> int:
        """Of the whole workspace. The end of an export's window counts as one."""
        states = self.ledger.channels.values()
        of_any_channel = max((state.reach.history.as_of for state in states), default=0)
        if not self.ledger.swept_at:
            return of_any_channel
        exported = (s.until for state in states if state.exported for s in state.exported.covered)
        return min(max([self.ledger.swept_at, *exported]), of_any_channel)

    def public_state(self, channel: str, *, scoped: bool) -> PublicState:
        inherited = self.ledger.inherited
        return PublicState(
            channel in self.observed,
            self._channel_last.get(channel, 0),
            self._channel_last.get(channel, 0 if scoped else self._last),
            inherited is not None,
            inherited is not None and inherited.had_inventory,
        )

    def remember(self, channel: str, state: ChannelState, *, present: bool) -> None:
        self.ledger.channels[channel] = state
        if present:
            self.observed.add(channel)
        if state.published_ts > self._channel_last.get(channel, 0):
            self._channel_last[channel] = state.published_ts
            self.channel_last_ts[channel] = timestamps.text(state.published_ts)

    def advance_last_ts(self, newest: int) -> None:
        if newest > self._last:
            self._last, self.last_ts = newest, timestamps.text(newest)

    def _fields(self) -> dict[str, Any]:
        observed = sorted(self.observed)
        public = PublicFields(
            self.last_ts, self.channel_last_ts, observed, self.archive_dir, self.fetched_at
        )
        return super()._fields() | msgspec.structs.asdict(public)

    def _micros(self, ts: str | None) -> int:
        micros = 0 if ts is None else timestamps.parse(ts)
        if micros is None:
            raise self._damaged("last_ts and channel_last_ts must hold Slack timestamps")
        return micros


_NOTHING_KNOWN = ChannelState()
