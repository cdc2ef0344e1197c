"""Times on the wire: ISO 8601 in UTC, with milliseconds."""

from datetime import UTC, datetime


def parse(text: str) -> datetime:
    """An ISO date or instant; one without an offset is UTC. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    return iso(datetime.now(UTC))
