"""Choosing the files to download, and finding their links."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from highwater.files.blobs import Blobs
from highwater.tables import Tables
from highwater.tables.files import FileScope
from highwater.tables.rows import File, FileState, Kept
from slackmodel.file_links import EDITABLE_MODES, FileLink

# From the ids of files, each with those of its messages: their links, and the newest token.
FindLinks = Callable[[Mapping[str, Sequence[str]]], tuple[dict[str, list[FileLink]], str]]
_EDITION = "edition "


class Wanted(NamedTuple):
    file: File
    links: list[FileLink]
    newest_token: str

    @property
    def edition(self) -> str:
        """A stamp that changes when Slack's metadata shows an edit. Empty for an upload."""
        if self.file.mode not in EDITABLE_MODES or not self.links:
            return ""
        return _edition(max(self.links, key=lambda link: link.edited))

    @property
    def state_without_bytes(self) -> FileState | None:
        """The store has no mode for a file of a shared message, so only its links can tell."""
        if any(link.is_external for link in self.links):
            return "external"
        if self.links and all(it.mode in ("tombstone", "hidden_by_limit") for it in self.links):
            return "gone"
        return None


def candidates(tables: Tables, scope: FileScope, states: Collection[FileState]) -> list[str]:
    """The ids of the files in these states, and of the kept ones that may have been edited."""
    return tables.files.to_download(scope, states, EDITABLE_MODES)


def lost(tables: Tables, channels: Collection[str] | None, blobs: Callable[[], Blobs]) -> set[str]:
    """The ids of the kept files whose bytes have gone from their place."""
    hashes = {it.id: it.sha256 for it in tables.all(Kept) if it.kind == "file" and it.sha256}
    missing = blobs().missing(set(hashes.values())) if hashes else ()
    ids = {id for id, sha256 in hashes.items() if sha256 in missing}
    return ids & tables.files.ids_in(channels) if ids and channels is not None else ids


def among(
    tables: Tables, ids: Sequence[str], lost: Collection[str], find_links: FindLinks
) -> Iterator[Wanted]:
    """In the same order, without those that are kept as Slack has them."""
    files = {file.id: file for file in tables.get(File, ids)}
    kept = {it.id: it for it in tables.get(Kept, ids) if it.kind == "file" and it.sha256}
    messages = tables.files.message_ids(ids)
    links, newest_token = find_links({id: messages[id] for id in ids})
    for file in (files[id] for id in ids if id in files):
        if (its_links := links[file.id]) and file.mode is None:
            file = replace(file, mode=its_links[0].mode, size=its_links[0].size)
        wanted = Wanted(file, its_links, newest_token)
        if file.id not in kept or file.id in lost or _is_edited(wanted, kept[file.id]):
            yield wanted


def _is_edited(wanted: Wanted, kept: Kept) -> bool:
    if editions := [stamp for stamp in kept.stamps.split(",") if stamp.startswith(_EDITION)]:
        return bool(wanted.edition) and wanted.edition not in editions
    # A source brought its bytes, and did not say of which edition they are.
    return len(set(map(_edition, wanted.links))) > 1


def _edition(link: FileLink) -> str:
    return f"{_EDITION}{link.edited} {link.size}"
