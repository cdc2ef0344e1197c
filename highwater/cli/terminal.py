"""Printing. Whatever came from outside is shown as text, never obeyed."""

import io
import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, TextIO, cast

import msgspec

from protocol.patterns import lazy_pattern

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | tuple[str, str]
_NARROWEST = 40
# What has to leave the screen before anything is printed: a progress bar.
until_next_line = ExitStack()

# Control characters, line separators, direction overrides and lone surrogates.
_UNSAFE = lazy_pattern("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# With the spaces after it. Chinese and Japanese break anywhere but before punctuation.
_WORD = " *(?:[\u3040-\u9fff][\u3001\u3002\u300d\uff01\uff09\uff1f]*|[^ \u3040-\u9fff]+) *"


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def width() -> int | None:
    """None for output that goes to another program, unless COLUMNS is set."""
    columns = shutil.get_terminal_size((80 * sys.stdout.isatty(), 0)).columns
    return max(columns, _NARROWEST) if columns else None


def say(*pieces: Piece, error: bool = False, hang: int | None = 2) -> None:
    """One line. A piece is text, or text and a Rich style.

    On a terminal a long one is broken between words, and goes on at the indent `hang`. With None
    it stays whole, so that it can be pasted.
    """
    until_next_line.close()
    styled = [(safe(s), "") if isinstance(s, str) else (safe(s[0]), s[1]) for s in pieces]
    stream = sys.stderr if error else sys.stdout
    if not stream.isatty():
        print("".join(text for text, _ in styled).rstrip(), file=stream, flush=error)
        return
    from rich.text import Text

    whole, columns = Text.assemble(*styled), width()
    breaks = list(_breaks(whole.plain, columns, hang)) if columns and hang is not None else []
    for number, line in enumerate(whole.divide(breaks)):
        line.rstrip()
        line.pad_left(hang if hang and number else 0)
        console(error).print(line, soft_wrap=True)


def say_json(value: object) -> None:
    until_next_line.close()
    print(_json(value))


def stream_json(data: Iterable[object], **rest: object) -> None:
    """An object that has `data` first."""
    until_next_line.close()
    sys.stdout.write('{"data": [')
    sys.stdout.writelines(f"{', ' * bool(n)}{_json(item)}" for n, item in enumerate(data))
    print(f"], {_json(rest)[1:]}")


def data_stream() -> TextIO:
    """stdout in UTF-8, whatever the locale. On a terminal it is made safe."""
    if sys.stdout.isatty():
        return cast(TextIO, _SafeLines())
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", newline="")
    return sys.stdout


def cells(text: str) -> int:
    """Its width on the screen."""
    from rich.cells import cell_len

    return cell_len(safe(text))


def cell(text: str, width: int) -> str:
    """Cut or padded to a width on the screen."""
    from rich.cells import set_cell_size

    is_cut = cells(text) > width
    return set_cell_size(safe(text), width - is_cut) + "…" * is_cut


@cache
def console(error: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=error, markup=False, highlight=False, emoji=False)


class _SafeLines(io.TextIOBase):
    def write(self, text: str) -> int:
        until_next_line.close()
        return sys.stdout.write("\n".join(map(safe, text.replace("\r\n", "\n").split("\n"))))


def _json(value: object) -> str:
    """ASCII only, so that it is as safe on a terminal as the plain output."""
    return json.dumps(msgspec.to_builtins(value))


def _breaks(text: str, columns: int, hang: int) -> Iterator[int]:
    """Where new lines begin. Rich would also break a long link, which the terminal can fold."""
    used = 0
    for word in re.finditer(_WORD, text.rstrip()):
        if used > hang and used + cells(word[0].rstrip()) > columns:
            yield word.start()
            used = hang
        used += cells(word[0])
