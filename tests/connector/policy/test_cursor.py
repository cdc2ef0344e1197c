import json

import pytest

from connector.errors import ConnectorError
from connector.policy import upgrades
from connector.policy.channels import ChannelState
from connector.policy.cursor import MessagesCursor
from connector.policy.receipts import Receipt
from tests.connector.policy.values import basis


def load(own):
    return MessagesCursor(json.dumps({"highwater": own}).encode())


def test_a_basis_is_stored_once_and_only_while_it_is_used():
    cursor = MessagesCursor(None)
    for channel, chunk in [("C1", 1), ("C1", 2), ("C2", 2)]:
        cursor.remember(channel, ChannelState((Receipt(basis(chunk)),), 5), present=True)
    stored = bytes(cursor.dump())
    assert list(json.loads(stored)["highwater"]["bases"]) == [basis(2).id]
    assert MessagesCursor(stored).ledger == cursor.ledger


def test_upgrades_run_one_version_at_a_time():
    def step(stream, ledger):
        return ledger | {"seen": [*ledger.get("seen", []), (stream, ledger["version"])]}

    expected = {"version": 4, "seen": [("users", 2), ("users", 3)]}
    assert upgrades.upgraded("users", {"version": 2}, [step] * 3) == expected


def test_a_newer_format_is_refused():
    with pytest.raises(ConnectorError, match="Upgrade Highwater") as caught:
        load({"version": upgrades.VERSION + 1, "channels": "of another shape"})
    assert caught.value.code == "state_too_new"


@pytest.mark.parametrize("version", range(1, upgrades.VERSION + 1))
@pytest.mark.parametrize(
    "damage",
    [
        {"version": 0},
        {"bases": []},
        {"channels": 7},
        {"channels": {"C1": {"receipts": [["lost"]]}}},
    ],
)
def test_a_damaged_cursor_is_named(version, damage):
    with pytest.raises(ConnectorError, match="cursor in the state is damaged"):
        load({"version": version} | damage)
