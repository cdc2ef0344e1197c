"""Every test that takes `load` runs on both stores."""

import random
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.archive import Archive, fetch, msg, thread, ts
from fixtures.released import Release
from highwater import Highwater, InvalidRequest, Operator, dates
from highwater.index import conditions
from highwater.index.reader import Index
from highwater.search import keywords
from highwater.search.query import parse
from highwater.tables import schema
from highwater.tables.drafts import Drafter
from highwater.tables.writer import TableWriter
from runner.errors import StoreError
from runner.store import Store, connect

DAY = 86_400


def numbers(answer):
    return [int(float(message.ts)) - 1_700_000_000 for message in answer.data]


def found(api, query):
    answer = api.search(query, limit=9999)
    assert answer.total == len(answer.data)
    return sorted(numbers(answer)) if answer.match == "all_words" else []


def pages(api, query, between=lambda: None, **options):
    answer = api.search(query, **options)
    yield from numbers(answer)
    while answer.has_more:
        between()
        answer = api.search(query, cursor=answer.next_cursor, **options)
        yield from numbers(answer)


def execute(location, sql):
    with closing(connect(location, "write")) as db:
        db.query(sql)


def test_everything_that_a_message_shows_is_found_and_highlighted(load):
    section = {"type": "section", "text": {"type": "mrkdwn", "text": "*outage* in <#C1>"}}
    cases = [
        ("Deployments were RUNNING late", "deploy", "runs", "runn*", '"were runn*"', "deploym*"),
        ("Straße, cafe\u0301 i Łódź, İZMİR", "STRASSE", "Café", "lodz", "izmir"),
        ("昨日の障害はＤＢのｻｰﾊﾞｰです", "障害", "昨", "db", "サーバー"),
        ("서버에서 장애가 ข้อผิดพลาด हिन्दी", "장애", "ผิด", "हिन्दी"),
        ("Новые ошибки", "ошибка", "новый"),
        ("<https://ci.example.com/a/build_log?q=%E6%9D%B1|here>", "ci.example.com", "log", "東"),
        (
            "`parseHTTPHeader` in /etc/nginx.conf",
            "header",
            "httpheader",
            "PARSEHTTPHEADER",
            "nginx",
        ),
        ("to be or not to be", '"to be or not"', "not be"),
        ("ask <@U0002> :tada:", '"ask deploybot"', ":tada:"),
        ("C++17 and Ada's", "c++", "ada"),
        ("two gpus, PRs for ÜberService in my_getToken.py", "GPU", "pr", "service", "token.py"),
        ({"attachments": [{"title": "Job", "title_link": "https://ci.test/zebra"}]}, "zebra"),
        ({"blocks": [section]}, '"outage in c1"'),
        ({"attachments": [{"fields": [{"title": "Disk", "value": "full"}]}]}, "disk full"),
        ({"files": [{"id": "F1", "name": "q3_budget.pdf"}]}, "budget", "q3_budget.pdf"),
        (f"{'la ' * 20_000} {' '.join(f'w{n}' for n in range(60_000))} far end", '"far end"'),
    ]
    api = load(
        C1=[msg(n, c) if isinstance(c, str) else msg(n, "", **c) for n, (c, *_) in enumerate(cases)]
    )
    for n, (_, *queries) in enumerate(cases):
        for query in queries:
            [hit] = api.search(query).data
            assert (hit.ts, bool(hit.highlights), len(hit.snippet) < 204) == (ts(n), True, True), (
                query
            )
    [hit] = api.search("late deploying").data
    assert [hit.snippet[a:b] for a, b in hit.highlights] == ["Deployments", "late"]
    assert hit.permalink == f"https://acme.slack.com/archives/C1/p{ts(0).replace('.', '')}"
    assert [
        found(api, query) for query in ('"not or"', "害障", "c#", '"full disk"', "etc.nz*")
    ] == [[]] * 5


