"""One writer at a time for a workspace's archives."""

import fcntl
from typing import IO

from connector.archive.layout import Layout
from connector.errors import ConnectorError


def lock_archives(layout: Layout) -> IO[bytes]:
    """Held until the returned file is closed, or every process that has it open is gone."""
    layout.scoped_root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = layout.home.with_name(f".{layout.home.name}.lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        message = f"Another run is writing to {layout.home}. Run again when it has finished."
        raise ConnectorError("archive_locked", message, "retry_by_runtime") from None
    return file
