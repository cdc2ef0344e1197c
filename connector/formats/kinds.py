"""Telling the formats apart by their content."""

from pathlib import Path

from connector.archive.layout import DATABASE
from connector.formats import chunks, dump, export
from connector.formats.stated import Format
from connector.formats.tree import Tree, refusal

READERS = {"export": export, "dump": dump, "chunks": chunks}
EXPECTED = "Give a Slack export, as a ZIP or a folder, or what slackdump wrote."


def recognise(tree: Tree) -> Format:
    names = {entry.name[-1] for entry in tree.entries}
    has_index = not names.isdisjoint(export.INDEXES)
    if has_index and any(map(export.is_day_file, tree.entries)):
        return "export"
    if any(map(chunks.is_chunk_file, tree.entries)):
        return "chunks"
    if any(map(dump.is_conversation, tree.entries)):
        return "dump"
    if DATABASE in names:
        raise refusal(tree.path, f"it has a {DATABASE} inside. Name that, unpacked if need be.")
    if any(name.endswith((".html", ".htm", ".txt")) for name in names):
        raise refusal(tree.path, f"it holds HTML or text, and no messages in JSON. {EXPECTED}")
    if has_index:
        return "export"  # of a time in which nothing was said
    if any(map(export.is_day_file, tree.entries)):
        raise refusal(tree.path, "it has day files, but no channels.json. Give the whole export.")
    raise refusal(tree.path, f"it holds no Slack messages. {EXPECTED}")


def check_is_one(tree: Tree) -> None:
    """Exports that lie side by side have a window each, so they must not be read as one."""
    places = {
        entry.name[:-1]
        for entry in tree.entries
        if entry.name[-1] in export.INDEXES
        or dump.is_conversation(entry)
        or chunks.is_chunk_file(entry)
    }
    roots = {place[:-2] if place[-2:-1] == ("teams",) else place for place in places}
    if len({root for root in roots if "attachments" not in root[-1:]}) > 1:
        raise refusal(tree.path, "it holds several exports. Name each of them.")


def unrelated(path: Path) -> Exception:
    return refusal(path, f"it is neither a ZIP nor a database. {EXPECTED}")
