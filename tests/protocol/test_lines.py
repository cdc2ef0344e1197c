import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol import lines
from protocol.errors import ProtocolError
from protocol.messages import Progress
from protocol.redaction import Tail, without_password
from protocol.run import RunChecker
from tests import toy

awkward = st.text('[]{}"\\u0d8\0\u2028\ud800\udc00é')
values = st.recursive(
    st.none() | st.integers() | st.floats() | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
)
samples = st.sampled_from([toy.start(), toy.record(), toy.state(), toy.done(), toy.ASK])


@st.composite
def spoiled(draw):
    message = draw(samples)
    return json.dumps(message | {draw(st.sampled_from(sorted(message))): draw(values)}).encode()


@given(st.binary() | spoiled())
def test_any_line_is_either_accepted_or_refused_by_rule(line):
    run = RunChecker(toy.MANIFEST)
    run.assume_start()
    with suppress(ProtocolError):
        message = lines.decode(line)
        assert type(lines.decode(lines.encode(message))) is type(message)
        run.connector_sent(message)


@given(values, st.integers(55, 70))
def test_depth_is_measured_as_a_parser_would(value, wraps):
    def depth(v):
        inner = v.values() if isinstance(v, dict) else v
        return 1 + max(map(depth, inner), default=0) if isinstance(v, dict | list) else 0

    for _ in range(wraps):
        value = ['\\"]', value]
    assert lines.too_deep(json.dumps(value).encode()) == (depth(value) > lines.MAX_DEPTH)


@given(awkward)
def test_storable_replaces_only_nul_and_lone_surrogates(text):
    expected = (
        text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")
    )
    assert json.loads(lines.storable(json.dumps(text).encode())) == expected


@given(st.lists(st.binary(max_size=9)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    buffer = lines.LineBuffer()
    found = [line for chunk in chunks for line in buffer.feed(chunk)]
    assert [*found, buffer.pending] == b"".join(chunks).split(b"\n")


def test_an_endless_line_is_refused_before_it_ends():
    buffer = lines.LineBuffer()
    assert buffer.feed(b"x" * lines.MAX_LINE_BYTES) == []
    with pytest.raises(ProtocolError, match="line_size"):
        buffer.feed(b"x")


def test_line_separators_are_escaped():
    assert lines.encode(Progress("a\u2028b\u2029")).endswith(b'"a\\u2028b\\u2029"}\n')


def test_a_tail_never_shows_half_a_secret():
    for padding in range(20):
        tail = Tail(16)
        for chunk in (b"." * 50_000, b" hunter2-hunter2 ", b"." * padding):
            tail.add(chunk)
        assert (
            tail.text(["hunter2-hunter2"]) == f"{'.' * 16} [redacted] {'.' * padding}"[-16:].strip()
        )


@pytest.mark.parametrize(
    "url", ["postgresql://u:pa@ss@host/db", "postgresql://u:pa%40ss@host", "password=ss"]
)
def test_a_misparsed_password_is_not_echoed(url):
    assert without_password('no host "ss@host"\nmore', url) == 'no host "[redacted]@host"'
