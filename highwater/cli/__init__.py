"""The `highwater` command. Each command parses its words, calls `Highwater` and prints."""

from highwater.cli.commands import main

__all__ = ["main"]
