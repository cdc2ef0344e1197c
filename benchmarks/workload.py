"""The benchmark workload: skewed channel sizes, rich text, threads, reactions, link previews."""

import random
from itertools import accumulate

from fixtures.archive import Archive, msg
from fixtures.export import export_files, write_zip

_COMMONEST = """
    the to a I and is it of in that you for we this on be with have not but can so do if at just
    deploy ready review change build failed thanks looks good ship café 日本語 🎉
"""
_ENDINGS = ("", "", "", "s", "ed", "ing", "er", ",", ".", "?")


def _vocabulary(size):
    """Invented words after the commonest real ones. The rarer a word, the longer."""
    rng, words = random.Random(3), dict.fromkeys(_COMMONEST.split())
    while len(words) < size:
        syllables = 1 + (len(words) > 300) + (len(words) > 5_000) + rng.randint(0, 1)
        stem = "".join(rng.choice("bcdfglmnprstv") + rng.choice("aeiou") for _ in range(syllables))
        words[stem + rng.choice("dklmnprt") + rng.choice(_ENDINGS)] = None
    return list(words)


# By Zipf's law, as in real text: the commonest word is a twentieth of all.
WORDS = _vocabulary(50_000)
_SHARES = list(accumulate(1 / (rank + 2) for rank in range(len(WORDS))))


def words(rng, count):
    return rng.choices(WORDS, cum_weights=_SHARES, k=count)


def add(folder, count, channels=200, first=0):
    """Add `count` messages, numbered from `first`, in one invocation that reaches every channel."""
    with Archive(folder) as archive:
        for channel, messages in _by_channel(count, channels, first):
            archive.channel(channel, messages)


def export(path, count, channels=200):
    """The same messages as Slack's ZIP."""
    write_zip(path, export_files(_by_channel(count, channels, 0)))


def _by_channel(count, channels, first):
    rng = random.Random(7 + first)
    ids = [f"C{i:08d}" for i in range(channels)]
    numbers = {channel: [] for channel in ids}
    for n, channel in enumerate(rng.choices(ids, [1 / (i + 1) for i in range(channels)], k=count)):
        numbers[channel].append(first + n)
    for channel in ids:
        yield channel, list(_messages(rng, numbers[channel]))


def _messages(rng, numbers):
    while numbers:
        group = [_message(rng, numbers.pop())]
        if rng.random() < 0.08 and len(numbers) > 3:
            group += [_message(rng, numbers.pop()) for _ in range(3)]
            parent = group[-1]
            for message in group:
                message["thread_ts"] = parent["ts"]
            parent.update(reply_count=3, reply_users=["U0002"], latest_reply=group[0]["ts"])
        yield from group


def _message(rng, n):
    text = " ".join(words(rng, rng.randint(3, 40)))
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    message = msg(
        n,
        text,
        client_msg_id=f"{rng.getrandbits(128):032x}",
        user=f"U{rng.randint(1, 2):04d}",
        blocks=[{"type": "rich_text", "block_id": "b1", "elements": [section]}],
    )
    if rng.random() < 0.15:
        message["reactions"] = [{"name": "tada", "count": 2, "users": ["U0001", "U0002"]}]
    if rng.random() < 0.05:
        link = {"title": "A link", "title_link": "https://example.com/a"}
        message["attachments"] = [{"id": 1, "fallback": text, **link, "text": text}]
    return message
