"""Exports as people have them, slackdump's other formats, and bad input."""

import codecs
import gzip
import io
import json
import unicodedata
import zipfile
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connector.formats import json_text
from connector.formats.tree import InputFile
from fixtures.archive import broadcast, msg, thread, ts
from fixtures.export import export_files, write_folder, write_zip
from highwater import Error, Highwater

DAY = 86_400
FIRST_DAY, SECOND_DAY = "name-c1/2023-11-14.json", "name-c1/2023-11-15.json"


@pytest.fixture
def api(tmp_path):
    return Highwater(tmp_path / "store.sqlite")


@pytest.fixture
def take(api, tmp_path):
    """Imports files as a ZIP, and returns the run."""
    names = (tmp_path / f"export{n}.zip" for n in range(9))
    return lambda files, **dates: api.import_(write_zip(next(names), dict(files).items()), **dates)


def files(*messages):
    return dict(export_files([("C1", messages)], created=1_700_000_000))


def texts(api):
    return [message.text for message in api.messages().data]


def causes(api):
    found = api.open_gaps()
    return [g.cause for g in (*found.gaps, *(g for c in found.channels for g in c.gaps))]


@pytest.mark.parametrize("spelling", ["flagged", "unflagged", "NFD"])
def test_a_zip_that_was_made_again_on_a_mac(api, tmp_path, spelling):
    name = unicodedata.normalize("NFD", "café") if spelling == "NFD" else "café"
    folder = "cafXX" if spelling == "unflagged" else name
    content = {
        "Acme/channels.json": codecs.BOM_UTF8
        + json.dumps([{"id": "C1", "name": "café", "created": "1700000000"}]).encode(),
        "Acme/groups.json": None,
        f"Acme/{folder}/2023-11-14.json": [msg(1, reactions=[{"name": "a", "count": "2"}])],
        f"__MACOSX/Acme/{folder}/._2023-11-14.json": b"\0\5",
    }
    path = write_zip(tmp_path / "export.zip", content.items())
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    assert api.import_(path).outcome == "clean"
    answer = api.messages("café")
    assert (answer.data[0].reaction_count, answer.coverage.verdict) == (2, "complete")


def test_private_stays_private_in_a_grid_export(api, take):
    take(
        {
            "org_users.json": [{"id": "U0001", "name": "ada", "team_id": "T1"}],
            "channels.json": [{"id": "C1", "name": "shared"}],
            "dms.json": [{"id": "D1", "members": ["U0001"]}],
            "mpims.json": [{"id": "C2", "name": "mpdm-a--b-1"}],
            "teams/one/channels.json": [{"id": "C3", "name": "general"}],
            "teams/two/channels.json": [{"id": "C4", "name": "general", "is_private": True}],
            "teams/two/groups.json": [{"id": "G1", "name": "new", "previous_names": ["old"]}],
        }
        | {
            f"{folder}/2023-11-14.json": [msg(n, folder)]
            for n, folder in enumerate(
                [
                    "shared",
                    "D1",
                    "mpdm-a--b-1",
                    "teams/one/general",
                    "teams/two/general",
                    "teams/two/old",
                ]
            )
        }
    )
    assert [m.channel_id for m in api.messages().data] == ["C1", "D1", "C2", "C3", "C4", "G1"]
    channels = api.records("channels").data
    assert [
        [c.id for c in channels if c.data[kind]] for kind in ("is_private", "is_im", "is_mpim")
    ] == [
        ["C2", "C4", "D1", "G1"],
        ["D1"],
        ["C2"],
    ]


def test_a_renamed_channel_is_one_channel(api, take):
    take({"channels.json": [{"id": "C1", "name": "new"}], "new/2023-11-15.json": [msg(DAY)]})
    take(files(1))
    assert [message.channel_name for message in api.messages().data] == ["new", "new"]


def test_a_creation_date_after_the_first_message_proves_no_beginning(api, take):
    take(
        files(1)
        | {"channels.json": [{"id": "C1", "name": "name-c1", "created": 1_700_000_000_000}]}
    )
    assert [gap.cause for gap in api.coverage().channels[0].gaps] == ["before_archive"]


def test_old_messages(api, take):
    file = {"id": "F1", "mode": "hosted", "name": "a.png"}
    take(files(msg(1, None, file=file) | {"text": None}, msg(2) | {"ts": 1700000002.0001}))
    assert [(m.ts, len(m.files)) for m in api.messages().data] == [(ts(1), 1), (ts(2), 0)]
    assert api.records("files").data[0].data["name"] == "a.png"


def test_edit_logs_are_no_messages_but_edit_those_of_other_exports(api, take):
    def event(n, kind, **fields):
        return msg(DAY + n, f"edit {n}", subtype=f"message_{kind}", **fields)

    take(files(1, 2))
    events = [
        event(1, "changed", original_ts=ts(1), editor_id="U0001"),
        event(2, "changed", original=msg(2)),
        event(3, "changed", original_ts=ts(DAY)),
        event(4, "deleted", original_ts=ts(3)),
    ]
    assert take(files(DAY, *events)).sources[0].messages == 1
    assert texts(api) == ["edit 1", "edit 2", f"message {DAY}"]


