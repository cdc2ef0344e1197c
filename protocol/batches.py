"""Working through many values in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
ROWS_PER_STATEMENT = 1_024


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(values)
    while batch := list(islice(rest, size)):
        yield batch


def inserts(
    target: str, rows: Sequence[Sequence[object]], conflict: str = ""
) -> Iterator[tuple[str, list[object]]]:
    """Statements for SQLite, each with its parameters.

    Each has many rows, because a statement releases Python's lock, which is slow to get back. Their
    sizes are powers of two, because SQLite keeps each distinct statement with its last values.
    """
    start, size = 0, ROWS_PER_STATEMENT
    while start < len(rows):
        while start + size > len(rows):
            size //= 2
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
        parameters = list(chain.from_iterable(rows[start : start + size]))
        yield f"INSERT INTO {target} VALUES {values} {conflict}", parameters
        start += size
