import pytest

from highwater.collect.environment import for_connector, of_connection, settings_for_run
from highwater.collect.reports import RunPlan
from highwater.connection import ConnectionSettings

NOTHING, ARCHIVE = ConnectionSettings(), ConnectionSettings(archive="/stored")
LIVE = ConnectionSettings(workspace="acme", root="/root-folder")


@pytest.mark.parametrize(
    ("stored", "chosen", "variables", "expected"),
    [
        (ARCHIVE, None, {"SLACK_ARCHIVE": "/other", "SLACK_WORKSPACE": "club"}, ARCHIVE),
        (LIVE, ARCHIVE, {}, ARCHIVE),
        (LIVE, None, {"SLACK_ARCHIVE": "/other"}, LIVE),
        (LIVE, None, {"SLACK_WORKSPACE": "club"}, ConnectionSettings(None, "club", LIVE.root)),
        (NOTHING, None, {"SLACK_ARCHIVE": "/stored"}, ARCHIVE),
        (ARCHIVE, NOTHING, {"SLACK_ARCHIVE": "/other"}, NOTHING),
    ],
)
def test_which_settings_a_run_has(stored, chosen, variables, expected):
    assert settings_for_run(stored, chosen, variables) == expected


def test_the_connector_gets_the_credentials_of_slack_and_not_those_of_the_store():
    variables = {
        "SLACK_TOKEN": "t",
        "SLACK_ARCHIVE": "/x",
        "PGPASSWORD": "p",
        "HIGHWATER_STORE": "s",
    }
    assert for_connector(LIVE, variables, offline=False) == {
        "SLACK_TOKEN": "t",
        "SLACK_WORKSPACE": "acme",
        "PDPP_CONNECTOR_ARTIFACT_ROOT": "/root-folder",
    }


def test_each_connection_can_have_credentials_of_its_own():
    variables = {"SLACK_TOKEN": "a", "SLACK_COOKIE": "b", "SLACK_TOKEN_MY_CLUB": "c"}
    variables["SLACK_WORKSPACE"] = "club"
    usual = of_connection(variables, "default", LIVE, RunPlan(trigger="cli"))
    own = of_connection(variables, "my-club", LIVE, RunPlan(trigger="watch", unattended=True))
    assert usual == {"SLACK_TOKEN": "a", "SLACK_COOKIE": "b", "SLACK_WORKSPACE": "club"}
    assert (own["SLACK_TOKEN"], "SLACK_COOKIE" in own, own["SLACK_WORKSPACE"]) == (
        "c",
        False,
        "acme",
    )
