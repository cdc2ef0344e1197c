"""The files of a ZIP or a folder, by name. Nothing is ever extracted."""

import gzip
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from msgspec import Struct

from connector import timestamps
from connector.errors import ConnectorError
from connector.policy.receipts import tag
from protocol.errors import quoted

MAX_ENTRY_BYTES = 16 * 1024**3
# Real exports expand 5 to 30 times. Anything may expand to the allowance.
MAX_EXPANSION, ALLOWANCE = 200, 32 * 1024**2
# A wrapping folder or two, `teams/NAME`, a channel's folder and its file.
MAX_DEPTH = 8
# What reading one damaged file can raise.
DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)

_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
# slackdump keeps people's files in folders below these. A channel can have such a name too.
_UPLOADS = frozenset({"__uploads", "__avatars"})
_SUFFIXES = (".json", ".json.gz", ".html", ".htm", ".txt", ".sqlite")

Name = tuple[str, ...]


class Entry(Struct, frozen=True, gc=False):
    name: Name
    size: int
    # Changes when the contents do.
    stamp: int
    open: Callable[[], IO[bytes]]
    # When it was written, in microseconds.
    written: int = 0

    @property
    def shown(self) -> str:
        return quoted("/".join(self.name))


class Tree(Struct, frozen=True):
    path: Path
    entries: list[Entry]

    @property
    def wrapping_folder(self) -> str:
        """Empty if not everything lies in one folder."""
        first, last = self.entries[0].name, self.entries[-1].name
        return first[0] if first[0] == last[0] and first[1:] else ""

    @property
    def fingerprint(self) -> str:
        return tag([(entry.name, entry.size, entry.stamp) for entry in self.entries])


class TooLarge(Exception):
    """Its text says which limit was passed."""


def refusal(path: Path, fault: str, code: str = "import_refused") -> ConnectorError:
    return ConnectorError(code, f"Cannot import {path}: {fault}")


@contextmanager
def opened(path: Path) -> Iterator[Tree]:
    with ExitStack() as stack:
        try:
            if path.is_dir():
                entries = list(_in_folder(path))
            elif not path.is_file():
                raise refusal(path, "there is no such file or folder.", "archive_not_found")
            else:
                entries = _in_zip(path, stack.enter_context(zipfile.ZipFile(path)))
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            raise refusal(path, "the ZIP is cut short or damaged. Download it again.") from None
        except OSError as error:
            raise refusal(path, f"{error.strerror}. Check its permissions.") from None
        yield Tree(path, sorted(entries, key=lambda entry: entry.name))


def _in_folder(root: Path) -> Iterator[Entry]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        parts = Path(folder).relative_to(root).parts
        goes_deeper = len(parts) < MAX_DEPTH and _UPLOADS.isdisjoint(parts)
        folders[:] = [name for name in folders if goes_deeper and _is_wanted(name)]
        for file in (Path(folder, name) for name in files if name.endswith(_SUFFIXES)):
            if _is_wanted(file.name) and file.is_file():
                name, stat = os.fsencode(file.relative_to(root)), file.stat()
                entry_name = _split(name.decode(errors="replace"))
                changed = stat.st_mtime_ns
                yield Entry(
                    entry_name, stat.st_size, changed, partial(_open, file), changed // 1000
                )


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _in_zip(path: Path, archive: zipfile.ZipFile) -> list[Entry]:
    entries = []
    for info in archive.infolist():
        name = _split(_decoded_name(info))
        if not (name and name[-1].endswith(_SUFFIXES) and all(map(_is_wanted, name))):
            continue
        if not _UPLOADS.isdisjoint(name[:-2]):
            continue
        entry = Entry(name, info.file_size, info.CRC, partial(archive.open, info), _written(info))
        if info.flag_bits & _ENCRYPTED_FLAG or info.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise refusal(path, "it is encrypted or packed in a rare way. Unpack it first.")
        if info.file_size > min(MAX_ENTRY_BYTES, expansion_limit(info.compress_size)):
            raise refusal(path, too_large(entry.shown))
        entries.append(entry)
    if sum(entry.size for entry in entries) > expansion_limit(path.stat().st_size):
        raise refusal(path, too_large("it"))
    return entries


def expansion_limit(packed: int) -> int:
    return max(MAX_EXPANSION * packed, ALLOWANCE)


def too_large(what: str) -> str:
    return (
        f"{what} expands more than {MAX_EXPANSION} times, or past {MAX_ENTRY_BYTES >> 30} GiB. "
        "If it is a real export, unpack it first."
    )


def _written(info: zipfile.ZipInfo) -> int:
    """Zero if it is no date."""
    try:
        return timestamps.of(datetime(*info.date_time, tzinfo=UTC))
    except ValueError:
        return 0


def _decoded_name(info: zipfile.ZipInfo) -> str:
    """Slack writes UTF-8 without saying so, which Python then reads as CP437."""
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _split(name: str) -> Name:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _is_wanted(part: str) -> bool:
    return part != "__MACOSX" and not part.startswith(("._", ".git"))
