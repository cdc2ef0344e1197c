import json

import pytest

from slackmodel import entities
from slackmodel.payloads import Unreadable


def channel(**fields):
    return entities.channel("C1", json.dumps(fields).encode())


def test_fields_come_from_their_own_key_or_their_path():
    found = channel(id="C9", name="ops", topic={"value": "", "creator": ""}, created="86400")
    assert (found.id, found.name, found.topic, found.topic_creator) == ("C1", "ops", "", None)
    assert (found.created, found.created_at) == (86_400, "1970-01-02T00:00:00.000Z")


def test_a_key_that_only_shares_the_name_of_a_derived_field_is_ignored():
    found = channel(created_at=[1], has_canvas="yes", topic_creator=7)
    assert (found.created_at, found.has_canvas, found.topic_creator) == (None, None, None)


@pytest.mark.parametrize(("canvas", "has_canvas"), [({}, True), ({"is_empty": True}, False)])
def test_a_channel_has_a_canvas_unless_that_is_empty(canvas, has_canvas):
    assert channel(properties={"canvas": canvas}).has_canvas is has_canvas


@pytest.mark.parametrize("fields", [{"name": 5}, {"topic": "text"}, {"properties": {"canvas": 1}}])
def test_another_shape_is_unreadable(fields):
    with pytest.raises(Unreadable):
        channel(**fields)
