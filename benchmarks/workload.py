"""The benchmark workload: skewed channel sizes, rich text, threads, reactions, link previews."""

import random

from fixtures.archive import Archive, msg
from fixtures.export import export_files, write_zip

SENTENCES = """
    the deploy is ready can you review my change before lunch café 日本語 build failed again
    thanks looks good 🎉 ship it
"""
WORDS = SENTENCES.split()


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
    text = " ".join(rng.choices(WORDS, k=rng.randint(3, 40)))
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
