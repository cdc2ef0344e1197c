import pytest

from highwater import dates
from highwater.errors import InvalidRequest


@pytest.mark.parametrize(
    "text",
    ["2024-03-01", " 2024-03-01 00:00 ", "2024-03-01t00:00:00z", "2024-03-01 01:00:00.0 +0100"],
)
def test_dates(text):
    assert dates.period(text, None).window.since == "2024-03-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("01/02/2024", "ambiguous"),
        ("1.2.24", "ambiguous"),
        ("yesterday", "not an ISO"),
        ("2024-02-30", "not a real"),
    ],
)
def test_bad_dates_are_refused_by_name(text, fault):
    with pytest.raises(InvalidRequest, match=f"`until` '{text}' is {fault}"):
        dates.period(None, text)
