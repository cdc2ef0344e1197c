from fixtures.archive import fetch, msg, ts


def test_search(highwater, slack):
    texts = ["STRASSE 100%", "Привет <@U0002>", "R&amp;D a.b", "ΟΔΟΣ", "cafe\u0301", "İstanbul"]
    fetch(slack.main, C1=[msg(n, text) for n, text in enumerate(texts)], C2=[msg(2, "1000 axb")])
    highwater("collect", "--archive", slack.main)
    needles = {
        "straße": 0,
        "0%": 0,
        "привет @deploy": 1,
        "r&d": 2,
        "a.b": 2,
        "οδος": 3,
        "CAFÉ": 4,
        "istanbul": 5,
    }
    for needle, n in needles.items():
        assert [m["text"] for m in highwater.json("messages", "--grep", needle)["data"]] == [
            texts[n]
        ]
    page = highwater.json("messages", "--limit", "3", "--until", "2023-11-14T22:13:24Z")
    assert [m["id"] for m in page["data"]] == [f"C1:{ts(2)}", f"C2:{ts(2)}", f"C1:{ts(3)}"]
    assert (page["has_more"], page["data"][0]["user_name"], page["data"][0]["channel_name"]) == (
        True,
        "owner",
        "c1",
    )


def test_what_a_bot_says_in_an_attachment_is_found_and_shown(highwater, slack):
    alert = msg(1, "", attachments=[{"title": "Pager", "text": "Disk &amp; CPU outage"}])
    fetch(slack.main, C1=[alert, 2], C10=[1])
    highwater("collect", "--archive", slack.main)
    [found] = highwater.json("messages", "--grep", "OUTAGE")["data"]
    assert (found["id"], found["attachment_texts"]) == (f"C1:{ts(1)}", ["Pager\nDisk & CPU outage"])
    assert "| Disk & CPU outage" in highwater("messages")
