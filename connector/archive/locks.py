"""One writer at a time for a workspace's archives."""

import fcntl
from typing import IO

from connector.archive import private
from connector.archive.layout import Layout
from connector.errors import ConnectorError


def lock_archives(layout: Layout) -> IO[bytes]:
    """Held until the returned file is closed, or every process that has it open is gone."""
    file = private.file(layout.home.with_name(f".{layout.home.name}.lock")).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        message = f"Another run is writing to {layout.home}. Run again when it has finished."
        raise ConnectorError("archive_locked", message, "retry_by_runtime") from None
    return file
