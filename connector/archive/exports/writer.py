"""Writing exports into the archive that Highwater manages for them: all of them, or none."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from connector.archive import private
from connector.archive.exports import distinct_copies
from connector.archive.exports.copy_queue import CopyQueue
from connector.archive.exports.distinct_copies import DistinctCopies
from connector.archive.exports.log import Export
from connector.archive.layout import DATABASE, EXPORTS, IMPORTED, Layout
from connector.archive.opening import lock_archives
from connector.archive.packing import UNPACKED, teach
from connector.errors import ConnectorError
from connector.policy.evidence.survey import Survey
from connector.policy.windows import Damage, Window
from slackmodel.spans import Span, subtract

VERSION = 2
# Raise it when an export would be read differently. Importing one again then reads it again.
READER = 5
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_FROM_VERSION_1 = """
    ALTER TABLE EXPORT ADD READER INTEGER DEFAULT 1;
    ALTER TABLE DAMAGE ADD FAULT TEXT DEFAULT '';
    ALTER TABLE UNLISTED ADD FAULT TEXT DEFAULT '';
    PRAGMA user_version = 2;
"""
_SAME_FILES = "CONTENT IN (:files, :files_at_path)"
_DATED_BY_OWNER = f"{_SAME_FILES} AND (SINCE_STATED OR UNTIL_STATED) AND NOT IS_NAMED"
_WIDEST_WINDOW = "SELECT min(SINCE), max(UNTIL) FROM EXPORT WHERE CONTENT = ? AND UNTIL > 0"
_HAS_MESSAGE = "EXISTS (SELECT 1 FROM COPY WHERE OWNER = :channel AND KEY = {})"
# A message that is referred to and absent is damage in every export whose window has its time.
_NOTE_ABSENT = f"""
    WITH referred_to(id) AS (
        SELECT PARENT_ID FROM MESSAGE WHERE CHANNEL_ID = :channel AND PARENT_ID > 0
        UNION
        -- The replies of a thread that lies inside one window are counted when it is sent.
        SELECT CAST(replace(listed.atom, '.', '') AS INTEGER)
        FROM MESSAGE, json_tree(CAST({UNPACKED} AS TEXT), '$.replies') AS listed
        WHERE CHANNEL_ID = :channel AND PARENT_ID < :until AND LATEST_ID >= :since
          AND (PARENT_ID < :since OR LATEST_ID >= :until) AND listed.key = 'ts'
          AND json_valid(CAST({UNPACKED} AS TEXT))
    )
    INSERT INTO DAMAGE SELECT :channel, SESSION_ID, id, id + 1, ''
    FROM referred_to CROSS JOIN EXPORTED JOIN EXPORT USING (SESSION_ID)
    WHERE NOT {_HAS_MESSAGE.format("+referred_to.id")}
      AND CHANNEL_ID = :channel AND id >= SURE_SINCE AND id < SURE_UNTIL
"""
_FORGET_WINDOWS = f"""
    UPDATE EXPORT SET FINGERPRINT = NULL, SINCE = 0, UNTIL = 0, SURE_SINCE = 0, SURE_UNTIL = 0,
        SINCE_STATED = 0, UNTIL_STATED = 0, IS_NAMED = 0
    WHERE {_SAME_FILES} RETURNING SESSION_ID
