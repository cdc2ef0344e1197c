"""Plain values to try the policy on. No archive, no SQLite."""

from connector.policy.history import Fetch
from connector.policy.items import ARCHIVE, CHUNK, resolve
from connector.policy.receipts import WHOLE, Basis, Mark, Slice
from slackmodel.copies import PLACEHOLDER, Copy, CopyOrigin
from slackmodel.payloads import Unreadable
from slackmodel.records import Data
from slackmodel.timestamps import END


class Note(Data):
    stream = "messages"

    text: str

    def last_event(self):
        """`b@7` was edited at 7."""
        return int(self.text.partition("@")[2] or 0)


class Like(Data):
    stream = "likes"
    removable = True


EVERYTHING = Slice({"messages": WHOLE, "likes": WHOLE})


def row(at, chunk, text, likes="", archive="main"):
    """`likes` are one letter each, and end in … if the list is cut off."""
    return at, archive, chunk, text, likes


def decode(at, text, likes):
    if text == "unreadable":
        raise Unreadable
    if text == "placeholder":
        return PLACEHOLDER
    records = [Note(f"{at}", text), *(Like(f"{at}:{who}") for who in likes.rstrip("…"))]
    return Copy(records, (f"{at}",) if likes.endswith("…") else ())


def item(*rows, times=None):
    """A row was fetched at its chunk's number, unless `times` has a time for it."""

    def origin(row):
        place = row[ARCHIVE], row[CHUNK]
        return CopyOrigin(*place, *(times or {}).get(place, (row[CHUNK], True)))

    return resolve(list(rows), decode, origin)


def marks(**chunks):
    return {archive: Mark(chunk, "seal") for archive, chunk in chunks.items()}


def basis(chunk, part=EVERYTHING, **others):
    return Basis(part, marks(main=chunk, **others), fetched=chunk)


def fetch(at, oldest=None, newest=None, *, kind="bounded", since=0, ending="final", **more):
    return Fetch(kind, since, at, END, at, oldest, newest or oldest, ending, **more)


def told(changes):
    """Each note's text, `+key` for a like and `-key` for a deletion."""
    return [
        f"-{c.record.id}" if not isinstance(c, Data) else getattr(c, "text", f"+{c.id}")
        for c in changes
    ]
