"""What the archives hold, found the slow and obvious way. It shares no code with the connector."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing


def query(folder, sql):
    if not (path := folder / "slackdump.sqlite").exists():
        return []
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def exported(exports):
    """The messages in the folders of exports, as rows like those of an archive."""
    for export in exports:
        made = int(export.name.removeprefix("export-"))
        for channel in json.loads((export / "channels.json").read_text()):
            for day in (export / channel["name"]).iterdir():
                for message in json.loads(day.read_text()):
                    yield made, channel["id"], json.dumps(message)


def copies(folders, exports=()):
    """Every copy of every message, oldest first, by key."""
    sql = "SELECT LOAD_DTTM, CHANNEL_ID, DATA FROM MESSAGE"
    rows = [row for folder in folders for row in query(folder, sql)]
    found = defaultdict(list)
    for at, channel, data in sorted([*rows, *exported(exports)]):
        message = json.loads(data) | {"fetched": at}
        found[f"{channel}:{message['ts']}"].append(message)
    return found


def without_chunk(folder):
    """The keys and fetch times of the rows that a cleanup has left behind."""
    sql = "SELECT CHANNEL_ID || ':' || TS, LOAD_DTTM FROM MESSAGE"
    return set(query(folder, f"{sql} WHERE CHUNK_ID NOT IN (SELECT ID FROM CHUNK)"))


def newest_copies(folder):
    return {(key, found[-1]["fetched"]) for key, found in copies([folder]).items()}


def channels(folders):
    sql = "SELECT ID FROM CHANNEL UNION SELECT CHANNEL_ID FROM MESSAGE"
    return {channel for folder in folders for (channel,) in query(folder, sql)}


def newest_in_history(folder):
    sql = """
        SELECT M.CHANNEL_ID, max(M.ID) / 1000000 - 1700000000
        FROM MESSAGE M JOIN CHUNK C ON C.ID = M.CHUNK_ID WHERE TYPE_ID = 0 GROUP BY 1
    """
    return dict(query(folder, sql))


def reactions(message):
    return {user for reaction in message.get("reactions", []) for user in reaction["users"]}


def essence(message):
    return message["text"], message.get("reply_count"), len(reactions(message))


def stored_essence(record):
    return record.get("text"), record.get("reply_count"), record.get("reaction_count")


def with_short_threads(all_copies):
    replies = defaultdict(int)
    for key, (*_, message) in all_copies.items():
        if message.get("thread_ts", message["ts"]) != message["ts"]:
            replies[f"{key.split(':')[0]}:{message['thread_ts']}"] += 1
    parents = defaultdict(list)
    for key, found in all_copies.items():
        for message in found:
            parents[key].append((message["fetched"], 1, message.get("reply_count", 0)))
            if root := message.get("root"):
                thread = f"{key.split(':')[0]}:{root['ts']}"
                parents[thread].append((message["fetched"], 0, root["reply_count"]))
    return {key.split(":")[0] for key, found in parents.items() if max(found)[2] > replies[key]}
