import pytest

from protocol.redaction import without_url_tokens


@pytest.mark.parametrize(
    ("url", "stripped"),
    [
        ("a?t=xoxe-1-ab", "a"),
        ("a?t=xoxe-1-ab&w=9", "a?w=9"),
        ("a?w=9&t=xoxe-1-ab#top", "a?w=9#top"),
        ("<a?w=9&amp;token=xoxp-1|label>", "<a?w=9|label>"),
        (r"a?w=9\u0026t=xoxe-1\nnext", r"a?w=9\nnext"),
        ("a?t=xoxe-1&u=xoxe.xoxb-2&w=9", "a?w=9"),
        ("a?to=b%3Ft%3Dxoxe-1-ab&w=9", "a?to=b&w=9"),
        ("a?w=9&amp;amp;t=xoxe%2D1%2Dab", "a?w=9"),
        ("xoxo, a?t=1 and xoxe-is-a-prefix", "xoxo, a?t=1 and xoxe-is-a-prefix"),
    ],
)
def test_a_token_leaves_a_url_and_the_rest_stays(url, stripped):
    assert without_url_tokens(url.encode()).decode() == stripped
