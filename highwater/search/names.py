"""The names of a connection's channels and people."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

from msgspec import Struct

from connector.interface import MessagesCursor
from highwater.connection import Connection
from highwater.errors import InvalidRequest
from highwater.search import stored
from highwater.visibility import Visibility
from highwater.wording import label
from protocol.errors import quoted
from runner.store import Store
from slackmodel import markup
from slackmodel.records import CHANNEL_ID

# The stream that has the name behind each kind of mention.
NAMED_IN = {"@": "users", "#": "channels", "^": "user_groups"}
Kind = Literal[
    "public", "private", "direct_message", "group_message", "file_conversation", "unknown"
]
_CHANNEL_MENTION = re.compile(r"<#([^<>|]*)(?:\|[^<>]*)?>")
_WITHHELD = "withheld"


class _Channel(Struct, frozen=True):
    name: str | None = None
    # The other person, in a direct message.
    user: str | None = None
    created: int | None = None
    previous_names: list[str] | None = None
    topic: str | None = None
    purpose: str | None = None
    is_archived: bool | None = None
    is_channel: bool | None = None
    is_private: bool | None = None
    is_group: bool | None = None
    is_im: bool | None = None
    is_mpim: bool | None = None

    @property
    def file_title(self) -> str | None:
        """Slack names the comments on a canvas or a list `FC:<file id>:<title>`."""
        prefix, _, title = (self.name or "").partition(":")[2].partition(":")
        return markup.unescaped(title) or prefix if (self.name or "").startswith("FC:") else None

    def kind(self, channel: str) -> Kind:
        return "file_conversation" if self.file_title else self.audience(channel)

    def audience(self, channel: str) -> Kind:
        """slackdump's conversion of an export denies every kind, and so tells nothing."""
        if self.is_mpim:
            return "group_message"
        if self.is_im or channel.startswith("D"):
            return "direct_message"
        if self.is_private or self.is_group:
            return "private"
        is_public = self.name and self.is_channel is not False and channel.startswith("C")
        return "public" if is_public else "unknown"


_UNNAMED = _Channel()


class Person(Struct, gc=False):
    display_name: str | None = None
    real_name: str | None = None
    name: str | None = None
    email: str | None = None
    is_stranger: bool | None = None

    @property
    def shown(self) -> str | None:
        return self.display_name or self.real_name or self.name


decode_person, _decode_channel = stored.decoder(Person), stored.decoder(_Channel)


