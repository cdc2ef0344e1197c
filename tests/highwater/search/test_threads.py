import pytest

from fixtures.archive import Archive, broadcast, msg, thread, ts
from fixtures.export import export_files, write_zip
from highwater import Error, Highwater, InvalidRequest

DAY = 86_400


def times(answer):
    return [message.ts for message in answer.data]


def marks(answer):
    return [(m.what, m.count, m.after and m.after.partition(":")[2]) for m in answer.missing]


def test_by_id_or_permalink_of_any_of_its_messages(load, highwater):
    extras = {"reactions": [{"name": "tada", "users": ["U0002"]}], "files": [{"name": "a.pdf"}]}
    api = load(C1=[*thread(1, 3, 5, **extras), 2, 4])
    link = api.thread(f"C1:{ts(3)}").data[1].permalink
    assert link.endswith(f"/C1/p{ts(3).replace('.', '')}?thread_ts={ts(1)}&cid=C1")
    app = f"https://app.slack.com/client/T1/C1/thread/C1-{ts(1)}"
    for given in (f"C1:{ts(1)}", f" c1:{ts(5)}\n", link, f"<{link}|see>", app):
        answer = api.thread(given)
        assert (times(answer), answer.missing) == ([ts(1), ts(3), ts(5)], [])
    first = api.thread(link, limit=2)
    assert times(api.thread(link, cursor=first.next_cursor)) == [ts(5)]
    told = highwater("thread", link)
    assert "    [file] a.pdf\n    :tada: deploybot\n2023-11-14 22:13  ► ↳ owner: message 3" in told


def test_a_message_in_no_thread_comes_amid_its_neighbours(load):
    api = load(C1=[*range(10, 30), *thread(1, 100)], C2=[15])
    answer = api.thread(f"C1:{ts(20)}")
    assert (answer.kind, times(answer)) == ("around", [ts(n) for n in range(15, 26)])
    assert times(api.thread(f"C1:{ts(29)}")) == [ts(n) for n in range(24, 30)]


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        ([0], [("replies", 3, ts(1))]),
        ([0, 1, 2], [("replies", 1, ts(3))]),
        ([0, 1], [("replies", 1, ts(1)), ("replies", 1, ts(2))]),
        ([0, 2, 3], [("replies", 1, ts(1))]),
    ],
)
def test_missing_replies_are_marked(cli, slack, kept, expected):
    with Archive(slack.main) as archive:
        archive.channel("C1", [thread(1, 2, 3, 4)[n] for n in kept])
    (api := Highwater(cli.store)).collect(slack.main)
    answer = api.thread(f"C1:{ts(1)}")
    assert (marks(answer), answer.coverage.verdict) == (expected, "incomplete")


def test_a_gap_tells_where_replies_are_missing(cli, tmp_path):
    parent, first, _, last = thread(1, 2, 5 * DAY, 9 * DAY)
    files = [*export_files([("C1", [parent, first, last])]), ("name-c1/2023-11-19.json", b"[{")]
    cli("import", write_zip(tmp_path / "a.zip", files), status=3)
    assert "message 2\n[1 reply is missing here]\n" in cli("thread", f"C1:{ts(1)}", status=3)


def test_replies_without_their_parent(cli, tmp_path):
    api = Highwater(cli.store)
    api.import_(write_zip(tmp_path / "a.zip", export_files([("C1", [msg(2, thread_ts=ts(1))])])))
    for number in (1, 2):
        answer = api.thread(f"C1:{ts(number)}")
        assert (times(answer), marks(answer)) == ([ts(2)], [("parent", 1, None)])
        assert (answer.coverage.verdict, answer.data[0].permalink) == ("incomplete", None)


def test_an_absent_message_is_an_error_with_its_coverage(load, slack):
    with Archive(slack.main) as archive:
        archive.channel("C2", [9], final=False)
    api = load(C1=[1])
    for message, fault in (
        ("C1", "no gap is known there. Check the id"),
        ("C2", "but #c2 lacks history"),
    ):
        with pytest.raises(Error, match=fault):
            api.thread(f"{message}:{ts(5)}")
    with pytest.raises(InvalidRequest, match="is no message"):
        api.thread("https://example.com")


def test_another_thread_has_no_bearing(load):
    api = load(C1=[*thread(1, 2, 3), thread(10, 11, 12)[0], broadcast(11, 10), 20])
    whole = api.thread(f"C1:{ts(1)}", limit=1)
    assert whole.coverage.verdict == "complete"
    assert times(api.thread(f"C1:{ts(20)}")) == [ts(n) for n in (1, 10, 11, 20)]
    with pytest.raises(InvalidRequest, match="cursor"):
        api.thread(f"C1:{ts(10)}", cursor=whole.next_cursor)


@pytest.mark.parametrize(("uploader", "site"), [("U0001", "https://a.slack.com"), ("U9", "None")])
def test_an_export_s_address_is_that_of_its_own_people_s_files(cli, tmp_path, uploader, site):
    file = {"id": "F1", "user": uploader, "permalink": "https://a.slack.com/files/F1"}
    api = Highwater(cli.store)
    api.import_(write_zip(tmp_path / "a.zip", export_files([("C1", [msg(1, files=[file])])])))
    assert str(api.messages().data[0].permalink).startswith(site)
