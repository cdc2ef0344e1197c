import pytest

from fixtures.archive import Archive
from highwater import Highwater


@pytest.fixture
def load(location, slack):
    """Fetches messages into the archive, collects them, and gives the `Highwater`."""
    api = Highwater(location)

    def fetch_and_collect(users=None, **channels):
        with Archive(slack.main) as archive:
            if users:
                archive.users(users)
            for channel, messages in channels.items():
                archive.channel(channel, messages)
        assert not api.collect(slack.main).failure
        return api

    return fetch_and_collect