def fold(text: str) -> str:
    """The form in which letter case and the composition of accents make no difference."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFD", text).casefold()
    # Turkish pairs I with a dotless i, and i with a dotted I, so all four must be one letter.
    return unicodedata.normalize("NFC", folded.replace("i\u0307", "i").replace("\u0131", "i"))


class Names:
    """It knows every channel that the store or the `cursor` has heard of, and that is visible."""

    def __init__(
        self,
        store: Store,
        connection: str,
        cursor: MessagesCursor | None = None,
        visibility: Visibility | None = None,
    ) -> None:
        self._store, self._connection = store, connection
        self._people: dict[str, str | None] = {}
        # Without a cursor the store may be a reference server's, which lacks our index.
        self.with_messages = set(store.records.resources(connection, "messages") if cursor else ())
        heard_of = [*cursor.observed, *cursor.ledger.channels] if cursor else []
        self.channels = dict.fromkeys([*heard_of, *self.with_messages], _UNNAMED)
        rows = store.records.all(connection, "channels")
        self.channels |= {row.key: _decode_channel(row.key, row.json) for row in rows}
        self._unlisted = cursor.ledger.unlisted if cursor and not visibility else []
        self._visibility = visibility
        # Their names are only for keeping them out of answers.
        self.withheld = {c: self.channel(c) for c in self.channels if not self.is_visible(c)}
        for channel in self.withheld:
            del self.channels[channel]

    @property
    def is_limited(self) -> bool:
        return self._visibility is not None

    def is_visible(self, channel: str) -> bool:
        if not (shown := self._visibility) or channel in shown.channels:
            return True
        return shown.public and self.record(channel).audience(channel) == "public"

    def masked(self, text: str) -> str:
        """Slack's markup, without the name and the id in a mention of a withheld channel."""
        if not self.is_limited:
            return text
        return _CHANNEL_MENTION.sub(
            lambda m: m[0] if self.is_visible(m[1]) else f"#{_WITHHELD}", text
        )

    def readable(self, text: str) -> str:
        return markup.readable(text, self.behind_mention)

    def marked_up(self, text: str) -> str:
        return markup.with_names(self.masked(text), self.behind_mention)

    def record(self, channel: str) -> _Channel:
        return self.channels.get(channel, _UNNAMED)

    def learn(self, names: Mapping[str, str | None]) -> None:
        """The names that a backup gives, for the channels that the store has no record of."""
        for channel, name in names.items():
            if self.channels.get(channel, _UNNAMED) == _UNNAMED:
                self.channels[channel] = _Channel(name)

    def person(self, user: str) -> str | None:
        if user not in self._people:
            self.load_people([user])
        return self._people[user]

    def load_people(self, users: Iterable[str]) -> None:
        """In one go, for those that `person` will be asked about."""
        self._people |= (unknown := dict.fromkeys(set(users) - self._people.keys()))
        for row in self._store.records.get(self._connection, "users", list(unknown)):
            self._people[row.key] = decode_person(row.key, row.json).shown

    def channel(self, channel: str) -> str | None:
        """A direct message goes by the other person's name, after an @."""
        record = self.record(channel)
        if record.user and not record.name:
            return f"@{self.person(record.user) or record.user}"
        return record.file_title or record.name or None

    def label(self, channel: str) -> str:
        return label(channel, self.channel(channel))

    def behind_mention(self, sign: str, key: str) -> str | None:
        """As the renderer of Slack's markup asks for it."""
        if sign == "#" and not self.is_visible(key):
            return _WITHHELD
        if sign != "^":
            return self.person(key) if sign == "@" else self.channel(key)
        return self._group_handles.get(key)

    def created(self, channel: str) -> int:
        """In seconds; zero if it is not known."""
        return self.record(channel).created or 0

    def resolve_all(self, texts: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self.resolve, texts)))

    def resolve(self, text: str, *, may_be_new: bool = True) -> str:
        """The id of a channel given as an id, `name` or `#name`. An unknown id `may_be_new`."""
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
        if name in map(fold, self._unlisted):
            raise InvalidRequest(
                f"An export has a folder named {quoted(text)} that its index does not list, so its "
                "messages were not imported. `highwater gaps` says more."
            )
        # Decomposed, a wrong accent costs one character and leaves the letter.
        spellings = {unicodedata.normalize("NFD", known): ids[0] for known, ids in current.items()}
        near = get_close_matches(unicodedata.normalize("NFD", name), spellings, n=3)
        could_be_id = may_be_new and not self.is_limited and CHANNEL_ID.fullmatch(given.upper())
        if could_be_id and (given[1].isdigit() or (given.isupper() and not near)):
            return given.upper()
        hint = f"Did you mean {' or '.join(self.label(spellings[n]) for n in near)}?"
        among = " among those that the owner shows here" if self.is_limited else ""
        raise InvalidRequest(
            f"No channel is named {quoted(text)}{among}. "
            + (hint if near else "`highwater channels` lists them.")
        )

    @cached_property
    def _group_handles(self) -> dict[str, str | None]:
        rows = self._store.records.all(self._connection, "user_groups")
        return {row.key: stored.decode_fields(row.key, row.json).get("handle") for row in rows}

    @cached_property
    def _names(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        current, former = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for channel, record in sorted(self.channels.items()):
            # A canvas that is titled like a channel must not make that name ambiguous.
            if name := self.channel(channel):
                (former if record.file_title else current)[fold(name)].append(channel)
            for name in set(record.previous_names or ()):
                former[fold(name)].append(channel)
        return current, former


def read_names(store: Store, connection: Connection) -> Names:
    return Names(store, connection.id, connection.cursor(store))


def resolve_in_any(connections: Sequence[Names], text: str) -> list[str]:
    """The ids of the channels that go by it. There must be one."""
    found, errors = [], []
    for names in connections:
        try:
            found.append(names.resolve(text, may_be_new=False))
        except InvalidRequest as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found
