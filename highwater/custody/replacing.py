"""The files of an export. They appear whole or not at all, and only their owner can read them."""

import fcntl
import hashlib
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self, TextIO

import msgspec
from xxhash import xxh32_hexdigest

from highwater.errors import InvalidRequest
from protocol.patterns import lazy_pattern

_MAX_NAME_BYTES = 120
# How a store, an archive, and the files of Slack's and slackdump's exports begin.
_NEVER_REPLACED = lazy_pattern(rb"SQLite format 3|PK\x03\x04|\x1f\x8b|(\xef\xbb\xbf)?\s*\[\s*[{\]]")


class _Report(msgspec.Struct):
    files: list[str]
    coverage_file: str | None = None


def names_of(channels: Mapping[str, str | None]) -> dict[str, str]:
    """A file's name for each channel, from its own. Names that would collide get the id."""
    names = {}
    for channel, name in channels.items():
        plain = re.sub(r"[^\w@-]+", "-", unicodedata.normalize("NFC", name or "")).strip("-")
        names[channel] = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or channel
    uses = Counter(name.casefold() for name in names.values())
    return {c: f"{n}.md" if uses[n.casefold()] == 1 else f"{n}.{c}.md" for c, n in names.items()}


def name_of_file(id: str, name: str | None) -> str:
    """Safe on any disk, whatever someone called it. It keeps its ending."""
    plain = re.sub(r"[^\w.@-]+", "-", unicodedata.normalize("NFC", name or "")).strip("-.")
    short = plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return "-".join(filter(None, [re.sub(r"\W", "-", id), short]))


def copy(source: IO[bytes], path: Path) -> None:
    if is_stream(path):
        with path.open("ab") as stream:
            return shutil.copyfileobj(source, stream)
    if path.is_file():
        with path.open("rb") as existing:
            if existing.read(15) == b"SQLite format 3":
                raise InvalidRequest(f"{path} is a database. Name another file.")
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        (unfinished := Path(folder, "file")).touch(mode=0o600)
        with unfinished.open("wb") as file:
            shutil.copyfileobj(source, file)
        unfinished.replace(path)
    return None


def is_stream(path: Path) -> bool:
    """Such as a pipe, or `/dev/stdout` wherever that leads."""
    is_descriptor = path.match("/dev/std*") or path.parent.name == "fd"
    return path.exists() and (is_descriptor or not (path.is_file() or path.is_dir()))


class Replacement:
    """New files that take the place of an earlier export's, once they are all written.

    They wait in a hidden folder, and the report is the last to be written. If the moving is cut
    short, the next export to that place finishes it.
    """

    def __init__(self, report: Path) -> None:
        self._report, self._folder = report, report.parent
        self._waiting = self._folder / f".highwater-{xxh32_hexdigest(report.name.encode())}"
        # The name of the folder, beside the report, for the files that are brought along.
        self.brought = _brought_with(report).name
        self._sha256: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(os.close, lock := os.open(self._folder, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._move_into_place()
            self._earlier = self.earlier()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._move_into_place()

    def earlier(self) -> set[Path]:
        """The Markdown files that the report in place lists, and those that came with them."""
        has_own_folder = not (self._folder / self.brought).is_symlink()
        return {
            self._folder / name
            for name in _listed_in(self._report)
            if (has_own_folder if "/" in name else name.endswith(".md"))
        }

    def written(self) -> dict[str, str]:
        """The SHA-256 of each, by its path from the report's folder. Those brought come last."""
        return dict(sorted(self._sha256.items(), key=lambda pair: "/" in pair[0]))

    @contextmanager
    def adding(self, name: str) -> Iterator[IO[bytes]]:
        """A file that is brought along."""
        folder, path = self._folder / self.brought, self._folder / self.brought / name
        is_foreign = folder.is_symlink() or (folder.exists() and not folder.is_dir())
        if is_foreign or path.is_dir() or (os.path.lexists(path) and path not in self._earlier):
            obstacle = folder if is_foreign else path
            raise InvalidRequest(f"{obstacle} is not from an earlier export. Name another folder.")
        self._waiting.mkdir(mode=0o700, exist_ok=True)
        (self._waiting / self.brought).mkdir(mode=0o700, exist_ok=True)
        (waiting := self._waiting / self.brought / name).touch(mode=0o600)
        with waiting.open("wb") as file:
            yield file
        self._seal(waiting, f"{self.brought}/{name}")

    @contextmanager
    def writing(self, path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
        _check_is_replaceable(path)
        self._waiting.mkdir(mode=0o700, exist_ok=True)
        (unfinished := self._waiting / ".unfinished").touch(mode=0o600)
        with unfinished.open("w", encoding=encoding, newline="") as file:
            yield file
        self._seal(unfinished, path.name)
        unfinished.replace(self._waiting / path.name)

    def _seal(self, waiting: Path, name: str) -> None:
        with waiting.open("rb") as file:
            os.fsync(file.fileno())
            self._sha256[name] = hashlib.file_digest(file, "sha256").hexdigest()

    def _move_into_place(self) -> None:
        if (report := self._waiting / self._report.name).exists():
            kept = {self._folder / name for name in _listed_in(report)}
            for path in (dropped := self.earlier() - kept):
                path.unlink(missing_ok=True)
            if any(path.parent != self._folder for path in dropped):
                with suppress(OSError):  # something is still in it
                    (self._folder / self.brought).rmdir()
            # The old report goes first, so that it never stands beside the new files.
            self._report.unlink(missing_ok=True)
            for file in sorted(self._waiting.iterdir(), key=report.__eq__):
                _move(file, self._folder / file.name)
        shutil.rmtree(self._waiting, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    """A folder's files join those that are there."""
    if not source.is_dir():
        source.replace(target)
        return
    target.mkdir(mode=0o700, exist_ok=True)
    for file in list(source.iterdir()):
        file.replace(target / file.name)


def _listed_in(report: Path) -> list[str]:
    """From the report's folder, which may have been moved since."""
    if not report.exists():
        return []
    try:
        told = msgspec.json.decode(report.read_bytes(), type=_Report)
    except msgspec.DecodeError:
        raise InvalidRequest(f"{report} is not Highwater's. Name another place.") from None
    then, now = _brought_with(Path(told.coverage_file or report)), _brought_with(report).name
    return [f"{now}/{p.name}" if p.parent == then else p.name for p in map(Path, told.files)]


def _brought_with(report: Path) -> Path:
    """`files` for `coverage.json`, and `a.csv.files` for `a.csv.coverage.json`."""
    return report.parent / f"{report.name.removesuffix('coverage.json')}files"


def _check_is_replaceable(path: Path) -> None:
    if path.is_dir():
        raise InvalidRequest(f"{path} is a folder. Name a file.")
    if path.is_file():
        with path.open("rb") as existing:
            if _NEVER_REPLACED.match(existing.read(64)):
                raise InvalidRequest(
                    f"{path} is a database, or may be part of an export. Name another file."
                )