def test_it_matches_what_a_naive_search_does(load):
    rng, vocabulary = random.Random(1), ["red", "redo", "fox", "blue", "jay", "a", "猫", "犬"]
    texts = {n: rng.choices(vocabulary, k=rng.randint(1, 5)) for n in range(300)}
    parts = [[msg(n, " ".join(texts[n])) for n in texts if n % 2 == odd] for odd in (0, 1)]
    load(C0=parts[0])
    api = load(C1=parts[1])

    def item():
        first, second = rng.choices(vocabulary, k=2)
        written, test = rng.choice(
            [
                (first, lambda n: first in texts[n]),
                (f"{first[:2]}*", lambda n: any(w.startswith(first[:2]) for w in texts[n])),
                (
                    f'"{first} {second}"',
                    lambda n: f" {first} {second} " in f" {' '.join(texts[n])} ",
                ),
            ]
        )
        return (f"-{written}", lambda n: not test(n)) if rng.random() < 0.2 else (written, test)

    for _ in range(60):
        clauses = [[item() for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(1, 3))]
        clauses += [[("in:c1", lambda n: n % 2)]] * (rng.random() < 0.3)
        query = " ".join(" OR ".join(text for text, _ in clause) for clause in clauses)
        naive = [n for n in texts if all(any(test(n) for _, test in c) for c in clauses)]
        assert found(api, query) == naive, query


def test_each_beginning_of_a_word_finds_it_and_not_its_other_forms(load):
    words = """deployments deploy making happiness happy dying skies uses relational
        visualizations capability ошибками λόγους getUserNames therm there""".split()  # noqa: SIM905
    api = load(C1=[msg(n, f"seeing {word}") for n, word in enumerate(words)])
    for n, word in enumerate(words):
        for end in range(1, len(word) + 1):
            assert n in found(api, f"{word[:end]}*"), word[:end]
            assert n in found(api, f'"see {word[:end]}*"'), word[:end]
    assert (found(api, "deploym*"), found(api, "therm*")) == ([0], [words.index("therm")])


def test_a_prefix_in_a_phrase_must_begin_the_word_in_that_place(load):
    texts = ["the date is set, send data", "it is a new app", "the database is apparently fine"]
    api = load(C1=[msg(n, text) for n, text in enumerate(texts)])
    expected = {
        '"the data*"': [2],
        '"is app*"': [2],
        'date -"the data*"': [0],
        '"is apparentl*"': [2],
    }
    assert {query: found(api, query) for query in expected} == expected


def test_no_query_is_an_error_of_the_engine(load):
    api = load(C1=[msg(1, "a b")])
    pieces = st.sampled_from(
        [*"\"'*-:\\%_?{}()|&!<>=\0 a\ud800", " OR ", "NEAR", "from:", "has::\udcff:"]
    )

    @settings(max_examples=80)
    @given(st.lists(pieces | st.characters(), max_size=8).map("".join))
    def search(query):
        with suppress(InvalidRequest):
            assert api.search(query).total <= 1

    search()


def test_a_reaction_that_lists_nobody_is_found_and_shown(load):
    unlisted = {"name": "wave::skin-tone-2", "count": 3, "users": []}
    listed = {"name": "tada", "count": 60, "users": ["U0001"]}
    api = load(
        {"U0001": "owner"},
        C1=[msg(0, reactions=[unlisted]), msg(1, reactions=[listed, unlisted]), msg(2)],
    )
    expected = {
        "has::wave:": [0, 1],
        "has::wave::skin-tone-2:": [0, 1],
        "has::wave::skin-tone-3:": [],
        "has::tada:": [1],
        "-has::wave:": [2],
    }
    assert {query: found(api, query) for query in expected} == expected
    (hit,) = api.search("has::tada:").data
    assert {r.emoji: r.people for r in hit.reactions} == {
        "tada": ["owner"],
        "wave::skin-tone-2": [],
    }


LEADS = "https://example.com/runbook"
OPEN = {"type": "plain_text", "text": "Open"}


