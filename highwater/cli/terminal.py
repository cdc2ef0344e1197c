"""Printing. Whatever came from outside is shown as text, never obeyed."""

import json
import re
import sys
from functools import cache
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

Span = str | tuple[str, str]

# Control characters, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*spans: Span, error: bool = False) -> None:
    """One line. A span is text, or text and a Rich style."""
    styled = [(span, "") if isinstance(span, str) else span for span in spans]
    stream = sys.stderr if error else sys.stdout
    if stream.isatty():
        from rich.text import Text

        line = Text.assemble(*((safe(text), style) for text, style in styled))
        console(error).print(line, soft_wrap=True)
    else:
        print("".join(safe(text) for text, _ in styled).rstrip(), file=stream, flush=error)


def say_json(value: object) -> None:
    """ASCII only, so that it is as safe on a terminal as the plain output."""
    print(json.dumps(msgspec.to_builtins(value)))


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
