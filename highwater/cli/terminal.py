"""Printing. Whatever came from outside is shown as text, never obeyed."""

import io
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, TextIO, cast

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_Styled = tuple[str, str]
Piece = str | _Styled
_NARROWEST = 40
_pending: list[Callable[[], None]] = []

# Control characters, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
    _clear_the_way()
    styled = [(safe(s), "") if isinstance(s, str) else (safe(s[0]), s[1]) for s in pieces]
    stream = sys.stderr if error else sys.stdout
    columns = width() if stream.isatty() else None
    for line in _wrapped(styled, columns, hang) if columns and hang is not None else [styled]:
        if stream.isatty():
            from rich.text import Text

            console(error).print(Text.assemble(*line), soft_wrap=True)
        else:
            print("".join(text for text, _ in line).rstrip(), file=stream, flush=error)


def say_json(value: object) -> None:
    _clear_the_way()
    print(_json(value))


def stream_json(data: Iterable[object], **rest: object) -> None:
    """An object that has `data` first."""
    _clear_the_way()
    sys.stdout.write('{"data": [')
    sys.stdout.writelines(f"{', ' * bool(n)}{_json(item)}" for n, item in enumerate(data))
    print(f"], {_json(rest)[1:]}")


def data_stream() -> TextIO:
    """stdout in UTF-8, whatever the locale. On a terminal it is made safe."""
    if sys.stdout.isatty():
        return cast(TextIO, _SafeLines())
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", newline="")
    return sys.stdout


def on_stderr(wanted: bool) -> AbstractContextManager[object]:
    sys.stdout.flush()
    return redirect_stdout(sys.stderr) if wanted else nullcontext()


def before_next_line(action: Callable[[], None]) -> None:
    """So that a progress bar can leave the screen."""
    _pending[:] = [action]


def cells(text: str) -> int:
    """Its width on the screen."""
    from rich.cells import cell_len

    return cell_len(safe(text))


def cell(text: str, width: int) -> str:
    """Cut or padded to a width on the screen."""
    from rich.cells import cell_len, set_cell_size

    text = safe(text)
    return (
        set_cell_size(text, width)
        if cell_len(text) <= width
        else set_cell_size(text, width - 1) + "…"
    )


@cache
def console(error: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=error, markup=False, highlight=False, emoji=False)


class _SafeLines(io.TextIOBase):
    def write(self, text: str) -> int:
        _clear_the_way()
        return sys.stdout.write("\n".join(map(safe, text.replace("\r\n", "\n").split("\n"))))


def _clear_the_way() -> None:
    while _pending:
        _pending.pop()()


def _json(value: object) -> str:
    """ASCII only, so that it is as safe on a terminal as the plain output."""
    return json.dumps(msgspec.to_builtins(value))


def _wrapped(pieces: Sequence[_Styled], columns: int, hang: int) -> Iterator[list[_Styled]]:
    """A word that is longer than a line is left for the terminal to fold."""
    from rich.cells import cell_len

    text = "".join(text for text, _ in pieces).rstrip()
    starts, used = [0], 0
    for word in _words().finditer(text):
        if used > hang and used + cell_len(word[0].rstrip()) > columns:
            starts.append(word.start())
            used = hang
        used += cell_len(word[0])
    for start, end in pairwise([*starts, len(text)]):
        end = start + len(text[start:end].rstrip())
        line, at = [(" " * hang * bool(start), "")], 0
        for part, style in pieces:
            line.append((part[max(start - at, 0) : max(end - at, 0)], style))
            at += len(part)
        yield line


@cache
def _words() -> re.Pattern[str]:
    """Each with the spaces after it. Chinese and Japanese break anywhere but before punctuation."""
    wide = "\u3040-\u9fff"
    return re.compile(f" *(?:[{wide}][\u3001\u3002\u300d\uff01\uff09\uff1f]*|[^ {wide}]+) *")
