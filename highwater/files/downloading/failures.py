"""Why a download did not bring the file. The text is stored, so it never quotes an address."""

from highwater.tables.rows import FileState


class NotDownloaded(Exception):
    state: FileState = "failed"


class Gone(NotDownloaded):
    state = "gone"


class OverSizeLimit(NotDownloaded):
    state = "too_large"


class Rejected(NotDownloaded):
    """Slack did not accept the token. Another one may do."""


class Unavailable(NotDownloaded):
    """The same request may work later."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
