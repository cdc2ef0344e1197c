"""Mistakes in what the owner asked for."""

from protocol.errors import Error


class InvalidRequest(Error):
    """Exit status 2 on the command line, 400 over HTTP."""

    code = "invalid_request"
    status = 400


class Refused(InvalidRequest):
    """A request that names something absent or ambiguous."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Denied(Refused):
    """A request that the one who made it may not make."""

    def __init__(self, message: str) -> None:
        super().__init__(403, "permission_denied", message)


def describe(error: Exception) -> str:
    """An unexpected error's text may quote a record."""
    if isinstance(error, Error):
        return str(error)
    return f"Unexpected {type(error).__name__}. Nothing was lost; please report this."
