"""What an archive holds, as far as planning the next fetch into it needs to know."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from connector.archive import queries
from connector.archive.database import Archive, Parameters
from connector.archive.fetch_log import FetchLog
from connector.archive.layout import MAIN, has_content
from connector.policy.sessions import OWN_FOLDER
from slackmodel import timestamps

Progress = Literal["finished", "cut_short"]


class Holdings:
    """An archive that does not exist yet holds nothing."""

    def __init__(self, database: Path) -> None:
        self._archive = Archive(MAIN, database) if has_content(database) else None
        self._log = FetchLog(self._archive) if self._archive else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._archive:
            self._archive.close()

    @property
    def last_session(self) -> int:
        return int(self._value(queries.LAST_SESSION) or 0)

    @property
    def last_finished_session(self) -> int:
        return int(self._value(queries.FINISHED_SESSIONS) or 0)

    @property
    def channels(self) -> frozenset[str]:
        return self._archive.channels if self._archive else frozenset()

    @cached_property
    def resumable(self) -> set[str]:
        """The channels that `slackdump resume` fetches without being told to."""
        return set(self._column(queries.RESUMABLE_CHANNELS))

    @property
    def can_resume(self) -> bool:
        """`resume` refuses an archive whose workspace it cannot tell."""
        return bool(self.resumable or self._column(queries.TEAMS))

    @property
    def asked_for(self) -> frozenset[str]:
        return self._log.asked_for if self._log else frozenset()

    @property
    def partly_listed(self) -> bool:
        return bool(self._log and self._log.partly_listed())

    @cached_property
    def begun_in_vain(self) -> set[str]:
        """The channels whose latest fetch got their details but none of their history."""
        return set(self._column(queries.BEGUN_IN_VAIN))

    @property
    def is_enterprise(self) -> bool | None:
        """None if the archive does not say."""
        answer = self._value(queries.IS_ENTERPRISE)
        return None if answer is None else bool(answer)

    @property
    def is_all_ours(self) -> bool:
        """Whether live collection made every session."""
        return bool(self.last_session) and not self._value(queries.HAS_OTHERS_SESSION, [OWN_FOLDER])

    def looked_back_at(self, lookback: str, since: int) -> int:
        """When the last finished fetch from the beginning, or with that lookback, began.

        Zero if there was none after `since`.
        """
        if not (archive := self._archive):
            return 0
        for (number,) in archive.rows(queries.FINISHED_SESSIONS):
            session, chunks = archive.session(number), archive.chunks_of(number)
            started = archive.value(queries.FIRST_FETCH_TIME, [chunks.start, chunks.stop]) or 0
            if not since <= started <= timestamps.now():
                break
            if session.mode == "archive" or session.flags.get("lookback") == lookback:
                return int(started)
        return 0

    def kind(self, channel: str) -> str | None:
        info = self._log.listing(channel)[1] if self._log else None
        return info.kind if info else None

    def threads(self, channel: str, since: int) -> list[str]:
        """The `thread_ts` of each thread with a message from `since` on."""
        return self._column(queries.THREADS_SINCE, [channel, since])

    def newest_message(self, channel: str, session: int) -> int:
        """Where a resume would have started after that session; zero if at the beginning."""
        return int(self._value(queries.NEWEST_IN_HISTORY, [channel, session]) or 0)

    def progress_after(self, session: int) -> dict[str, Progress]:
        """The channels that later sessions got history of. Finished means threads and all."""
        if not self._archive or self.last_session == session:
            return {}
        first = self._archive.chunks_of(session + 1).start
        rows = self._archive.rows(queries.PROGRESS_FROM, [first])
        return {channel: "finished" if finished else "cut_short" for channel, finished in rows}

    def _column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        return self._archive.column(sql, parameters) if self._archive else []

    def _value(self, sql: str, parameters: Parameters = ()) -> Any:
        return self._archive.value(sql, parameters) if self._archive else None
