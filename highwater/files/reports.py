"""What a move of the files tells its caller."""

from msgspec import Struct


class FilesMoved(Struct):
    # Where the store's files are now.
    location: str
    # How many were moved. Thumbnails count, and files with the same bytes count once.
    files: int
    # The hashes of those that were missing or damaged before the move.
    lost: list[str]
    # Old places that were not emptied, because another store may need them.
    kept: list[str]
