"""Writing the messages of some channels, a few at a time."""

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO, get_args

import msgspec

from highwater.answers.messages import Message, MessageReader
from highwater.coverage.judge import Judge
from highwater.custody import formats, replacing
from highwater.custody.bringing import Bringer
from highwater.custody.formats import Exported, Format
from highwater.custody.matter import Matter
from highwater.errors import InvalidRequest
from highwater.files.blobs import Blobs
from highwater.render import markdown
from highwater.render.markdown import Brought, Markdown
from highwater.tables.messages import Entry
from protocol.errors import Error
from protocol.messages import Progress
from protocol.patterns import lazy_pattern
from runner.operator import Operator
from slackmodel.document import nodes

# Only a message with an address at Slack, or one that shares another, can link to a message.
_MAY_LINK = lazy_pattern(r'\.slack|"shared"')


class Exporter:
    def __init__(
        self, judge: Judge, matter: Matter, operator: Operator, blobs: Callable[[], Blobs]
    ) -> None:
        """`blobs` is called only if there is a file to bring along."""
        self._judge, self._matter, self._operator, self._blobs = judge, matter, operator, blobs
        self._table, self._reader = judge.tables.messages, MessageReader(judge.tables, judge.names)
        self._messages, self._with_messages = 0, set[str]()

    def write(self, format: Format, to: Path | TextIO, *, with_files: bool) -> Exported:
        """A folder of Markdown has its files in any case."""
        if format not in get_args(Format):
            raise InvalidRequest("The format must be jsonl, csv or markdown.")
        if with_files and (not isinstance(to, Path) or replacing.is_stream(to)):
            raise InvalidRequest("Files cannot go to a stream. Name a path with --output.")
        if not isinstance(to, Path):
            self._write_all(format, to, None)
            return self._report(format, {}, None)
        try:
            if replacing.is_stream(to):
                with to.open("a", encoding="utf-8", newline="") as stream:
                    return self.write(format, stream, with_files=False)
            return self._write_files(format, to.resolve(), with_files)
        except OSError as error:
            raise Error(f"Cannot write to {to}: {error.strerror}. Name another place.") from None

    def _write_files(self, format: Format, path: Path, with_files: bool) -> Exported:
        is_folder = format == "markdown"
        beside = path / "coverage.json" if is_folder else Path(f"{path}.coverage.json")
        if is_folder and path.is_file():
            raise InvalidRequest(f"Markdown is a file for each channel, and {path} is no folder.")
        with replacing.Replacement(beside) as new:
            bringer = Bringer(self._judge, self._blobs, new)
            if is_folder:
                self._write_folder(path, new, bringer)
            else:
                # Without the mark, Excel does not read it as UTF-8.
                with new.writing(path, "utf-8-sig" if format == "csv" else "utf-8") as file:
                    self._write_all(format, file, bringer if with_files else None)
            report = self._report(format, new.written(), beside)
            with new.writing(beside) as file:
                file.write(f"{msgspec.json.format(msgspec.json.encode(report)).decode()}\n")
        return report

    def _write_all(self, format: Format, file: TextIO, bringer: Bringer | None) -> None:
        if format == "markdown":
            renderer = Markdown(self._places(lambda channel: "").get)
            for channel, messages in self._by_thread():
                self._write_markdown(channel, [], messages, renderer, file)
                file.write("\n")
            return
        entries = map(self._matter.oldest_first, self._matter.channels)
        messages = self._read(chain.from_iterable(entries))
        if bringer:
            bringer.canvases(self._matter.canvases())
            messages = bringer.along_with(messages)
        (formats.write_csv if format == "csv" else formats.write_jsonl)(messages, file)

    def _write_folder(self, folder: Path, new: replacing.Replacement, bringer: Bringer) -> None:
        known, channels = self._judge.names, self._matter.channels
        names = replacing.names_of({c: known.channel(c) for c in (*known.channels, *channels)})
        for path in {folder / names[channel] for channel in channels} - new.earlier():
            if path.exists():
                raise InvalidRequest(f"{path} is not from an earlier export. Name another folder.")
        canvases = bringer.canvases(self._matter.canvases())
        renderer = Markdown(self._places(names.__getitem__).get, bringer.brought)
        for channel, messages in self._by_thread(even_if_empty=canvases):
            with new.writing(folder / names[channel]) as file:
                own, said = canvases.get(channel, []), bringer.along_with(messages)
                self._write_markdown(channel, own, said, renderer, file)

    def _places(self, file_of: Callable[[str], str]) -> dict[str, str]:
        """By id, the address of each message that a link inside the export leads to."""
        entries = chain.from_iterable(map(self._matter.oldest_first, self._matter.channels))
        rows = self._table.rows(entry.id for entry in entries)
        linking = (id for id, row in rows if _MAY_LINK.search(f"{row.text} {row.contents}"))
        targets = {
            part.message_id
            for message in self._reader.read(linking)
            for part in nodes.walk(message.document)
            if isinstance(part, nodes.Link | nodes.Shared) and part.message_id
        }
        return {
            id: f"{file_of(id.partition(':')[0])}#{markdown.anchor(id)}"
            for id in filter(self._matter.has, targets)
        }

    def _write_markdown(
        self,
        channel: str,
        canvases: Iterable[Brought],
        messages: Iterable[Message],
        renderer: Markdown,
        file: TextIO,
    ) -> None:
        names, row = self._judge.names, self._judge.names.row(channel)
        if (query := self._matter.query) is None:
            texts = dict.fromkeys([row.topic, row.purpose])
            about = [part for text in texts for part in self._reader.parsed(text)]
        else:
            about = nodes.paragraph(["Selected by the query ", nodes.Styled([query], "code"), "."])
        markdown.write_channel(names.label(channel), about, canvases, messages, renderer, file)

    def _by_thread(
        self, even_if_empty: Container[str] = ()
    ) -> Iterator[tuple[str, Iterator[Message]]]:
        """The channels that have messages."""
        for channel in self._matter.channels:
            messages = self._read(self._matter.by_thread(channel))
            if first := next(messages, None):
                yield channel, chain([first], messages)
            elif channel in even_if_empty:
                yield channel, messages

    def _read(self, entries: Iterable[Entry]) -> Iterator[Message]:
        for message in self._reader.read(entry.id for entry in entries):
            self._messages += 1
            self._with_messages.add(message.channel_id)
            if not self._messages % 5_000:
                self._operator.progress(Progress(f"Exported {self._messages:,} messages"), 0)
            yield message

    def _report(self, format: Format, sha256: dict[str, str], beside: Path | None) -> Exported:
        return Exported(
            format=format,
            messages=self._messages,
            channels=len(self._with_messages),
            files=[str(beside.parent / name) for name in sha256] if beside else [],
            coverage_file=str(beside) if beside else None,
            coverage=self._matter.coverage(),
            sha256=sha256,
            query=self._matter.query,
            read_as=self._matter.read_as,
            notes=self._matter.notes,
        )