@pytest.mark.parametrize(
    "broken",
    [b"", b"<html>", b'[{"ts": "1700086400.000100", "text": "message 86400"}, {"t', [7], {}, None],
)
@pytest.mark.parametrize("last", [DAY, 9 * DAY])
def test_a_broken_day_is_a_gap_until_a_whole_export_comes(api, take, broken, last):
    whole = files(1, DAY, last)
    assert take(whole | {SECOND_DAY: broken}).outcome == "partial"
    assert ("export_damaged" in causes(api), texts(api)[0]) == (True, "message 1")
    assert (f"message {DAY}" in texts(api)) == (b"86400" in repr(broken).encode())
    assert take(whole).outcome == "clean"


def test_an_unlisted_folder_is_named(api, take):
    run = take(files(1, 9 * DAY) | {"lost/2023-11-16.json": [msg(2 * DAY)]})
    assert run.known_gaps[0]["diagnostics"]["unlisted_folders"] == ["lost"]
    assert ("'lost'" in api.messages().coverage.message, len(texts(api))) == (True, 2)
    listed = {
        "channels.json": [{"id": "C2", "name": "lost"}],
        "lost/2023-11-16.json": [msg(2 * DAY)],
    }
    assert take(listed, since="2023-11-14", until="2023-11-24").outcome == "clean"


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([msg(5, thread_ts=ts(1))], None),
        ([1, msg(5, thread_ts=ts(2))], "export_damaged"),
        ([*thread(1, 2, 3)[:-1], 9], "replies_missing"),
        ([*thread(1, 2, 99)[:-1], 9], None),
        ([thread(1, 2, 99, replies=[{"ts": ts(2)}, {"ts": ts(99)}])[0], 9], "export_damaged"),
    ],
)
def test_a_thread_shows_a_hole_only_inside_the_window(api, take, messages, cause):
    take(files(*messages))
    assert (causes(api)[:1], len(texts(api))) == ([cause] if cause else [], len(messages))


def truncated(path):
    path.write_bytes(write_zip(path, files(*range(99)).items()).read_bytes()[:-40])


def with_files(content):
    return lambda path: write_zip(path, content.items())


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (truncated, "cut short"),
        (lambda path: None, "no such file"),
        (lambda path: path.write_text("Dear diary"), "neither a ZIP nor a database"),
        (lambda path: path.mkdir(), "holds no Slack messages"),
        (with_files({"general/2023-11-14.html": b"<p>"}), "HTML or text"),
        (with_files({"channels.json": [], "channels/general.txt": b"hi"}), "HTML or text"),
        (with_files({FIRST_DAY: [msg(1)]}), "no channels.json"),
        (with_files({f"{folder}/C1.json": {} for folder in "ab"}), "several exports"),
        (with_files({f"2020-01-01 2020-01-31/{n}": c for n, c in files(1).items()}), "outside"),
        (with_files(files(1) | {"channels.json": b"[{"}), "not a whole JSON list"),
        (with_files(files(1) | {"dms.json": [{"id": "../x"}]}), "without a channel id"),
        (with_files({f"{d}/{n}": c for d in "ab" for n, c in files(1).items()}), "several exports"),
        (with_files(files(1) | {SECOND_DAY: b" " * 40_000_000}), "expands more than 200 times"),
        (with_files(files(1) | {SECOND_DAY: b"[" * 99_999}), "2023-11-15.json' nests deeper"),
        (
            lambda path: write_folder(path, [("C1.json.gz", gzip.compress(b" " * 40_000_000))]),
            "expands",
        ),
        (
            lambda path: write_folder(
                path, (files(1) | {SECOND_DAY: b'["' + b"a" * 40_000_000}).items()
            ),
            "2023-11-15.json' is larger than 32 MiB",
        ),
    ],
)
def test_bad_input_changes_nothing(api, tmp_path, write, cause):
    good = write_zip(tmp_path / "good.zip", files(5).items())
    write(bad := tmp_path / "bad.zip")
    with pytest.raises(Error, match=rf"bad\.zip: .*{cause}"):
        api.import_([good, bad])
    assert (api.runs(), list(tmp_path.rglob("slackdump.sqlite"))) == ([], [])


def test_no_entry_is_extracted(api, tmp_path):
    path = write_zip(tmp_path / "export.zip", files(1).items())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../../outside/2023-11-14.json", "[]")
    assert api.import_(path).outcome == "partial"
    assert list(tmp_path.parent.rglob("outside")) == []


def test_a_dump(api, tmp_path):
    parent, reply = thread(1, 2)
    content = {
        "C1.json": {
            "name": "ops",
            "messages": [parent | {"slackdump_thread_replies": [reply]}, msg(9)],
        },
        f"C2-{ts(3)}.json": {"name": "one-thread", "messages": thread(3, 4)},
    }
    [source] = api.import_(write_folder(tmp_path / "dump", content.items())).sources
    assert (source.format, source.messages, texts(api)[1]) == ("dump", 5, "message 2")
    assert [gap.cause for gap in api.coverage("one-thread").channels[0].gaps] == ["threads_only"]