"""


class Identity(NamedTuple):
    """What tells one import from another."""

    # Hashes: of its files and dates, of its files alone, and of its files and path.
    fingerprint: str
    files: str
    files_at_path: str
    # Whether only some channels are taken from it.
    is_part: bool


class ExportWriter:
    """One export's session."""

    def __init__(
        self, db: sqlite3.Connection, thread: Executor, *, has_other_archives: bool
    ) -> None:
        self._shared_db = db
        self._session = db.execute("INSERT INTO SESSION DEFAULT VALUES").lastrowid or 0
        self._distinct = DistinctCopies(db, self._session, has_other_archives=has_other_archives)
        # So that an export that adds only a window is still seen to be new.
        self._distinct.new_chunk(distinct_copies.CHANNELS)
        self.copies = CopyQueue(self._distinct, thread)

    @property
    def _db(self) -> sqlite3.Connection:
        """The queue's thread shares the connection, so each use waits until that is done."""
        self.copies.flush()
        return self._shared_db

    def stored_message(self, channel: str, key: int) -> bytes | None:
        sql = f"""SELECT {UNPACKED} FROM MESSAGE WHERE ID = ?1 AND +CHUNK_ID IN (
            SELECT CHUNK_ID FROM COPY WHERE OWNER = ?2 AND KEY = ?1
        ) ORDER BY rowid DESC"""
        return next((data for (data,) in self._db.execute(sql, [key, channel])), None)

    def unlisted(self, folder: str, oldest: int | None, newest: int | None, fault: str) -> None:
        self._insert("UNLISTED", folder, oldest, newest, fault)

    def keep_edit(self, channel: str, key: int, edit: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO EDIT VALUES (?, ?, ?)", [channel, key, edit])

    def take_edits(self) -> list[tuple[str, int, bytes]]:
        return self._db.execute(
            "DELETE FROM EDIT RETURNING CHANNEL_ID, MESSAGE_ID, DATA"
        ).fetchall()

    def forget_windows(self, identity: Identity) -> None:
        """Those of earlier imports of the same files."""
        for (session,) in self._db.execute(_FORGET_WINDOWS, identity._asdict()).fetchall():
            self._db.execute("DELETE FROM DAMAGE WHERE SESSION_ID = ?", [session])

    def finish(
        self, identity: Identity, teams: Sequence[str], count: int, window: Window, taken: int
    ) -> None:
        span, sure, *flags = astuple(window)
        ends = *astuple(span), *astuple(sure)
        # The exports of two quiet months have the same files.
        content = identity.files if count else identity.files_at_path
        names = self._session, identity.fingerprint, content, identity.is_part
        self._insert("EXPORT", *names, count, taken, *ends, *flags, READER)
        for team in teams:
            self._insert("TEAM", team)
        self._distinct.finish(taken)

    def note(self, survey: Survey, teams: Sequence[str], window: Span, made: int) -> None:
        names = " ".join(sorted(survey.kinds)), " ".join(teams)
        self._insert("SURVEY", self._session, *names, survey.first_day, made, *astuple(survey.zone))
        for channel, listing in survey.listings.items():
            days = msgspec.json.encode(survey.days(channel))
            messages = days, survey.counts[channel], channel in survey.with_notices
            self._insert("LISTED", channel, self._session, *astuple(listing), *messages)
        for channel, sign in survey.signs(window):
            self._insert("SIGN", channel, *sign, self._session)

    def cover(
        self, channel: str, window: Span, extremes: Sequence[int], damage: Sequence[Damage]
    ) -> None:
        """After `finish`: the window holds for a channel, except where it is seen to lack some."""
        self._insert("EXPORTED", channel, self._session, *(extremes or (None, None)))
        for span, fault in damage:
            [inside] = subtract([span], subtract([span], [window])) or [span]
            self._insert("DAMAGE", channel, self._session, inside.since, inside.until, fault)
        where = {"channel": channel, "since": window.since, "until": window.until}
        self._db.execute(_NOTE_ABSENT, where)

    def _insert(self, table: str, *row: object) -> None:
        self._db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


class ExportArchive:
    def __init__(self, db: sqlite3.Connection, thread: Executor) -> None:
        self._db, self._thread = db, thread

    def find(self, identity: Identity) -> Export | None:
        return self._first("FINGERPRINT = :fingerprint", identity)

    def dated_by_owner(self, identity: Identity) -> Export | None:
        return self._first(_DATED_BY_OWNER, identity)

    def widest_window(self, identity: Identity) -> Span | None:
        """Of all imports of these files; None if they have no messages."""
        since, until = self._db.execute(_WIDEST_WINDOW, [identity.files]).fetchone()
        return Span(since, until) if until else None

    def begin(self, *, has_other_archives: bool) -> ExportWriter:
        return ExportWriter(self._db, self._thread, has_other_archives=has_other_archives)

    def _first(self, where: str, identity: Identity) -> Export | None:
        row = self._db.execute(f"SELECT * FROM EXPORT WHERE {where}", identity._asdict()).fetchone()
        return Export.of(row) if row else None


@contextmanager
def writing(imports: Path) -> Iterator[ExportArchive]:
    """One transaction. A new archive is made under a hidden name, and renamed when it is whole."""
    final, hidden = imports / EXPORTS, imports / f".{EXPORTS}"
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        message = (
            f"Importing needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
            "Install Highwater with a newer Python, as `uv tool install --managed-python .` does."
        )
        raise ConnectorError("sqlite_too_old", message)
    try:
        with lock_archives(Layout(final)):
            shutil.rmtree(hidden, ignore_errors=True)
            try:
                with (
                    closing(_open(final if final.exists() else hidden)) as db,
                    ThreadPoolExecutor(1) as thread,
                ):
                    db.execute("BEGIN IMMEDIATE")
                    yield ExportArchive(db, thread)
                    db.execute("COMMIT")
                    db.execute("PRAGMA journal_mode = WAL")  # readers then never wait for an import
                if hidden.exists():
                    hidden.rename(final)
            finally:
                shutil.rmtree(hidden, ignore_errors=True)
    except (OSError, sqlite3.Error) as error:
        message = f"Cannot write to {imports} ({error}). Free space or allow writing."
        raise ConnectorError("import_failed", message) from None


def _sql(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()


def _open(folder: Path) -> sqlite3.Connection:
    is_new = not folder.exists()
    file = private.file(folder / DATABASE)
    db = teach(sqlite3.connect(file, isolation_level=None, check_same_thread=False))
    if is_new:
        private.file(folder / IMPORTED).write_text(EXPORTS)
        db.executescript(f"BEGIN; {_sql('schema')} {_sql('evidence')} COMMIT")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) == 1:
        db.executescript(f"BEGIN; {_FROM_VERSION_1} {_sql('evidence')} COMMIT")
    elif version > VERSION:
        db.close()
        raise ConnectorError(
            "import_failed", f"A newer Highwater wrote {folder}. Upgrade Highwater."
        )
    db.execute("PRAGMA cache_size = -8000")
    return db
