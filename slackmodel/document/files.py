"""What a message shows of a file."""

from collections.abc import Iterator
from html.parser import HTMLParser

from protocol.patterns import lazy_pattern
from slackmodel.document import loose, markup
from slackmodel.document.loose import Json
from slackmodel.document.nodes import SharedFile

_PREVIEWS = ("plain_text", "preview_plain_text", "preview", "alt_txt")
# Their `preview` is HTML. A snippet's is its own text, even if that is HTML.
_WITH_HTML = ("post", "space", "docs", "quip", "email")
_BREAKS = lazy_pattern(r"p|div|br|h\d|li|tr|pre|blockquote")


def shared_file(file: Json) -> SharedFile:
    if loose.text(file, "mode") in _WITH_HTML:
        file = file | {"preview": _HtmlText().of(loose.text(file, "preview"))}
    spoken = loose.object_of(loose.object_of(file.get("transcription")).get("preview"))
    title, previews, seen = markup.unescaped(loose.text(file, "title")), list(_email_head(file)), ""
    # An email's previews are each the start of its whole text.
    for text in (*(loose.text(file, key) for key in _PREVIEWS), loose.text(spoken, "content")):
        if (letters := "".join(text.split())) not in seen:
            previews.append(text)
            seen += letters
    return SharedFile(
        id=loose.text(file, "id") or None,
        name=loose.text(file, "name") or None,
        title=title or None,
        preview="\n".join(previews) or None,
    )


def _email_head(file: Json) -> Iterator[str]:
    for key in ("from", "to", "cc", "attachments"):
        parts = (
            (loose.text(it, k) for k in ("name", "address", "filename"))
            for it in loose.objects(file.get(key))
        )
        if named := ", ".join(" ".join(filter(None, part)) for part in parts):
            yield f"{key.capitalize()}: {named}"
    if (subject := loose.text(file, "subject")) and subject != loose.text(file, "title"):
        yield f"Subject: {subject}"


class _HtmlText(HTMLParser):
    def of(self, html: str) -> str:
        self._pieces, self._is_shown, self._address = list[str](), True, ""
        # For each list that is open, the number of its last item; None if it has bullets.
        self._lists: list[int | None] = []
        # The parser raises on some of these, and a browser takes them all for comments.
        self.feed(html.replace("<![", "<!"))
        self.close()
        return "\n".join(filter(None, map(str.rstrip, "".join(self._pieces).split("\n"))))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_shown = tag not in ("style", "script")
        self._separate(tag)
        if tag == "a":
            self._address = dict(attrs).get("href") or ""
        elif tag in ("ol", "ul"):
            self._lists.append(0 if tag == "ol" else None)
        elif tag == "li" and self._lists:
            last = self._lists.pop()
            self._pieces.append(
                "  " * min(len(self._lists), 8) + ("• " if last is None else f"{last + 1}. ")
            )
            self._lists.append(None if last is None else last + 1)

    def handle_endtag(self, tag: str) -> None:
        self._is_shown = True
        if tag == "a" and self._address not in ("", *self._pieces[-1:]):
            self._pieces.append(f" ({self._address})")
        self._address = "" if tag == "a" else self._address
        del self._lists[len(self._lists) - (tag in ("ol", "ul")) :]
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        self._pieces.append(data if self._is_shown else "")

    def _separate(self, tag: str) -> None:
        if _BREAKS.fullmatch(tag) or tag in ("td", "th"):
            self._pieces.append("\n" if _BREAKS.fullmatch(tag) else " ")
