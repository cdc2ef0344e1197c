"""Cursors: the public fields shared with other tools, and our own ledger beside them.

docs/cursor.md describes the format.
"""

import re
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from connector import timestamps
from connector.errors import ConnectorError
from connector.history import History
from connector.receipts import Basis, Number, Receipts
from connector.threads import ShortThread

CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]{1,31}")
OWN_KEY = "highwater"
VERSION = 1

Cause = Literal[
    "missing",
    "never_fetched",
    "interrupted",
    "replies_missing",
    "messages_gone",
    "stale",
    "withheld",
    "unreadable",
]


class Entry(Struct, omit_defaults=True, gc=False):
    """What is known of one channel."""

    receipts: Receipts = ()
    # The public cursor as we left it, to notice when someone else lowers it.
    wrote: Number = 0
    # The history whose messages were delivered, and the basis up to which fetches were read.
    history: History = History()
    read: str | None = None
    short: tuple[ShortThread, ...] = ()
    # When a fetch last failed to reach the channel.
    missed: Number = 0
    withheld: bool = False
    excluded: bool = False
    gaps: tuple[Cause, ...] = ()


class Inherited(Struct):
    """What an older cursor said, kept until the first unscoped run has acted on it."""

    had_inventory: bool


class Ledger(Struct, omit_defaults=True):
    version: int
    team: str | None = None
    bases: dict[str, Basis] = {}
    inherited: Inherited | None = None
    # For `messages`.
    channels: dict[str, Entry] = {}
    # Whether slackdump was stopped before it ever had the whole list of channels.
    partly_listed: bool = False
    # For the other archive streams.
    receipts: Receipts = ()
    # For the Web API streams: a tag of each record as it was sent.
    sent: dict[str, str] = {}
    # Slack's error code, if the plan or the token does not have the stream.
    not_offered: str | None = None

    def trusted(self, entry: Entry) -> int:
        """The time up to which a channel's messages are taken on trust; zero if none are."""
        trusted = 0
        for receipt in entry.receipts:
            trusted = max(trusted, receipt.trusted)
            if self.bases[receipt.basis].slice.has_all("messages"):
                break
        return trusted

    def used_bases(self) -> set[str]:
        entries = self.channels.values()
        used = {receipt.basis for entry in entries for receipt in entry.receipts}
        used.update(entry.read for entry in entries if entry.read)
        return used.union(receipt.basis for receipt in self.receipts)


class Public(Struct):
    """The fields of the `messages` cursor that the reference connector and the repair share."""

    last_ts: str | None = None
    channel_last_ts: dict[str, str] | None = None
    observed_channel_ids: list[str] | None = None
    archive_dir: str | None = None
    fetched_at: str | None = None


class _Versioned(Struct):
    version: int


class Cursor:
    """One stream's cursor. Keys that we do not know are carried along untouched."""

    def __init__(self, stream: str, json: Raw | bytes | None) -> None:
        self.stream = stream
        self._keys = self._decode(json or b"null", dict[str, Raw] | None) or {}
        own = self._keys.pop(OWN_KEY, None)
        self.foreign = own is None
        self.ledger = Ledger(VERSION) if own is None else self._ledger(own)

    def dump(self) -> Raw:
        return Raw(msgspec.json.encode(self._fields()))

    def _fields(self) -> dict[str, Any]:
        bases = {name: self.ledger.bases[name] for name in sorted(self.ledger.used_bases())}
        return {**self._keys, OWN_KEY: msgspec.structs.replace(self.ledger, bases=bases)}

    def _ledger(self, json: Raw) -> Ledger:
        if (version := self._decode(json, _Versioned).version) > VERSION:
            raise ConnectorError(
                "state_too_new",
                f"The {self.stream} cursor has format {version} and this Highwater reads "
                f"{VERSION}. Upgrade Highwater.",
                "retry_on_connector_upgrade",
            )
        ledger: Ledger = self._decode(json, Ledger)
        if not ledger.used_bases() <= ledger.bases.keys():
            raise self._damaged("a receipt has no basis")
        return ledger

    def _decode(self, json: Raw | bytes, shape: Any) -> Any:
        try:
            return msgspec.json.decode(json, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(str(error)[:120]) from None

    def _damaged(self, fault: str) -> ConnectorError:
        return ConnectorError(
            "invalid_state",
            f"The {self.stream} cursor in the state is damaged ({fault}). Restore it, or remove "
            "it to send the stream again.",
        )


class MessagesCursor(Cursor):
    def __init__(self, json: Raw | bytes | None) -> None:
        super().__init__("messages", json)
        public: Public = self._decode(json or b"null", Public | None) or Public()
        self.last_ts = public.last_ts or None
        self.channel_last_ts = public.channel_last_ts or {}
        self.observed = {*(public.observed_channel_ids or ()), *self.channel_last_ts}
        self.archive_dir = public.archive_dir
        self.fetched_at = public.fetched_at
        self._last = self._micros(self.last_ts)
        self._positions = {c: self._micros(ts) for c, ts in self.channel_last_ts.items()}
        if self.foreign and (self.last_ts or self.channel_last_ts):
            self.ledger.inherited = Inherited(had_inventory=bool(self.observed))

    def position(self, channel: str) -> int:
        return self._positions.get(channel, 0)

    def threshold(self, channel: str, *, scoped: bool) -> int:
        """Where a channel that is followed by timestamp starts."""
        return self._positions.get(channel, 0 if scoped else self._last)

    def advance(self, channel: str, newest: int) -> None:
        if newest > self.position(channel):
            self._positions[channel] = newest
            self.channel_last_ts[channel] = timestamps.text(newest)

    def advance_last(self, newest: int) -> None:
        if newest > self._last:
            self._last, self.last_ts = newest, timestamps.text(newest)

    def _fields(self) -> dict[str, Any]:
        observed = sorted(self.observed)
        public = Public(
            self.last_ts, self.channel_last_ts, observed, self.archive_dir, self.fetched_at
        )
        return super()._fields() | msgspec.structs.asdict(public)

    def _micros(self, ts: str | None) -> int:
        micros = 0 if ts is None else timestamps.parse(ts)
        if micros is None:
            raise self._damaged("last_ts and channel_last_ts must hold Slack timestamps")
        return micros
