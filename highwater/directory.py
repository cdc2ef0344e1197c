"""The names of a connection's channels and people."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

import msgspec
from msgspec import Struct

from connector.cursor import CHANNEL_ID
from highwater.errors import InvalidRequest
from protocol.errors import quoted
from runner.store import Store


class Listing(Struct):
    name: str | None = None
    # The other person, in a direct message.
    user: str | None = None
    created: int | None = None
    previous_names: list[str] | None = None


class _Person(Struct):
    display_name: str | None = None
    real_name: str | None = None
    name: str | None = None


def fold(text: str) -> str:
    """The form in which letter case and the composition of accents make no difference."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFD", text).casefold()
    # Turkish pairs I with a dotless i, and i with a dotted I, so all four must be one letter.
    return unicodedata.normalize("NFC", folded.replace("i\u0307", "i").replace("\u0131", "i"))


class Directory:
    def __init__(self, store: Store, connection: str, more_channels: Iterable[str] = ()) -> None:
        self._store, self._connection = store, connection
        self._people: dict[str, str | None] = {}
        self.channels = {channel: Listing() for channel in more_channels}
        decode = msgspec.json.Decoder(Listing).decode
        self.channels |= {r.key: decode(r.json) for r in store.records.all(connection, "channels")}

    def person(self, user: str) -> str | None:
        if user not in self._people:
            rows = self._store.records.get(self._connection, "users", [user])
            found = msgspec.json.decode(rows[0].json, type=_Person) if rows else _Person()
            self._people[user] = found.display_name or found.real_name or found.name
        return self._people[user]

    def name(self, channel: str) -> str | None:
        """A direct message goes by the other person's name, after an @."""
        listing = self.channels.get(channel) or Listing()
        if listing.user and not listing.name:
            return f"@{self.person(listing.user) or listing.user}"
        return listing.name or None

    def label(self, channel: str) -> str:
        return label(channel, self.name(channel))

    def resolve(self, text: str) -> str:
        """The id of a channel given as an id, `name` or `#name`. An unknown id is let through."""
        given = text.strip()
        if given in self.channels:
            return given
        name = fold(given.removeprefix("#"))
        if not given.startswith("#") and given.upper() in self.channels:
            return given.upper()
        current, former = self._names
        if len(matches := current.get(name) or former.get(name) or []) > 1:
            raise InvalidRequest(f"{quoted(text)} names {', '.join(matches)}. Give one of the ids.")
        if matches or name.upper() in self.channels:
            return matches[0] if matches else name.upper()
        # Decomposed, a wrong accent costs one character and leaves the letter.
        spellings = {unicodedata.normalize("NFD", known): ids[0] for known, ids in current.items()}
        near = get_close_matches(unicodedata.normalize("NFD", name), spellings, n=3)
        could_be_id = CHANNEL_ID.fullmatch(given.upper())
        if could_be_id and (given[1].isdigit() or (given.isupper() and not near)):
            return given.upper()
        hint = f"Did you mean {' or '.join(self.label(spellings[n]) for n in near)}?"
        raise InvalidRequest(
            f"No channel is named {quoted(text)}. "
            + (hint if near else "`highwater coverage --all` lists the channels.")
        )

    @cached_property
    def _names(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        current, former = defaultdict(list), defaultdict(list)
        for channel, listing in sorted(self.channels.items()):
            if name := self.name(channel):
                current[fold(name)].append(channel)
            for name in set(listing.previous_names or ()):
                former[fold(name)].append(channel)
        return current, former


def label(channel: str, name: str | None) -> str:
    return channel if not name else name if name.startswith("@") else f"#{name}"
