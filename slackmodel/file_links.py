"""What Slack's description of a file says about downloading it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from protocol.patterns import lazy_pattern
from protocol.redaction import without_url_tokens
from slackmodel import timestamps

# The modes of the files that people go on editing under one id.
EDITABLE_MODES = ("quip", "canvas", "list")
_TOKEN = lazy_pattern(r"[?&]((?:t|token)=xox[\w.%-]+)", re.ASCII)


class FileLink(Struct, frozen=True):
    """One copy of a file's description. It holds a secret, and so is never stored or shown."""

    # Without its token.
    url: str
    # As the link has it, like `t=xoxe-…`. Only the links of an export have one.
    token: str = ""
    # The time that its export is as new as. Zero if it is from no export.
    exported: int = 0
    mode: str | None = None
    size: int | None = None
    is_external: bool = False
    edited: int = 0

    def __repr__(self) -> str:
        return f"FileLink({self.url!r})"

    def with_token(self, token: str) -> str:
        return f"{self.url}{'&' if '?' in self.url else '?'}{token}"


def token_in(url: str | None) -> str:
    return found[1] if (found := _TOKEN.search(url or "")) else ""


def link_of(file: dict[str, Any], url: str | None = None, exported: int = 0) -> FileLink:
    """`url` serves if the description has none."""
    urls = file.get("url_private_download"), file.get("url_private"), url
    address = next((it for it in urls if it and isinstance(it, str)), "")
    mode, size = file.get("mode"), file.get("size")
    times = (file.get(name) for name in ("updated", "edit_timestamp", "timestamp"))
    return FileLink(
        without_url_tokens(address.encode(errors="replace")).decode(),
        token_in(address),
        exported,
        mode if isinstance(mode, str) else None,
        size if isinstance(size, int) else None,
        mode == "external" or file.get("is_external") is True,
        max(timestamps.parse(str(time)) or 0 for time in times),
    )


def links_in(message: dict[str, Any], id: str) -> Iterator[FileLink]:
    """Of one of its own files, or of a file of a message that it shares.

    An app can write any address into an attachment, so it counts only if it names the file.
    """
    yield from (link_of(file) for file in _objects(message.get("files")) if file.get("id") == id)
    names_the_file = re.compile(rf"https?://[^/?#]+/files-pri/\w+-{re.escape(id)}/")
    for attachment in _objects(message.get("attachments")):
        for file in _objects(attachment.get("files")):
            if file.get("id") == id:
                link = link_of(file)
                is_its_own = names_the_file.match(link.url) and "/../" not in unquote(link.url)
                if is_its_own or link.is_external or not link.url:
                    yield link


def _objects(value: object) -> list[dict[str, Any]]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
