import pytest

from protocol import manifest
from protocol.errors import ProtocolError
from tests.toy import declare, stream


def rider(name, parent):
    return stream(name, state_stream=parent, coverage_strategy="checkpoint_window")


def detail(name, *parents):
    return stream(name, parent_streams=parents, coverage_strategy="parent_detail_accounting")


@pytest.mark.parametrize(
    ("streams", "fault"),
    [
        ([], "length >= 1"),
        ([stream("a"), stream("a")], "twice"),
        ([stream("a", schema={})], "without properties"),
        ([stream("a", primary_key=["key"])], "schema lacks"),
        ([stream("a", selection={"resource_field": "shelf"})], "schema lacks"),
        ([rider("a", "a")], "depend on each other"),
        ([rider("a", "b"), rider("b", "a")], "depend on each other"),
        ([rider("a", "b")], "undeclared"),
        ([detail("a")], "empty parent_streams"),
        ([stream("a"), detail("b", "a", "a")], "parent twice"),
        ([stream("a"), rider("b", "a") | {"parent_streams": ["a"]}], "both"),
        ([stream("a"), stream("b", state_stream="a")], "coverage_strategy"),
    ],
)
def test_an_invalid_manifest(streams, fault):
    with pytest.raises(ProtocolError, match=fault):
        manifest.load(declare(*streams))
