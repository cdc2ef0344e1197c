"""The files of an export. Each appears whole or not at all, and only its owner can read it."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TextIO, cast

from highwater.errors import InvalidRequest

_MAX_NAME_BYTES = 120
# How a store, an archive and one of Slack's exports begin.
_PRECIOUS = (b"SQLite format 3", b"PK\x03\x04")


def names_of(channels: Mapping[str, str | None]) -> dict[str, str]:
    """A file's name for each channel, from its own. Names that would collide get the id."""
    names = {}
    for channel, name in channels.items():
        plain = re.sub(r"[^\w@-]+", "-", unicodedata.normalize("NFC", name or "")).strip("-")
        names[channel] = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or channel
    uses = Counter(name.casefold() for name in names.values())
    return {c: f"{n}.md" if uses[n.casefold()] == 1 else f"{n}.{c}.md" for c, n in names.items()}


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path.is_dir():
        raise InvalidRequest(f"{path} is a folder. Name a file.")
    if path.is_file():
        with path.open("rb") as existing:
            if existing.read(16).startswith(_PRECIOUS):
                raise InvalidRequest(f"{path} is a database or a ZIP. Name another file.")
    options = {"prefix": ".export-", "dir": path.parent, "encoding": encoding, "newline": ""}
    with NamedTemporaryFile("w", delete=False, **options) as file:  # type: ignore[call-overload]
        try:
            yield cast(TextIO, file.file)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
