"""The root of every error that Highwater raises on purpose, and the protocol's own."""


class Error(Exception):
    """A failure whose text names the cause and is safe to show."""


class ProtocolError(Error):
    """A broken rule. `rule` is a stable name; the text never quotes record data."""

    def __init__(self, rule: str, detail: str) -> None:
        super().__init__(f"{rule}: {detail}")
        self.rule = rule
        self.detail = detail


class ConnectorViolation(ProtocolError):
    """The connector broke a rule of the run."""


class RuntimeViolation(ProtocolError):
    """The runtime broke a rule of the run."""


def quoted(value: str, limit: int = 80) -> str:
    """A name from outside, made short and harmless enough for an error message."""
    return repr(value if len(value) <= limit else value[:limit] + "…")
