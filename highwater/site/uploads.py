"""The files, avatars and emoji of a site. Nothing that someone uploaded can run in it."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from highwater import dates
from highwater.answers.files import FileAnswers, FileContents, FileInfo
from highwater.answers.messages import Message
from highwater.coverage.judge import Judge
from highwater.files import pictures
from highwater.files.blobs import Blobs
from highwater.files.reading import reasons
from highwater.render.files import FilePart, part_of
from highwater.render.media import Media, wanted_by
from highwater.site import addresses
from highwater.site.addresses import Addresses
from highwater.site.folder import SiteFolder
from highwater.site.redaction import Redactor
from highwater.site.search import SearchIndex
from highwater.site.writing import PagePart, PageWriter, Series
from highwater.tables.rows import FileText, Kept
from protocol.patterns import lazy_pattern
from slackmodel.document.nodes import Document
from slackmodel.document.plain import PLAIN

_HAS_SECRET = "The original is withheld: it has an email address, a token or a private name."
_NOT_CHECKED = "The original is withheld: not all of it could be read and checked."
_WITHOUT_TEXT = (reasons.IMAGE, reasons.RECORDING)
# A host picks a media type by the ending, and no browser runs any of these as a page or a script.
_INERT_ENDING = lazy_pattern(
    r"pdf|txt|csv|tsv|docx?|xlsx?|pptx?|od[tsp]|mp[34]|m4[av]|mov|webm|wav|ogg|flac|heic|tiff?|bmp"
)
# A host that does not know an ending may look at the first bytes.
_LIKE_MARKUP = lazy_pattern(rb"(\xef\xbb\xbf)?\s*(<|\Z)")
_HEAD_BYTES = 512


class SiteFiles:
    def __init__(
        self,
        judge: Judge,
        redactor: Redactor,
        blobs: Callable[[], Blobs],
        folder: SiteFolder,
        places: Addresses,
        writer: PageWriter,
    ) -> None:
        self._tables, self._answers, self._redactor = judge.tables, FileAnswers(judge), redactor
        self._blobs, self._folder = cache(blobs), folder
        self._paths, self._writer = places.media, writer
        # By id, and redacted: those that the pages so far have shown.
        self.files: dict[str, FileInfo] = {}
        self._pictures: dict[str, dict[str, bool]] = {"avatar": {}, "emoji": {}}

    def media_for(
        self,
        messages: Iterable[Message] = (),
        documents: Iterable[Document] = (),
        texts: Iterable[str] = (),
    ) -> Media:
        """All are redacted already, so only what a page shows is put into the site."""
        wanted = wanted_by(messages, documents, texts)
        self._add(self._answers.among([id for id in wanted.files if id not in self.files]).values())
        avatars = self._add_pictures("avatar", "avatars", wanted.avatars)
        return Media(self.files, avatars, self._add_pictures("emoji", "emoji", wanted.emoji))

    def canvases(self, channel: str) -> list[FileInfo]:
        found = [file for _, file in self._answers.canvases([channel])]
        self._add(file for file in found if file.id not in self.files)
        return [self.files[file.id] for file in found]

    def write_pages(self, search: SearchIndex, labels: dict[str, str]) -> None:
        """One for each file, and the list of them all. `labels` are of the channels."""
        files = sorted(self.files.values(), key=lambda file: (file.created_at or "", file.id))
        for file in files:
            self._write_page(file, search, labels)

        def values_of(part: PagePart[FileInfo]) -> dict[str, object]:
            return {"media": self.media_for(texts=(f.label for f in part.items)), "labels": labels}

        self._writer.series(Series("files", "files", values_of), reversed(files))

    def _add(self, files: Iterable[FileInfo]) -> None:
        for file in files:
            self.files[file.id] = shown = self._redactor.file(file)
            if not file.sha256:
                continue
            [text] = self._tables.get(FileText, [file.sha256]) or [FileText(file.sha256, 0)]
            folder = addresses.folder_of("files", file.id)
            if text.thumbnail and (path := self._copied(text.thumbnail, folder, "preview")):
                self._paths["thumbnails", file.id] = path
            if (why := self._add_original(shown, file.sha256, text)) is not None:
                self._writer.withheld_files[file.id] = why

    def _add_original(self, file: FileInfo, sha256: str, text: FileText) -> str | None:
        """Returns why not, if it is left out. A canvas has its page, and needs no reason."""
        if text.document:
            return ""
        if self._redactor.text(text.text) != text.text:
            return _HAS_SECRET
        if not (file.searched or file.image_type or text.reason in _WITHOUT_TEXT):
            return _NOT_CHECKED
        folder = f"{addresses.folder_of('files', file.id)}/original"
        if not (path := self._copied(sha256, folder, file.name or file.label)):
            return _HAS_SECRET
        self._paths["originals", file.id] = path
        return None

    def _add_pictures(self, kind: str, folder: str, ids: Sequence[str]) -> set[str]:
        """Returns those that the site has."""
        known = self._pictures[kind]
        known |= (new := {id: False for id in ids if id not in known})
        for kept in self._tables.get(Kept, [id for id in new if id.isprintable()]):
            if kept.kind == kind and kept.sha256:
                name = hashlib.sha256(kept.id.encode()).hexdigest()[:16]
                if path := self._copied(kept.sha256, folder, name):
                    self._paths[folder, kept.id], known[kept.id] = path, True
        return {id for id in ids if known[id]}

    def _copied(self, sha256: str, folder: str, name: str) -> str | None:
        """Its path, or None if its bytes have what must not be published."""
        made_from = sha256, folder, name, self._redactor.fingerprint
        stamp = hashlib.sha256(ascii(made_from).encode()).hexdigest()
        if kept := self._folder.keep(stamp):
            return kept[0]
        with self._blobs().open(sha256) as source:
            if self._redactor.objects_to(source):
                return None
        with self._blobs().open(sha256) as source:
            head = source.read(_HEAD_BYTES)
            self._folder.copy(path := f"{folder}/{_inert_name(name, head)}", head, source, stamp)
        return path

    def _write_page(self, file: FileInfo, search: SearchIndex, labels: dict[str, str]) -> None:
        stem = addresses.of_file(file.id)
        made = dates.micros_of(file.created_at) if file.created_at else 0

        def values_of(part: PagePart[FilePart]) -> dict[str, object]:
            [shown] = part.items
            media = self.media_for(documents=[shown.document], texts=[file.label])
            has_original = ("originals", file.id) in self._paths
            values = {"file": file, "shown": shown, "media": media, "labels": labels}
            return values | {"has_original": has_original}

        parts = self._parts(file)
        self._writer.series(Series(stem, "file", values_of, _as_plain_text, most=1), parts)
        for part in parts:
            if text := part.text or PLAIN.of(part.document):
                place = addresses.of_part(stem, part.number)
                search.add(place, file.channel_id or "", made, file.label, text)

    def _parts(self, file: FileInfo) -> list[FilePart]:
        contents = FileContents(file, "", None)
        if file.sha256:
            kept = self._answers.contents(file.id)
            contents.document = kept.document and self._redactor.document(kept.document)
            text = PLAIN.of(contents.document) if contents.document else kept.text
            contents.text = self._redactor.text(text)
        return [part_of(contents, n + 1) for n in range(part_of(contents, 1).total)]


def _as_plain_text(part: FilePart) -> FilePart:
    return FilePart(part.text or PLAIN.of(part.document), [], part.number, part.total)


def _inert_name(name: str, head: bytes) -> str:
    """With one dot, since some hosts heed every ending. `page.html` becomes `page-html.txt`."""
    stem, dot, ending = name.rpartition(".")
    ending = ending.lower()
    if picture := pictures.media_type(head):
        stem, ending = stem or name, picture.removeprefix("image/").replace("jpeg", "jpg")
    elif not (dot and _INERT_ENDING.fullmatch(ending)) or _LIKE_MARKUP.match(head):
        stem, ending = name, "bin" if b"\0" in head else "txt"
    plain = re.sub(r"[^A-Za-z0-9]+", "-", stem)[-80:].strip("-")
    return f"{plain or 'file'}.{ending}"
