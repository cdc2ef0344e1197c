"""The bytes that a source has: uploads, avatars and emoji, in each of slackdump's layouts."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from highwater.tables.rows import KeptKind
from protocol.patterns import lazy_pattern

# Beside a slackdump database, only these are slackdump's.
FOLDERS = ("__uploads", "__avatars", "emojis")
_ID = r"(?P<id>F[A-Z0-9]{1,31})"
_LAYOUTS: tuple[tuple[KeptKind, str], ...] = (
    ("file", rf"__uploads/{_ID}/(?P<name>[^/]+)"),
    ("file", rf"(?:[^/]+/attachments|[CDG][A-Z0-9]+)/{_ID}-(?P<name>[^/]+)"),
    ("avatar", r"__avatars/(?P<id>[A-Z0-9]+)/(?P<name>[^/]+)"),
    ("emoji", r"emojis/(?P<name>(?P<id>[^/]+)\.(?i:png|gif|jpe?g|webp))"),
)
_PATTERNS = [(kind, re.compile(rf"(?:.*/)?{path}", re.DOTALL)) for kind, path in _LAYOUTS]
_LITTER = lazy_pattern(r"(?:^|/)(?:__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|\.[^/]*\.icloud$)")
# Anything in a ZIP may expand to the allowance. Logs and tables expand some hundred times.
MAX_EXPANSION, ALLOWANCE = 500, 256 << 20


class Offer(NamedTuple):
    kind: KeptKind
    id: str
    name: str
    open: Callable[[], IO[bytes]]
    # It changes when the bytes do, and costs no reading of them.
    stamp: Callable[[], str]


class Unusable(Exception):
    """Its text says why these bytes are not the file."""


@contextmanager
def offers(source: Path, *, is_archive: bool = False) -> Iterator[list[Offer]]:
    """Of a ZIP or a folder. Where it has several for one id, the newest comes last."""
    if not (source.is_file() and zipfile.is_zipfile(source)):
        yield _in_folder(
            source if source.is_dir() else source.parent, is_archive or source.is_file()
        )
        return
    with zipfile.ZipFile(source) as archive:
        entries = sorted(archive.infolist(), key=lambda entry: entry.date_time)
        found = (
            _offer(
                _name(it),
                partial(_open_entry, archive, it),
                partial("{0.file_size} {0.CRC}".format, it),
            )
            for it in entries
        )
        yield list(filter(None, found))


def has_only_emoji(source: Path) -> bool:
    """Whether it is what `slackdump emoji` writes."""
    is_zip = source.is_file() and zipfile.is_zipfile(source)
    with suppress(OSError, zipfile.BadZipFile), ExitStack() as stack:
        top = zipfile.Path(stack.enter_context(zipfile.ZipFile(source))) if is_zip else source
        names = {
            each.name
            for each in top.iterdir()
            if not _LITTER.search(f"{each.name}/" * each.is_dir() or each.name)
        }
        return names == {"emojis", "index.json"}
    return False


def _in_folder(root: Path, is_archive: bool) -> list[Offer]:
    """Links are followed only at the top, so that an export cannot hand over other files."""
    tops = [root / name for name in FOLDERS if is_archive or (root / name).is_symlink()]
    found = []
    for top in filter(Path.is_dir, tops if is_archive else [root, *tops]):
        for entry in _files_below(str(top)):
            name = os.fsencode(entry.path[len(str(root)) :]).decode(errors="replace")
            found.append(_offer(name, partial(_open_file, entry), partial(_stamp, entry)))
    offered = list(filter(None, found))
    return sorted(offered, key=lambda it: int(it.stamp().split()[1]) if it.kind == "avatar" else 0)


def _files_below(top: str) -> Iterator[os.DirEntry[str]]:
    waiting = [top]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting += [entry.path] * (entry.name != ".git")
                elif entry.is_file(follow_symlinks=False):
                    yield entry


def _offer(path: str, open: Callable[[], IO[bytes]], stamp: Callable[[], str]) -> Offer | None:
    for kind, pattern in _PATTERNS:
        if (match := pattern.fullmatch(path)) and not _LITTER.search(path):
            return Offer(kind, match["id"], match["name"], open, stamp)
    return None


def _open_file(entry: os.DirEntry[str]) -> IO[bytes]:
    return Path(entry).open("rb")


def _stamp(entry: os.DirEntry[str]) -> str:
    return f"{entry.stat().st_size} {entry.stat().st_mtime_ns}"


def _name(entry: zipfile.ZipInfo) -> str:
    """Python reads a name as CP437 unless the ZIP says that it is UTF-8, which few do."""
    is_marked = entry.flag_bits & 0x800
    name = entry.filename if is_marked else entry.filename.encode("cp437").decode(errors="replace")
    return name.replace("\\", "/")


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.file_size > max(MAX_EXPANSION * entry.compress_size, ALLOWANCE):
        raise Unusable(
            f"it expands more than {MAX_EXPANSION} times; unpack the ZIP and import that"
        )
    try:
        return archive.open(entry)
    except (RuntimeError, NotImplementedError):
        raise Unusable("it is encrypted or packed in a rare way; unpack the ZIP first") from None
