"""Why the runner stops a run, or refuses to start one."""

from protocol.errors import Error, quoted


class RunnerError(Error):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class StoreError(RunnerError):
    def __init__(self, message: str) -> None:
        super().__init__("store_error", message)


class StoreReadOnly(StoreError):
    """The file, the role or the server does not allow writing."""


class StoreUnreachable(StoreError):
    """No session could be opened with the server."""


class DamagedRow(StoreError):
    """Something else wrote JSON into the store that is not what belongs there."""

    def __init__(self, table: str, key: str, connection: str | None = None) -> None:
        owner = f" of connection {connection}" if connection else ""
        source = " with --archive or --live" if table == "connector_instances" else ""
        super().__init__(
            f"The row {quoted(key)}{owner} in the store's table `{table}` is damaged. Restore the "
            f"store from a backup, or run `highwater collect --full`{source} to go on without it."
        )


class RunActive(RunnerError):
    def __init__(self, connection: str) -> None:
        super().__init__(
            "run_already_active",
            f"A run of connection {connection} is already active. Wait for it to finish.",
        )
