import pytest

from highwater import Highwater


@pytest.fixture
def api(location):
    return Highwater(location)
