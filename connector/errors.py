"""Why a run fails, in the terms that DONE reports."""

from protocol.errors import Error
from protocol.messages import Action, DoneError, RecoveryHint


class ConnectorError(Error):
    def __init__(self, code: str, message: str, action: Action = "manual_action_required") -> None:
        super().__init__(message)
        self.code = code
        self.action: Action = action

    def failure(self) -> DoneError:
        retryable = self.action == "retry_by_runtime"
        message = str(self).encode(errors="replace").decode()
        return DoneError(message, retryable, self.code, RecoveryHint(self.action, retryable))


class ArchiveDamaged(ConnectorError):
    def __init__(self, archive: str, message: str) -> None:
        super().__init__("archive_unreadable", message)
        self.archive = archive


class Cancelled(BaseException):
    """SIGINT or SIGTERM. Not an Exception, so that no library's retry loop swallows it."""
