"""A model Slack, which writes real exports, and a model slackdump that writes real archives."""

import sqlite3

from fixtures.archive import CHANNEL_LIST, T0, Archive, msg, ts
from fixtures.export import export_files, write_folder

CHANNELS = ("C1", "C2", "C3")
LOOKBACK = 4
PAGE = 2


class Slack:
    def __init__(self):
        self.now = 0
        self.joined = {"C1", "C2"}
        self.posts = {channel: {} for channel in CHANNELS}

    def tick(self):
        self.now += 1
        return self.now

    def post(self, channel, parent=None, broadcast=False):
        post = {"text": "A", "reactions": set(), "parent": parent, "broadcast": broadcast}
        self.posts[channel][self.tick()] = post

    def happen(self, events):
        for kind, channel, pick in events:
            recent = self.history(channel)[::-1]
            n = recent[pick % len(recent)]
            post = self.posts[channel][n]
            if kind == "edit":
                post["text"] = "B" if post["text"] == "A" else "A"
            elif kind == "react":
                post["reactions"] ^= {f"U{pick % 2}"}
            elif kind == "post":
                self.post(channel)
            else:
                self.post(channel, post["parent"] or n, broadcast=kind == "broadcast")

    def history(self, channel):
        posts = self.posts[channel].items()
        return [n for n, post in posts if post["parent"] is None or post["broadcast"]]

    def replies(self, channel, parent):
        return [n for n, post in self.posts[channel].items() if post["parent"] == parent]

    def message(self, channel, n):
        """Edits leave no `edited` mark here, so an edit can be taken back without a trace."""
        post = self.posts[channel][n]
        message = msg(n, post["text"])
        if post["text"] == "B":
            message["blocks"] = [{"block_id": str(self.now)}]
        if users := sorted(post["reactions"]):
            message["reactions"] = [{"name": "tada", "count": len(users), "users": users}]
        if post["broadcast"]:
            message |= {
                "subtype": "thread_broadcast",
                "root": self.message(channel, post["parent"]),
            }
        if post["parent"]:
            message["thread_ts"] = ts(post["parent"])
        elif replies := self.replies(channel, n):
            message |= {
                "thread_ts": ts(n),
                "reply_count": len(replies),
                "latest_reply": ts(replies[-1]),
            }
        return message


def export(slack, root, channels):
    """The whole history of some channels, in a folder that is named after its time."""
    made = slack.tick()
    posts = [(c, [slack.message(c, n) for n in slack.posts[c]]) for c in sorted(channels)]
    # Only an export with a canvas says when it was made, and edits leave no time here.
    canvas = {"id": "F1", "mode": "quip", "export_timestamp": f"{T0 + made}.500000"}
    files = [*export_files(posts, created=T0), ("canvases.json", [canvas])]
    return write_folder(root / f"export-{made}", files)


def dump(slack, folder, args, floors, stop_in=None):
    """Fetch each channel's history above its floor. Returns the channels that it finished.

    In the channel `stop_in` it is interrupted after one page, before any thread.
    """
    while True:
        with Archive(folder, args, at=T0 + slack.tick() + 0.5) as archive:
            archive.db.commit()
            try:
                finished = _fetch(slack, archive, args, floors, stop_in)
            except sqlite3.IntegrityError:
                # It ran into a row that `tools cleanup` left behind. The owner runs it again.
                archive.db.rollback()
                archive.finished = False
                continue
            # For the oracle: no chunk can be trusted to say when a row was fetched.
            stamp = "UPDATE MESSAGE SET LOAD_DTTM = ? WHERE typeof(LOAD_DTTM) = 'text'"
            archive.db.execute(stamp, [slack.now])
            return finished


def _fetch(slack, archive, args, floors, stop_in):
    finished = set()
    for channel in sorted(slack.joined) if args == "archive" else ():
        archive.info(channel, CHANNEL_LIST)
    for channel, floor in floors.items():
        if channel not in slack.joined:
            continue
        history = [n for n in slack.history(channel) if n > floor]
        if channel == stop_in:
            page = [slack.message(channel, n) for n in history[::-1][:PAGE]]
            archive.info(channel)
            archive.page(channel, page, final=len(history) <= PAGE)
            archive.finished = False
            break
        numbers = {m for n in history for m in (n, *slack.replies(channel, n))}
        archive.channel(channel, [slack.message(channel, n) for n in numbers], page_size=PAGE)
        finished.add(channel)
    return finished
