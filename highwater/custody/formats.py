"""What an export is written in, and what it reports."""

import csv
from collections.abc import Iterable
from typing import Literal, TextIO

import msgspec
from msgspec import Struct

from highwater.answers.messages import Message
from highwater.coverage.reports import CoverageSummary
from highwater.render.text import files, lost_blocks, reactions
from protocol.lines import escape_separators
from protocol.patterns import lazy_pattern

Format = Literal["jsonl", "csv", "markdown"]
CSV_COLUMNS = (
    *("id", "sent_at", "channel_id", "channel", "user_id", "user", "thread_id"),
    *("text", "attachments", "files", "links", "reactions", "permalink"),
)
# Spreadsheets skip spaces before a formula, and some take the full-width signs too.
_FORMULA = lazy_pattern(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_CONTROL = lazy_pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Exported(Struct):
    format: Format
    messages: int
    # How many had a message.
    channels: int
    # The paths that were written, and that of this report. None if it went to a stream.
    files: list[str]
    coverage_file: str | None
    coverage: CoverageSummary
    # Of each of `files`, by its path from the report's folder.
    sha256: dict[str, str]
    query: str | None
    # How the query was read, and where that may not be how it was meant.
    read_as: str | None
    notes: list[str]


def write_jsonl(messages: Iterable[Message], file: TextIO) -> None:
    encode = msgspec.json.Encoder().encode
    file.writelines(f"{escape_separators(encode(message)).decode()}\n" for message in messages)


def write_csv(messages: Iterable[Message], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(CSV_COLUMNS)
    writer.writerows(map(_as_text, _cells(message)) for message in messages)


def _cells(m: Message) -> tuple[str | None, ...]:
    """In the order of the columns."""
    thread = m.thread_ts and f"{m.channel_id}:{m.thread_ts}"
    attachments = "\n".join([*m.attachment_texts, *lost_blocks(m)])
    return (
        *(m.id, m.sent_at, m.channel_id, m.channel_name, m.user_id, m.user_name, thread),
        *(m.display_text, attachments, "\n".join(files(m))),
        *("\n".join(m.links), "\n".join(reactions(m)), m.permalink),
    )


def _as_text(cell: str | None) -> str:
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], cell or "")
    return f"'{text}" if _FORMULA.match(text) else text
