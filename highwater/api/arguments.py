"""The arguments that many operations take."""

from collections.abc import Sequence

from highwater.errors import InvalidRequest

MAX_LIMIT, MAX_PAGE = 10_000_000, 20_000
# One channel or several, each an id, a `name` or a `#name`.
Channels = str | Sequence[str]


def listed(one_or_more: str | Sequence[str]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(one_or_more)


def page_size(limit: int) -> int:
    return checked_limit(min(limit, MAX_PAGE))


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidRequest(f"limit must be a number from 1 to {MAX_LIMIT:,}.")
    return limit
