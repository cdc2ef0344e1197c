"""Sizes as people write them."""

from decimal import Decimal

from highwater.errors import InvalidRequest
from protocol.errors import quoted
from protocol.patterns import lazy_pattern

# Twice what Slack lets anyone upload. It stops a download that would never end.
DEFAULT_LIMIT = 2_000_000_000
_SIZE = lazy_pattern(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?))?b?")


def limit_of(size: int | str | None) -> int:
    """In bytes. `MB` and `m` are powers of 1,000, and `MiB` of 1,024."""
    if size is None:
        return DEFAULT_LIMIT
    if match := _SIZE.fullmatch(str(size).strip().lower()):
        number, unit, is_binary = match.groups()
        power = "kmgt".index(unit) + 1 if unit else 0
        if limit := int(Decimal(number) * (1024 if is_binary else 1000) ** power):
            return limit
    raise InvalidRequest(f"{quoted(str(size))} is not a size above zero. Write one like 100MB.")
