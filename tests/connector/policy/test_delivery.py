import pytest
from msgspec.structs import replace

from connector.policy import delivery
from connector.policy.delivery import ChannelPass, Goal
from connector.policy.receipts import MAX_RECEIPTS, WHOLE, Basis, Receipt, Slice
from tests.connector.policy.values import EVERYTHING, Note, basis, item, row, told

FIRST = [item(row(1, 1, "a", "x")), item(row(2, 1, "b"))]
EDITED = [item(row(1, 1, "a", "x"), row(1, 2, "A")), FIRST[1], item(row(3, 2, "c"))]


def goal(chunk, part=EVERYTHING, resend=False, **other_marks):
    return Goal(basis(chunk, part, **other_marks), Note, resend=resend)


def read_whole(goal, items, receipts=(), claims=None):
    """What is sent and the new receipts. Without `claims`, the receipts' marks hold."""
    if claims is None:
        claims = [delivery.claim_by_marks(goal, r) for r in delivery.worth_checking(goal, receipts)]
    reading = ChannelPass(goal)
    return told(reading.step_whole(claims, items)), reading.receipts_after(receipts)


@pytest.fixture
def receipt():
    return read_whole(goal(1), FIRST)[1][0]


def test_a_first_run_sends_everything_and_writes_a_receipt():
    sent, [receipt] = read_whole(goal(1), FIRST)
    assert (sent, receipt.count, receipt.newest, receipt.basis) == (
        ["a", "+1:x", "b"],
        2,
        2,
        basis(1),
    )


def test_reading_the_changes_ends_with_the_same_receipt_as_reading_everything(receipt):
    now, changed = goal(2), [EDITED[0], EDITED[2]]
    reading = ChannelPass(now, after=receipt)
    to_send = reading.step_changes(receipt.basis.marks, changed)
    assert told(to_send) == ["A", "-1:x", "c"]
    assert reading.receipts_after((receipt,)) == read_whole(now, EDITED)[1]
    assert read_whole(now, EDITED, (receipt,))[0] == told(to_send)


def test_an_unchanged_channel_keeps_its_receipt_at_the_new_marks(receipt):
    assert delivery.receipts_unchanged(goal(7), (receipt,)) == (replace(receipt, basis=basis(7)),)


def test_when_only_the_changes_need_to_be_read(receipt):
    assert delivery.can_continue(goal(2), receipt)
    assert not delivery.can_continue(goal(2, resend=True), receipt)
    assert not delivery.can_continue(goal(2, replace(EVERYTHING, since=2)), receipt)
    assert not delivery.can_continue(goal(2), replace(receipt, unreadable=1))
    assert not delivery.can_continue(goal(2), replace(receipt, digest=None))


@pytest.mark.parametrize(
    ("rebuilt", "sent"),
    [
        ([row(1, 1, "a", "x"), row(2, 1, "b"), row(3, 1, "c")], ["c"]),
        ([row(1, 1, "a"), row(2, 1, "b")], ["a", "b"]),
        ([row(0, 1, "older"), row(1, 1, "a", "x"), row(2, 1, "b")], ["older", "a", "+1:x", "b"]),
    ],
)
def test_after_a_rebuild_only_the_digest_saves_a_resend(receipt, rebuilt, sent):
    items = [item(one) for one in rebuilt]
    claims = delivery.claims_by_digest(goal(5), receipt, [items])
    assert read_whole(goal(5), items, (receipt,), claims)[0] == sent


def test_a_digest_cannot_vouch_for_an_edit_that_was_taken_back(receipt):
    items = [item(row(1, 2, "A"), row(1, 3, "a", "x")), FIRST[1]]
    [claim] = delivery.claims_by_digest(goal(5), receipt, [items])
    assert claim.marks == {}


def test_a_row_that_was_mended_in_place_reads_differently():
    _, [receipt] = read_whole(goal(1), broken := [item(row(1, 1, "unreadable"))])
    assert receipt.unreadable == 1
    assert not delivery.reads_differently(goal(1), receipt, [broken])
    assert delivery.reads_differently(goal(1), receipt, [[item(row(1, 1, "a"))]])


@pytest.mark.parametrize(
    ("narrow", "first", "rest"),
    [
        (replace(EVERYTHING, since=2), ["b"], ["a", "+1:x"]),
        (Slice({"messages": WHOLE}), ["a", "b"], ["+1:x"]),
        (Slice({"messages": "some fields", "likes": WHOLE}), ["a", "+1:x", "b"], ["a", "b"]),
    ],
)
def test_a_wider_run_sends_what_a_narrow_one_left(narrow, first, rest):
    sent, receipts = read_whole(goal(1, narrow), FIRST)
    later, [last] = read_whole(goal(1), FIRST, receipts)
    assert (sent, later, last.basis.slice) == (first, rest, EVERYTHING)


def test_sending_a_cut_down_record_voids_older_receipts(receipt):
    cut = goal(2, Slice({"messages": "some fields"}))
    assert len(read_whole(cut, FIRST, (receipt,))[1]) == 2
    assert len(read_whole(cut, EDITED, (receipt,))[1]) == 1


def test_a_channel_keeps_a_bounded_number_of_receipts():
    receipts = ()
    for since in range(20):
        receipts = read_whole(goal(1, replace(EVERYTHING, since=since)), FIRST, receipts)[1]
    assert [r.basis.slice.since for r in receipts] == list(range(19, 19 - MAX_RECEIPTS, -1))


@pytest.mark.parametrize("has_the_rest", [False, True])
def test_a_scoped_run_vouches_for_the_whole_channel_only_if_the_store_has_it(receipt, has_the_rest):
    scoped = goal(1, replace(EVERYTHING, within="abc"), abc=1)
    items = [item(row(0, 1, "older", archive="abc")), *FIRST]
    sent, (new, *_) = read_whole(scoped, items, (receipt,) if has_the_rest else ())
    assert sent == ["older"]
    assert (new.basis.slice.within, new.count) == ((None, 3) if has_the_rest else ("abc", 1))


def test_trust_is_carried_on_until_a_resend():
    on_trust = Receipt(basis(1, replace(EVERYTHING, until=2)), trusted=1)
    sent, [receipt] = read_whole(goal(1), FIRST, (on_trust,))
    assert (sent, receipt.trusted) == (["b"], 1)
    assert read_whole(goal(1, resend=True), FIRST, (receipt,))[1][0].trusted == 0


def test_a_receipt_without_marks_has_its_slice_sent_again(receipt):
    again = Receipt(Basis(replace(EVERYTHING, since=2), marks=None))
    claims = [
        *delivery.claims_by_digest(goal(1), again, []),
        delivery.claim_by_marks(goal(1), receipt),
    ]
    assert read_whole(goal(1), FIRST, (again, receipt), claims)[0] == ["b"]
