"""An archive that was resumed every hour: lookback copies, users and member lists each time."""

import sqlite3
from contextlib import closing

from fixtures import archive as archives
from fixtures.archive import T0, Archive, blob, msg, number

HOUR = 3_600
USERS = {f"U{n:04d}": f"user{n}" for n in range(1, 21)}
MEMBERS = list(USERS)[:4]
# Each channel gets a message this often, and a resume copies its last ones again.
HOURS_A_MESSAGE, COPIED = 6, 2


def resume(folder, hour, channels):
    with Archive(folder, at=T0 + hour * HOUR + HOUR - 60) as archive:
        archive.users(USERS, team_id="T0001")
        for place in range(channels):
            archive.channel(f"C{place:08d}", _page(hour, place))
            archive.members(f"C{place:08d}", MEMBERS)


def write(folder, hours, channels):
    """The first two by the usual way. The others repeat the second's rows, which is quicker."""
    for hour in (0, 1):
        resume(folder, hour, channels)
    with closing(sqlite3.connect(folder / "slackdump.sqlite")) as db, db:
        [[first, last]] = db.execute("SELECT min(ID), max(ID) FROM CHUNK WHERE SESSION_ID = 2")
        db.execute("CREATE TEMP TABLE later (hours)")
        db.executemany("INSERT INTO later VALUES (?)", [[n] for n in range(1, hours - 1)])
        shift = f"hours * {last - first + 1}"
        _repeat(db, "SESSION", "ID = 2", ID="ID + hours")
        later_time = f"UNIX_TS + hours * {HOUR * 10**9}"
        moved = {"ID": f"ID + {shift}", "SESSION_ID": "2 + hours", "UNIX_TS": later_time}
        _repeat(db, "CHUNK", f"ID BETWEEN {first} AND {last}", **moved)
        for table in ("WORKSPACE", "S_USER", "CHANNEL", "CHANNEL_USER"):
            own_id = {"ID": "NULL"} if table == "WORKSPACE" else {}
            where = f"CHUNK_ID BETWEEN {first} AND {last}"
            _repeat(db, table, where, CHUNK_ID=f"CHUNK_ID + {shift}", **own_id)
        pages = db.execute(
            "SELECT ID, CHANNEL_ID, SESSION_ID - 1 FROM CHUNK WHERE TYPE_ID = ? AND ID > ?",
            [archives.HISTORY, last],
        ).fetchall()
        db.executemany(
            """INSERT INTO MESSAGE (ID, CHUNK_ID, CHANNEL_ID, TS, IDX, DATA, IS_PARENT, NUM_FILES)
            VALUES (?, ?, ?, ?, ?, ?, FALSE, 0)""",
            (
                (number(m["ts"]), chunk, channel, m["ts"], index, blob(m))
                for chunk, channel, hour in pages
                for index, m in enumerate(_page(hour, int(channel[1:])))
            ),
        )


def _page(hour, place):
    """Every fifth channel fell silent in the first hour."""
    newest = hour - (hour + place) % HOURS_A_MESSAGE if place % 5 else 0
    return [msg((newest - n * HOURS_A_MESSAGE) * HOUR + place) for n in range(COPIED)]


def _repeat(db, table, where, **changed):
    columns = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
    db.execute(f"CREATE TEMP TABLE pattern AS SELECT * FROM {table} WHERE {where}")
    values = ", ".join(changed.get(column, column) for column in columns)
    db.execute(f"INSERT INTO {table} SELECT {values} FROM later CROSS JOIN pattern")
    db.execute("DROP TABLE pattern")
