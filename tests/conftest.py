import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from scripts import postgres
from tests.stand_ins import World, web_api
from tests.support import Highwater, Workspace

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _private_environment(tmp_path, monkeypatch):
    """No test sees the developer's Slack settings, data folder or proxy."""
    for name in list(os.environ):
        if name.startswith(("SLACK", "PDPP_", "HIGHWATER_", "PG")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))
    monkeypatch.setenv("SLACK_API_URL", "http://127.0.0.1:9/")
    monkeypatch.setenv("SLACKDUMP_BIN", str(tmp_path / "no-slackdump"))


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"NO POSTGRES. {postgres.INSTALL}")
    with postgres.throwaway("fsync=off") as server:
        yield server


@pytest.fixture
def database(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a new store goes, once for each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return str(tmp_path / "store.sqlite")


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("../shared, which holds other projects' samples, is absent")
    return folder


@pytest.fixture
def slack(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def highwater(location):
    return Highwater(location)


@pytest.fixture
def cli(tmp_path):
    """The command on a SQLite store, for what does not depend on the kind of store."""
    return Highwater(str(tmp_path / "store.sqlite"))


@pytest.fixture
def world(tmp_path, slack):
    """Makes `slack` collect live, from a stand-in slackdump."""
    world = World(tmp_path)
    world.set("C1", [1, 2])
    del slack.environment["PDPP_SLACK_SKIP_SLACKDUMP"]
    slack.environment |= world.environment
    return world


@pytest.fixture
def api(monkeypatch):
    with web_api() as server:
        monkeypatch.setenv("SLACK_API_URL", server.url)
        yield server
