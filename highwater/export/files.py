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

import msgspec

from highwater.errors import InvalidRequest

_MAX_NAME_BYTES = 120
# How a store, an archive, and the files of Slack's and slackdump's exports begin.
_PRECIOUS = re.compile(rb"SQLite format 3|PK\x03\x04|\x1f\x8b|(\xef\xbb\xbf)?\s*\[\s*[{\]]")


class _Report(msgspec.Struct):
    files: list[str]


def names_of(channels: Mapping[str, str | None]) -> dict[str, str]:
    """A file's name for each channel, from its own. Names that would collide get the id."""
    names = {}
    for channel, name in channels.items():
        plain = re.sub(r"[^\w@-]+", "-", unicodedata.normalize("NFC", name or "")).strip("-")
        names[channel] = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or channel
    uses = Counter(name.casefold() for name in names.values())
    return {c: f"{n}.md" if uses[n.casefold()] == 1 else f"{n}.{c}.md" for c, n in names.items()}


def written_before(coverage_file: Path) -> set[Path]:
    """The files that an earlier export put beside it."""
    if not coverage_file.exists():
        return set()
    try:
        earlier = msgspec.json.decode(coverage_file.read_bytes(), type=_Report)
    except msgspec.DecodeError:
        raise InvalidRequest(f"{coverage_file} is not Highwater's. Name another place.") from None
    return {
        coverage_file.with_name(Path(file).name) for file in earlier.files if file.endswith(".md")
    }


def is_stream(path: Path) -> bool:
    """Such as a pipe, or `/dev/stdout` wherever that leads."""
    is_descriptor = path.match("/dev/std*") or path.parent.name == "fd"
    return path.exists() and (is_descriptor or not (path.is_file() or path.is_dir()))


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path.is_dir():
        raise InvalidRequest(f"{path} is a folder. Name a file.")
    if path.is_file():
        with path.open("rb") as existing:
            if _PRECIOUS.match(existing.read(64)):
                raise InvalidRequest(
                    f"{path} is a database, or may be part of an export. Name another file."
                )
    options = {"prefix": ".export-", "dir": path.parent, "encoding": encoding, "newline": ""}
    with NamedTemporaryFile("w", delete=False, **options) as file:  # type: ignore[call-overload]
        try:
            yield cast(TextIO, file.file)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
