"""What the child gives up before it opens a file."""

import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress

from highwater.files.reading import limits

_REFUSED = ("socket.", "subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn")
_SMALL_STACK = 256 * 1024


def confine(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.stack_size(_SMALL_STACK)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # It is refused on macOS, and where the limit is lower already.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MEMORY, limits.MEMORY))
    sys.addaudithook(_refuse_the_outside)


def _end_with(parent: int) -> None:
    """Linux's own signal for this comes as soon as the thread that started the child ends."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _refuse_the_outside(event: str, arguments: tuple[object, ...]) -> None:
    if event.startswith(_REFUSED):
        raise PermissionError(f"{event} is not allowed while reading files")