@pytest.mark.parametrize(
    "parts",
    [
        {"blocks": [{"type": "actions", "elements": [{"text": OPEN, "url": LEADS}]}]},
        {"blocks": [{"type": "video", "title": OPEN, "title_url": LEADS}]},
        {"attachments": [{"actions": [{"text": "Open", "url": LEADS}]}]},
        {"attachments": [{"author_name": "Open", "author_link": LEADS}]},
        {"file": {"id": "F1", "initial_comment": {"comment": f"<@U0001> <{LEADS}|see>"}}},
    ],
)
def test_a_link_beside_the_text_is_found(load, parts):
    api = load(C1=[msg(0, "Open it", **parts), msg(1, "Open it")])
    assert found(api, "has:link") == found(api, "runbook") == [0]


def test_filters(load):
    api = load(
        {"U0001": "owner", "U0002": "Ada Lovelace"},
        C1=[
            msg(0, "<https://example.com>", user="U0002"),
            msg(1, files=[{"id": "F1", "name": "a"}], pinned_to=["C1"]),
            msg(2, reactions=[{"name": "+1::skin-tone-2", "users": ["U0001"]}]),
            msg(
                3,
                user="",
                bot_id="B1",
                username="Pager",
                reactions=[{"name": "+10", "users": ["U1"]}],
            ),
        ],
        C2=thread(DAY, 20 * DAY),
    )
    expected = {
        'from:"ada lovelace"': [0],
        "from:ada": [0],
        "from:<@U0002> from:@pager": [0, 3],
        "-from:me": [0, 3],
        "has:link OR has:file": [0, 1],
        "has:pin": [1],
        "has::thumbsup:": [2],
        "has::thumbsup::skin-tone-2:": [2],
        "has::thumbsup::skin-tone-3:": [],
        "message after: 2023-11-15": [20 * DAY],
        "is:thread": [DAY, 20 * DAY],
        "-in:#c1": [DAY, 20 * DAY],
        "in:c1 in:C2 on:2023-11-15": [DAY],
        "before:2023-11-15": [0, 1, 2, 3],
        "after:2023-11-15": [20 * DAY],
        "message during:2023-12": [20 * DAY],
    }
    assert {query: found(api, query) for query in expected} == expected
    for query, hint in {
        "in:#c11": "#c1",
        "-in:C999": "No channel",
        "from:@ownr": "@owner",
        "to:nobody": "Nobody is named",
        "on:03/04/2024": "ambiguous",
        "on:2023-02-30": "2023-02-28",
        "after:2023-11-14 before:2023-11-15": "on:",
    }.items():
        with pytest.raises(InvalidRequest, match=hint):
            api.search(f"message {query}")


def test_channels_and_dates_narrow_the_coverage(load, slack):
    with Archive(slack.main) as archive:
        archive.channel("C2", [10 * DAY], final=False)
    api = load(C1=[1])
    verdicts = {
        "zebra": "incomplete",
        "zebra in:c1": "complete",
        "zebra -in:c2": "complete",
        "zebra OR in:c1": "incomplete",
        "zebra after:2023-12-01 before:2024": "unverified",
        "zebra after:2023-12-25 before:2024": "complete",
        "zebra on:2023-12-02 OR on:2023-11-15": "incomplete",
        "🎉 in:c1": "complete",
        '"well done 🎉" in:c1': "unverified",
    }
    assert {query: api.search(query).coverage.verdict for query in verdicts} == verdicts


def test_a_whole_question_finds_its_answer(load, highwater):
    others = [msg(n * 2 * DAY, "the release of it", user="U0002") for n in range(1, 40)]
    talk = [msg(1, "Which database shall we take?"), msg(2, "Postgres, I think", user="U0002")]
    api = load({"U0001": "bob", "U0002": "ada"}, C1=[*talk, *others])
    question = "What database did Ada choose for the release?"
    answer = api.search(question)
    assert (answer.match, answer.total, set(numbers(answer)[:2])) == ("some_words", 41, {1, 2})
    assert api.search(f"{question} -postgres before:2023-11-15").total == 1
    assert highwater("search", question).startswith("No message has all of the words")
    assert (api.search("zebra yak").match, api.search("zebra yak").total) == ("all_words", 0)


