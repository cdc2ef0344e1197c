"""Working through many values in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batches(values: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(values)
    while batch := list(islice(rest, size)):
        yield batch


def in_few_sizes(values: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """Each part has `most`, or half of that, or a quarter, and so on.

    For statements of many rows, because SQLite compiles and keeps one for each size.
    """
    start = 0
    while start < len(values):
        while start + most > len(values):
            most //= 2
        yield values[start : start + most]
        start += most
