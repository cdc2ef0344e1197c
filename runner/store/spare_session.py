"""The session of a Postgres reader that has finished, kept for a while for the next reader.

A new session has to start a server process and fill its caches, which takes longer than a small
answer. A pool library would report a refused connection as a timeout, without its cause.
"""

import atexit
import os
import threading
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg

Session = psycopg.Connection[Any]
KEPT_SECONDS = 30


class _Spare(NamedTuple):
    # A forked child must not speak on its parent's socket.
    process: int
    url: str
    session: Session
    expiry: threading.Timer


_spare: _Spare | None = None
_changing = threading.Lock()


def keep(url: str, session: Session) -> None:
    """In place of any other. It must be outside a transaction, and hold no lock."""
    expiry = threading.Timer(KEPT_SECONDS, close)
    expiry.daemon = True
    if replaced := _exchange(_Spare(os.getpid(), url, session, expiry)):
        replaced.session.close()
    expiry.start()


def take(url: str) -> Session | None:
    """If there is one for this URL, and the server has not ended it."""
    if not (spare := _exchange(None)):
        return None
    if spare.url == url:
        with suppress(psycopg.Error):
            spare.session.execute("")
            return spare.session
    spare.session.close()
    return None


@atexit.register
def close() -> None:
    if spare := _exchange(None):
        spare.session.close()


def _exchange(new: _Spare | None) -> _Spare | None:
    global _spare
    with _changing:
        old, _spare = _spare, new
    if not old or old.process != os.getpid():
        return None
    old.expiry.cancel()
    return old
