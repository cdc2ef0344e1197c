"""What a message shows of a file."""

import re
from html.parser import HTMLParser

from slackmodel.document import loose, markup
from slackmodel.document.loose import Json
from slackmodel.document.nodes import SharedFile

_PREVIEWS = ("subject", "plain_text", "preview_plain_text", "preview", "alt_txt")
# Their `preview` is HTML. A snippet's is its own text, even if that is HTML.
_WITH_HTML = ("post", "space", "docs", "quip", "email")
_BREAKS = re.compile(r"p|div|br|h\d|li|tr|pre|blockquote")


def shared_file(file: Json) -> SharedFile:
    if loose.text(file, "mode") in _WITH_HTML:
        file = file | {"preview": _HtmlText().of(loose.text(file, "preview"))}
    spoken = loose.object_of(loose.object_of(file.get("transcription")).get("preview"))
    found = [*(loose.text(file, key) for key in _PREVIEWS), loose.text(spoken, "content")]
    # An email's sender, recipients and attachments.
    for part in (
        p for key in ("from", "to", "cc", "attachments") for p in loose.objects(file.get(key))
    ):
        names = (loose.text(part, key) for key in ("name", "address", "filename"))
        found.append(" ".join(filter(None, names)))
    # An email's previews are each the start of its whole text.
    words = ["".join(text.split()) for text in found]
    previews = [
        text
        for n, text in enumerate(found)
        if not any(words[n] in w for w in ["", *words[: min(n, len(_PREVIEWS))]])
    ]
    return SharedFile(
        id=loose.text(file, "id") or None,
        name=loose.text(file, "name") or None,
        title=markup.unescaped(loose.text(file, "title")) or None,
        preview="\n".join(previews) or None,
    )


class _HtmlText(HTMLParser):
    def of(self, html: str) -> str:
        self._pieces, self._is_shown = list[str](), True
        # The parser raises on some of these, and a browser takes them all for comments.
        self.feed(html.replace("<![", "<!"))
        self.close()
        return "\n".join(filter(None, map(str.strip, "".join(self._pieces).split("\n"))))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._is_shown = tag not in ("style", "script")
        self._separate(tag, "• " if tag == "li" else "")

    def handle_endtag(self, tag: str) -> None:
        self._is_shown = True
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        self._pieces.append(data if self._is_shown else "")

    def _separate(self, tag: str, marker: str = "") -> None:
        self._pieces.append(
            f"\n{marker}" if _BREAKS.fullmatch(tag) else " " * (tag in ("td", "th"))
        )
