"""The files of a ZIP or a folder, by name. Nothing is ever extracted."""

import gzip
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import IO

from msgspec import Struct

from connector.errors import ConnectorError
from connector.policy.receipts import tag
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import timestamps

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
_UPLOAD = lazy_pattern(r"(?:/attachments/F|(?:^|/)[CDG][A-Z0-9]+/F[A-Z0-9]+-)[^/]*$")
# The names of the files that may matter. Others are not even looked at.
_OF_INTEREST = lazy_pattern(
    r"\.json|\.(jso|html?|txt|bak|sqlite|zip|icloud)$|^\d{4}.\d\d.\d\d", re.IGNORECASE
)

Name = tuple[str, ...]


class InputFile(Struct, frozen=True, gc=False):
    name: Name
    size: int
    # Changes when the contents do.
    stamp: int
    open: Callable[[], IO[bytes]]
    # When it was written, in microseconds.
    written: int = 0
    # None inside a ZIP.
    path: Path | None = None

    @property
    def file(self) -> str:
        """The last part of its name, in lower case."""
        return self.name[-1].lower()

    @property
    def is_placeholder(self) -> bool:
        """iCloud leaves `.NAME.icloud` in place of a file that has not been downloaded."""
        return self.file.endswith(".icloud")

    @property
    def stands_for(self) -> str:
        """Its `file`, or the one that it is a placeholder for."""
        original = self.file.removeprefix(".").removesuffix(".icloud")
        return original if self.is_placeholder else self.file

    def is_in(self, folder: Name) -> bool:
        return self.name[: len(folder)] == folder

    @property
    def is_upload(self) -> bool:
        """Whether it is one of people's files, which slackdump can put below a channel's folder."""
        return bool(_UPLOAD.search("/".join(self.name[-3:])))

    @property
    def shown(self) -> str:
        return quoted("/".join(self.name[-2:]), 160)


class Tree(Struct, frozen=True):
    path: Path
    entries: list[InputFile]

    @property
    def fingerprint(self) -> str:
        return tag([(entry.name, entry.size, entry.stamp) for entry in self.entries])


class TooLarge(Exception):
    """Its text names the file, and the limit that it passed."""


def refusal(path: Path, fault: str, code: str = "import_refused") -> ConnectorError:
    return ConnectorError(code, f"Cannot import {path}: {fault}")


def cannot_read(path: Path, error: OSError) -> ConnectorError:
    file = error.filename or path
    return refusal(path, f"{file} cannot be read ({error.strerror}). Check it and its permissions.")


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
            raise cannot_read(path, error) from None
        wanted = (entry for entry in entries if not entry.is_upload)
        yield Tree(path, sorted(wanted, key=lambda entry: entry.name))


def _in_folder(root: Path) -> Iterator[InputFile]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        parts = Path(folder).relative_to(root).parts
        goes_deeper = len(parts) < MAX_DEPTH and _UPLOADS.isdisjoint(parts)
        folders[:] = [name for name in folders if goes_deeper and _is_wanted(name)]
        for file in (Path(folder, name) for name in files if _OF_INTEREST.search(name)):
            # A link that leads nowhere raises here, so that no day is passed over in silence.
            if _is_wanted(file.name) and S_ISREG((stat := file.stat()).st_mode):
                name = _split(os.fsencode(file.relative_to(root)).decode(errors="replace"))
                changed = stat.st_mtime_ns
                yield InputFile(
                    name, stat.st_size, changed, partial(_open, file), changed // 1000, file
                )


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _in_zip(path: Path, archive: zipfile.ZipFile) -> list[InputFile]:
    entries = []
    for info in archive.infolist():
        name = _split(_decoded_name(info))
        if info.is_dir() or not (name and _OF_INTEREST.search(name[-1])):
            continue
        if not (all(map(_is_wanted, name)) and _UPLOADS.isdisjoint(name[:-2])):
            continue
        entry = InputFile(
            name, info.file_size, info.CRC, partial(archive.open, info), _written(info)
        )
        if info.flag_bits & _ENCRYPTED_FLAG or info.compress_type not in (0, zipfile.ZIP_DEFLATED):
            fault = f"{entry.shown} is encrypted or packed in a rare way. Unpack the ZIP first."
            raise refusal(path, fault)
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
