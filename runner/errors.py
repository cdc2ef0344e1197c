"""Why the runner stops a run, or refuses to start one."""

from protocol.errors import Error


class RunnerError(Error):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class StoreError(RunnerError):
    def __init__(self, message: str) -> None:
        super().__init__("store_error", message)


class StoreReadOnly(StoreError):
    """The file, the role or the server does not allow writing."""


class RunActive(RunnerError):
    def __init__(self, connection: str) -> None:
        super().__init__(
            "run_already_active",
            f"A run of connection {connection} is already active. Wait for it to finish.",
        )
