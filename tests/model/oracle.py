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


def copies(folders):
    """Every copy of every message, oldest first, by key."""
    sql = "SELECT UNIX_TS, M.CHANNEL_ID, DATA FROM MESSAGE M JOIN CHUNK C ON C.ID = M.CHUNK_ID"
    found = defaultdict(list)
    for _, channel, data in sorted(row for folder in folders for row in query(folder, sql)):
        message = json.loads(data)
        found[f"{channel}:{message['ts']}"].append(message)
    return found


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
    counts = {key: found[-1].get("reply_count", 0) for key, found in all_copies.items()}
    return {key.split(":")[0] for key, count in counts.items() if count > replies[key]}