@pytest.mark.parametrize("name", ["Ada", "Charles", "Emily", "Наташа"])
def test_the_author_that_a_question_names_comes_first(load, name):
    messages = [msg(0, "backups ran", user="U0002"), msg(5 * DAY, "backups ran")]
    api = load({"U0001": "bob", "U0002": name}, C1=messages)
    assert numbers(api.search(f"What did {name} say about backups")) == [0, 5 * DAY]


def test_the_month_that_a_question_names_counts_among_many_matches(load):
    """The first is of November, and the others of December."""
    api = load(C1=[msg(n, "the lunch") for n in (0, *range(20 * DAY, 20 * DAY + 100))])
    assert numbers(api.search("Which lunch was in November?"))[0] == 0
    assert 0 not in numbers(api.search("Which lunch was in November 2022?"))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("in May 2020", ["2020-05"]),
        ("may 5", ["2013-05"]),
        ("who may go", []),
        ("2021", ["2021-01"]),
    ],
)
def test_the_times_that_a_question_names(text, first):
    periods = keywords.spans([phrase for (phrase,) in parse(text).clauses])
    assert [f"{dates.day(period.since):%Y-%m}" for period in periods[:1]] == first


def test_a_question_prefers_an_answer_to_the_same_question(load):
    api = load(C1=[msg(0, "lunch at one"), msg(5 * DAY, "lunch at one?")])
    assert numbers(api.search("When is lunch?")) == [0, 5 * DAY]


def test_a_question_finds_a_response_that_has_none_of_its_words(load):
    talk = [msg(1, "Which database?"), msg(2, "Postgres"), msg(3, "Thanks"), msg(9 * DAY, "Lunch")]
    api = load(C1=talk, C2=[msg(5, "a database"), msg(6, "joined", subtype="channel_join")])
    question = "Which database did we choose?"
    assert (api.search(question).total, sorted(pages(api, question, limit=1))) == (3, [1, 2, 5])
    for other in (f"{question} -postgres", "database choose"):
        assert (api.search(other).total, sorted(numbers(api.search(other)))) == (2, [1, 5])


def test_relevance(load):
    texts = ["disk " + "filler " * 60 + "full", "full report on the disk", "disk full", "other"]
    api = load(C1=[msg(n * 2 * DAY, text) for n, text in enumerate(texts[::-1])])
    assert [hit.text for hit in api.search("disk full").data] == texts[2::-1]
    assert [hit.text for hit in api.search("disk full", sort="newest").data] == texts[:3]


def test_common_words_are_weighed_by_a_sample_and_counted_exactly(load, location):
    api = load(C1=[msg(n, "red" + " fox" * (n % 2) + " yak" * (n < 7)) for n in range(1_600)])
    with Store(location, "read") as store:
        each = list(map(conditions.term, ["red", "yak", "fox", "zebra"]))
        counts = list(map(Index(store.db, "default").rough_count, each))
    assert counts == [pytest.approx(1_600, 0.25), 7, pytest.approx(800, 0.25), 0]
    answer = api.search("red fox yak zebra", limit=7)
    assert (answer.total, sorted(numbers(answer))) == (1_600, list(range(7)))


def test_contents_that_arrive_after_their_message_are_indexed(load, monkeypatch):
    def one_by_one(writer, rows, _):
        for row in rows:
            follow(writer, [row], Drafter().draft([row]))

    follow = TableWriter.write_rows
    monkeypatch.setattr(TableWriter, "write_rows", one_by_one)
    api = load(C1=[msg(1, "see", attachments=[{"title": "zebra"}]), msg(2, "see")])
    assert (found(api, "see zebra"), found(api, "see")) == ([1], [1, 2])


