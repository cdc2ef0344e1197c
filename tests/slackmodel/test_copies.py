import json

import pytest

from slackmodel import copies
from tests.connector.policy.values import item, row, told

PLAIN = {"has_blocks": False, "has_files": False, "attachment_count": None}


def test_the_most_recently_fetched_copy_wins_across_archives():
    rows = [row(1, 9, "old"), row(1, 2, "new", archive="scoped")]
    assert told(item(*rows, times={("scoped", 2): (10, True)}).records) == ["new"]
    assert told(item(*rows).records) == ["old"]


def test_within_an_archive_the_later_row_wins_although_the_clock_was_set_back():
    rows = [row(1, 1, "old"), row(1, 2, "new")]
    assert told(item(*rows, times={("main", 1): (99, True)}).records) == ["new"]


def test_a_placeholder_never_wins():
    assert told(item(row(1, 1, "real"), row(1, 2, "placeholder")).records) == ["real"]
    assert item(row(1, 2, "placeholder")).records == []


@pytest.mark.parametrize(("texts", "unreadable"), [("a unreadable", True), ("unreadable a", False)])
def test_an_unreadable_copy_counts_only_while_it_is_the_newest(texts, unreadable):
    found = item(*(row(1, chunk, text) for chunk, text in enumerate(texts.split())))
    assert (told(found.records), found.unreadable) == (["a"], unreadable)


@pytest.mark.parametrize(("merged", "estimate", "winner"), [("b@9", 0, "b@9"), ("b", 99, "a@3")])
def test_a_copy_without_a_fetch_time_is_judged_by_its_last_edit(merged, estimate, winner):
    rows = [row(1, 5, "a@3"), row(1, 6, merged)]
    assert told(item(*rows, times={("main", 6): (estimate, False)}).records) == [winner]


def encoded(**fields):
    return json.dumps({"id": "key", **fields}).encode()


@pytest.mark.parametrize("placeholder_is_stored", [False, True])
def test_a_hidden_file_keeps_its_real_name_whichever_copy_arrives_last(placeholder_is_stored):
    real, hidden = {"id": "F1", "name": "plan.pdf"}, {"id": "F1", "name": None}
    older, newer = (
        encoded(block_texts=[text], files=[file | {"title": None, "preview": None}])
        for text, file in (("old", real), ("new", hidden))
    )
    arrived, stored = (older, newer) if placeholder_is_stored else (newer, older)
    assert copies.needs_stored("message_contents", arrived, is_older=placeholder_is_stored)
    kept = copies.to_store("message_contents", arrived, stored, is_older=placeholder_is_stored)
    assert json.loads(kept) == json.loads(older) | {"block_texts": ["new"]}


@pytest.mark.parametrize(
    ("counts", "stream", "rider", "is_gone"),
    [
        ({"attachment_count": 1}, "message_attachments", {"index": 0}, False),
        ({"attachment_count": 1}, "message_attachments", {"index": 1}, True),
        ({"attachment_count": None}, "message_attachments", {"index": 0}, True),
        ({}, "message_attachments", {"index": 5}, False),
        ({"reaction_count": 0}, "reactions", {}, True),
        ({}, "reactions", {}, False),
        (PLAIN, "message_contents", {"block_texts": ["a"]}, True),
        (PLAIN, "message_contents", {"author_name": "bot"}, False),
        (PLAIN | {"subtype": "file_comment"}, "message_contents", {"block_texts": ["a"]}, False),
        ({}, "message_contents", {"block_texts": ["a"]}, False),
    ],
)
def test_only_a_count_that_the_message_has_can_rule_out_a_rider(counts, stream, rider, is_gone):
    assert copies.is_edited_away(encoded(**counts), stream, encoded(**rider)) == is_gone