@pytest.mark.parametrize(("is_last", "outcome"), [(True, "clean"), (False, "partial")])
def test_a_chunk_folder(api, tmp_path, is_last, outcome):
    pages = [{"t": 5, "ci": {"id": "C1", "name": "ops"}}, {"t": 0, "m": [msg(1)], "l": is_last}]
    packed = gzip.compress("".join(f"{json.dumps(page)}\n" for page in pages).encode())
    run = api.import_(write_folder(tmp_path / "chunks", [("C1.json.gz", packed)]))
    assert (run.outcome, run.sources[0].format, len(api.messages("ops").data)) == (
        outcome,
        "chunks",
        1,
    )


@pytest.mark.parametrize("world", ["real"], indirect=True)
@pytest.mark.parametrize("kind", ["export", "dump", "chunk"])
def test_what_the_real_slackdump_writes_has_the_messages_of_its_archive(world, api, tmp_path, kind):
    parent, reply, _ = thread(3, 4, 5)
    liked = msg(2, reactions=[{"name": "tada", "count": 1, "users": ["U0002"]}])
    world.set("C1", [1, liked, parent, reply, broadcast(5, 3)])
    world.set("C2", [6], is_private=True)
    archive, other = tmp_path / "archive", tmp_path / "other"
    world.by_hand("archive", "-o", archive)
    if kind == "chunk":
        world.by_hand("archive", "-legacy", "-o", other)
    else:
        world.by_hand(kind, "-o", other, "C1", "C2")
    api.collect(archive)
    imported = Highwater(tmp_path / "imported.sqlite")
    run = imported.import_(other)
    assert (run.outcome, run.sources[0].messages) == ("clean", 6)

    def shown(highwater):
        messages = highwater.messages().data
        return [(m.id, m.text, m.thread_ts, m.reaction_count, m.channel_name) for m in messages]

    assert shown(imported) == shown(api)
    assert imported.records("channels", {"id": "C2"}).data[0].data["is_private"]


VALUES = st.recursive(
    st.none() | st.integers(-9999, 9999) | st.text(max_size=30),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=5), st.integers(1, 9), st.booleans())
def test_a_large_file_is_read_the_same_wherever_its_blocks_end(values, block, is_ascii):
    text = json.dumps(values, indent=1, ensure_ascii=is_ascii).encode()
    entry = InputFile(("day.json",), json_text.WHOLE_BYTES + 1, 0, lambda: io.BytesIO(text))
    with patch.object(json_text, "_BLOCK", block):
        assert list(map(json.loads, json_text.items(entry))) == values


def test_an_unlisted_folder_may_be_that_of_a_channel_without_one(api, take):
    whole = dict(export_files([("C1", [2]), ("C2", [1, 3])]))
    take({name.replace("name-c1/", "former/"): content for name, content in whole.items()})
    assert api.messages("C1").coverage.verdict == "unverified"
    assert take(whole).outcome == "clean"


def test_an_edit_log_waits_for_its_message(api, take):
    take(files(DAY, msg(DAY + 1, "edited", subtype="message_changed", original_ts=ts(2))))
    assert (take(files(*thread(1, 2))).outcome, texts(api)[1]) == ("clean", "edited")


@pytest.mark.parametrize("order", [1, -1])
def test_one_export_shows_a_hole_in_another(api, take, order):
    parent, lost, last = thread(1, 5 * DAY, 9 * DAY, replies=[{"ts": ts(5 * DAY)}])
    for messages in ([parent], [4 * DAY, 6 * DAY, last])[::order]:
        take(files(*messages))
    assert "export_damaged" in causes(api)
    assert take(files(lost)).outcome == "clean"


def test_a_thread_says_nothing_of_how_far_back_a_history_goes(api, tmp_path):
    pages = {"C1.json.gz": {"m": [msg(9 * DAY)]}, f"C1-{ts(1)}.json.gz": {"t": 1, "m": [msg(1)]}}
    packed = [(name, gzip.compress(json.dumps(page).encode())) for name, page in pages.items()]
    [source] = api.import_(write_folder(tmp_path / "chunks", packed)).sources
    assert source.since.startswith("2023-11-23")
    assert api.coverage(since="2023-11-16", until="2023-11-17").verdict == "incomplete"


def test_a_channels_name_is_not_the_exports(api, take):
    name = "2020-01-01-to-2024-01-01"
    run = take({"channels.json": [{"id": "C1", "name": name}], f"{name}/2023-11-14.json": [msg(1)]})
    assert run.sources[0].since.startswith("2023-11-14")


def test_a_day_file_that_was_renamed_is_read(api, take):
    content = files(1, DAY)
    content["name-c1/nov15.json"] = content.pop(SECOND_DAY)
    assert (take(content).outcome, texts(api)) == ("clean", ["message 1", f"message {DAY}"])
