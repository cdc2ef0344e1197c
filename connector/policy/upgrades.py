"""Bringing a cursor that an earlier Highwater wrote up to the current format.

To change the format, append a function to UPGRADES. It gets the stream's name and our part of
its cursor, as plain JSON in the format before, and returns that part in the next format. Nothing
is stored until a run commits, so an upgrade that is cut short is simply made again.
"""

from collections.abc import Callable, Sequence
from typing import Any

Json = dict[str, Any]
Upgrade = Callable[[str, Json], Json]

FIRST_VERSION = 1


def _ask_for_recheck(stream: str, ledger: Json) -> Json:
    """The code that wrote format 1 ignored broadcasts, list files, tokens and hidden files."""
    if stream in ("files", "canvases"):
        return ledger | {"recheck": True}
    return _with_each_channel(ledger, recheck=True)


def _ask_to_send_again(stream: str, ledger: Json) -> Json:
    """The records sent under format 2 lack parts of old files and of shared messages.

    Its code also believed any silence at the start of an export, so those are looked at again.
    """
    for channel in ledger.get("channels", {}).values():
        if channel.get("exported", {}).get("covered"):
            channel.pop("read", None)
    if ledger.pop("recheck", False):
        return ledger | {"receipts": []}
    return _with_each_channel(ledger, resend=True)


def _with_each_channel(ledger: Json, **fields: object) -> Json:
    return ledger | {"channels": {c: it | fields for c, it in ledger.get("channels", {}).items()}}


UPGRADES: Sequence[Upgrade] = (_ask_for_recheck, _ask_to_send_again)
VERSION = FIRST_VERSION + len(UPGRADES)


def upgraded(stream: str, ledger: Json, upgrades: Sequence[Upgrade] = UPGRADES) -> Json:
    """One version at a time."""
    for upgrade in upgrades[ledger["version"] - FIRST_VERSION :]:
        ledger = upgrade(stream, ledger) | {"version": ledger["version"] + 1}
    return ledger
