"""Writing the messages of some channels, a few at a time."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO, get_args

import msgspec

from highwater import dates
from highwater.answers import threads
from highwater.answers.messages import Message, MessageReader
from highwater.coverage.judge import Judge
from highwater.custody import formats, replacing
from highwater.custody.bringing import Bringer
from highwater.custody.formats import Exported, Format
from highwater.errors import InvalidRequest
from highwater.files.blobs import Blobs
from highwater.render import markdown
from highwater.render.markdown import Brought, Markdown
from highwater.tables.messages import Entry
from protocol.errors import Error
from protocol.messages import Progress
from runner.operator import Operator
from slackmodel.spans import Span


class Exporter:
    def __init__(
        self,
        judge: Judge,
        channels: Sequence[str],
        span: Span,
        operator: Operator,
        blobs: Callable[[], Blobs],
    ) -> None:
        """`blobs` is called only if there is a file to bring along."""
        self._blobs = blobs
        self._judge, self._span, self._operator = judge, span, operator
        self._channels = sorted(channels, key=judge.names.label)
        self._table, self._reader = judge.tables.messages, MessageReader(judge.tables, judge.names)
        self._messages, self._with_messages = 0, set[str]()

    def write(self, format: Format, to: Path | TextIO) -> Exported:
        if format not in get_args(Format):
            raise InvalidRequest("The format must be jsonl, csv or markdown.")
        if not isinstance(to, Path):
            self._write_all(format, to)
            return self._report(format, [], None)
        try:
            if replacing.is_stream(to):
                with to.open("a", encoding="utf-8", newline="") as stream:
                    return self.write(format, stream)
            return self._write_files(format, to.resolve())
        except OSError as error:
            raise Error(f"Cannot write to {to}: {error.strerror}. Name another place.") from None

    def _write_files(self, format: Format, path: Path) -> Exported:
        is_folder = format == "markdown"
        beside = path / "coverage.json" if is_folder else Path(f"{path}.coverage.json")
        if is_folder and path.is_file():
            raise InvalidRequest(f"Markdown is a file for each channel, and {path} is no folder.")
        with replacing.Replacement(beside) as new:
            earlier, written = new.earlier(), [path]
            if is_folder:
                written = self._write_folder(path, new, earlier)
            else:
                # Without the mark, Excel does not read it as UTF-8.
                with new.writing(path, "utf-8-sig" if format == "csv" else "utf-8") as file:
                    self._write_all(format, file)
            report = self._report(format, written, beside)
            with new.writing(beside) as file:
                file.write(f"{msgspec.json.format(msgspec.json.encode(report)).decode()}\n")
        return report

    def _write_all(self, format: Format, file: TextIO) -> None:
        if format == "markdown":
            for channel, messages in self._by_thread():
                self._write_markdown(channel, [], messages, Markdown(), file)
                file.write("\n")
            return
        entries = (self._table.in_channel(channel, self._span) for channel in self._channels)
        write = formats.write_csv if format == "csv" else formats.write_jsonl
        write(self._read(chain.from_iterable(entries)), file)

    def _write_folder(
        self, folder: Path, new: replacing.Replacement, earlier: set[Path]
    ) -> list[Path]:
        known = self._judge.names
        names = replacing.names_of(
            {c: known.channel(c) for c in (*known.channels, *self._channels)}
        )
        for path in {folder / names[channel] for channel in self._channels} - earlier:
            if path.exists():
                raise InvalidRequest(f"{path} is not from an earlier export. Name another folder.")
        bringer, written = Bringer(self._judge, self._blobs, new), []
        canvases = bringer.canvases(self._channels)
        renderer = Markdown(partial(self._place_of, names), bringer.brought)
        for channel, messages in self._by_thread(even_if_empty=canvases):
            written.append(folder / names[channel])
            with new.writing(written[-1]) as file:
                own, said = canvases.get(channel, []), bringer.along_with(messages)
                self._write_markdown(channel, own, said, renderer, file)
        return written + bringer.written

    def _place_of(self, files: Mapping[str, str], message_id: str) -> str | None:
        """The heading of the day on which its thread began. `files` has each channel's name."""
        wanted = threads.target(message_id)
        is_exported = wanted.channel in self._channels
        if not (is_exported and self._span.since <= wanted.sent < self._span.until):
            return None
        [entry] = self._table.at(wanted.channel, wanted.sent)
        return f"{files[wanted.channel]}#{dates.day(entry.parent or entry.sent)}"

    def _write_markdown(
        self,
        channel: str,
        canvases: Iterable[Brought],
        messages: Iterable[Message],
        renderer: Markdown,
        file: TextIO,
    ) -> None:
        names, row = self._judge.names, self._judge.names.row(channel)
        about = [
            part
            for text in dict.fromkeys([row.topic, row.purpose])
            for part in self._reader.parsed(text)
        ]
        markdown.write_channel(names.label(channel), about, canvases, messages, renderer, file)

    def _by_thread(
        self, even_if_empty: Container[str] = ()
    ) -> Iterator[tuple[str, Iterator[Message]]]:
        """The channels that have messages."""
        for channel in self._channels:
            entries = heapq.merge(
                self._table.in_channel(channel, self._span, "top_level"),
                self._table.replies(channel, self._span),
                key=lambda entry: entry.parent or entry.sent,
            )
            messages = self._read(entries)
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

    def _report(self, format: Format, written: Sequence[Path], beside: Path | None) -> Exported:
        return Exported(
            format,
            self._messages,
            len(self._with_messages),
            list(map(str, written)),
            str(beside) if beside else None,
            self._judge.summary(self._channels, self._span),
        )
