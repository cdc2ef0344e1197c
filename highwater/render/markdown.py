"""A channel as Markdown. Whatever people wrote stays text: no HTML, image, link or heading."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TextIO

from highwater.answers.messages import Message
from highwater.render.text import files, reactions
from highwater.wording import count

# An underscore inside a word is no emphasis, so identifiers stay readable.
_MARK = re.compile(r"[\\`*~\[<|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=-]))")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def write_channel(label: str, messages: Iterable[Message], file: TextIO) -> None:
    """Replies come straight after their parent, and are quoted below it."""
    file.write(f"# {_inline(label)}\n")
    day = None
    for _, thread in groupby(messages, lambda message: message.thread_ts or message.ts):
        first = next(thread)
        if first.sent_at[:10] != day:
            day = first.sent_at[:10]
            file.write(f"\n## {day}\n")
        if first.is_reply:
            file.write("\n*Replies to a message that is not in this file:*\n")
        absent = first.reply_count or 0
        for message in chain([first], thread):
            mark = "> " if message.is_reply else ""
            file.write("\n" + "  \n".join(mark + line for line in _lines(message, day)) + "\n")
            absent -= 1 if message.is_reply else 0
        if absent > 0:
            file.write(
                f"\n*{count(absent, 'more reply is', 'more replies are')} not in this file.*\n"
            )


def _lines(message: Message, day: str | None) -> Iterator[str]:
    time = message.sent_at[:16].replace("T", " ").removeprefix(f"{day} ") + " UTC"
    time = f"[{time}]({message.permalink})" if message.permalink else time
    yield f"**{_inline(message.author)}** {time}{' (edited)' * bool(message.edited_ts)}"
    texts = [
        message.display_text,
        *(f"Attachment: {text}" for text in message.attachment_texts),
        *(f"File: {file}" for file in files(message)),
        *(f"Not in the archive: {kind}" for kind in message.lost_blocks),
        *(f"Link: {address}" for address in message.links),
        *(f"Reaction: {reaction}" for reaction in reactions(message)),
    ]
    for line in "\n".join(texts).strip().expandtabs(4).splitlines():
        # Spaces that do not break keep an indent or an empty line from being Markdown's own.
        indent = "\u00a0" * (len(line) - len(line.lstrip(" ")))
        yield indent + _BLOCK_START.sub(r"\1\\", _inline(line)) or "\u00a0"


def _inline(text: str) -> str:
    return _MARK.sub(r"\\\g<0>", _CONTROL.sub(" ", text).strip())