@pytest.mark.parametrize(("query", "sort"), [("red", "newest"), ("red fox yak", "relevance")])
def test_paging_neither_repeats_nor_skips_while_runs_add_messages(load, query, sort):
    rng, later = random.Random(2), iter(range(1, 999, 2))
    texts = ("red " * rng.randint(1, 3) + "fox " * rng.randint(0, 1) for _ in range(300))
    api = load(C1=[msg(2 * n, text) for n, text in enumerate(texts)])
    at_once = numbers(api.search(query, sort=sort, limit=999))

    def add():
        load({"U0001": "yak"}, C1=[msg(next(later), "red fox yak") for _ in range(30)])

    assert sorted(at_once) == list(range(0, 600, 2))
    assert list(pages(api, query, sort=sort, limit=23)) == at_once
    assert list(pages(api, query, add, sort=sort, limit=110)) == at_once
    for cursor in ("", "AAAA", api.search("fox", limit=1).next_cursor):
        with pytest.raises(InvalidRequest, match="cursor"):
            api.search(query, cursor=cursor)


def test_it_follows_edits_and_renames(load, slack):
    load(
        C1=[
            msg(1, "lunch"),
            msg(2, "<@U0002> <@U0009> see <#C1>", files=[{"id": "F", "name": "a"}]),
        ]
    )
    with Archive(slack.main) as archive:
        archive.users({"U0002": "grace", "U0009": "linus"})
        archive.channel("C1", [msg(1, "dinner", edited={"ts": ts(9)})], name="ops")
    api = load()
    expected = {"lunch": [], "dinner": [1], "deploybot": [], "c1": [], '"grace linus see ops"': [2]}
    assert {query: found(api, query) for query in expected} == expected


def test_records_are_not_stored_without_their_documents(load, slack, monkeypatch):
    api = load(C1=[1])
    fetch(slack.main, C1=[2])

    def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(TableWriter, "_count", fail)
        assert api.collect().failure
    assert numbers(api.messages()) == [1]
    api.collect()
    assert found(api, "message") == [1, 2]


@pytest.mark.parametrize(
    "damage",
    [
        f"DELETE FROM records WHERE record_key = 'C1:{ts(2)}'",
        "DELETE FROM messages WHERE text = 'outage'",
    ],
)
def test_a_row_that_something_else_removed_is_no_silent_miss(load, location, damage):
    api = load(C1=[1, msg(2, "outage")])
    execute(location, damage)
    answer = api.search("outage")
    assert (answer.data, answer.coverage.channels[0].gaps[0].cause) == ([], "rows_removed")
    api.collect(full=True)
    assert (found(api, "outage"), api.search("outage").coverage.verdict) == ([2], "complete")


def test_connections_do_not_see_each_other(load, location, tmp_path):
    api, other = load(C1=[1]), Highwater(location, "other")
    fetch(tmp_path / "other", C1=[1, 2])
    other.collect(tmp_path / "other")
    assert (found(api.named("default"), "message"), found(other, "message")) == ([1], [1, 2])


def test_the_index_is_built_for_an_older_store_and_for_a_new_analyser(
    location, tmp_path, monkeypatch
):
    class Listener(Operator):
        def progress(self, message, records):
            heard.append((message.count, message.total))

    heard, api = [], Highwater(location, operator=Listener())
    Release("0.1.0", tmp_path / "released").restore(location)
    assert [hit.text for hit in api.search("lunches").data] == ["Lunch at one"]
    assert api.search("outage").coverage.verdict != "complete"
    api.collect()
    monkeypatch.setattr(schema, "VERSION", "later")
    assert api.search("outage").total == 1
    stored = len(api.messages().data)
    assert heard == [(stored, stored)] * 2


def test_the_command(cli, slack):
    fetch(slack.main, C1=[msg(1, "red fox"), msg(2, "red hat"), msg(3, "red")])
    cli("collect", "--archive", slack.main)
    answer = cli.json("search", "-hat", "red", "--sort", "newest", "--limit", "1")
    assert (answer["total"], answer["match"], answer["data"][0]["snippet"]) == (
        2,
        "all_words",
        "red",
    )
    told = cli("search", "-hat red", "--sort", "newest", "--cursor", answer["next_cursor"])
    assert f"    red fox\n    C1:{ts(1)}  https://acme.slack.com/archives/C1/" in told
    assert "1 of 2 matches; #c1 is complete" in told
    assert "no option '--limt'" in cli("search", "red", "--limt", "3", status=2)
