"""The names of a connection's channels and people, and which channels may be shown."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property

from highwater.connection import Visibility
from highwater.errors import InvalidRequest
from highwater.index import conditions
from highwater.index.conditions import Condition
from highwater.tables import Tables
from highwater.tables.rows import (
    Account,
    Channel,
    ChannelAccount,
    MessageCount,
    Person,
    UserGroup,
    Workspace,
)
from highwater.wording import fold, label
from protocol.errors import quoted
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.channels import Kind
from slackmodel.document.nodes import Document, Mention, walk
from slackmodel.records import CHANNEL_ID

_CHANNEL_MENTION = lazy_pattern(r"<#([^<>|]*)(?:\|[^<>]*)?>")
_WITHHELD = "withheld"
_IN_NO_LIST = {"USLACKBOT": "Slackbot"}


class Names:
    def __init__(self, tables: Tables, visibility: Visibility | None = None) -> None:
        self._tables, self._visibility = tables, visibility
        # Whether earlier versions and deleted messages may be shown.
        self.shows_the_past = visibility is None
        self._people: dict[str, str | None] = {}
        self.accounts = {account.id: account for account in tables.all(ChannelAccount)}
        self.tallies = {tally.id: tally for tally in tables.all(MessageCount) if tally.messages > 0}
        # Every channel that the store has heard of, and that is visible.
        self.channels = {id: _unlisted(id) for id in [*self.accounts, *self.tallies]}
        self.channels |= {channel.id: channel for channel in tables.all(Channel)}
        # Their names are only for keeping them out of answers.
        self.withheld = {c: self.channel(c) for c in self.channels if not self.is_visible(c)}
        for channel in self.withheld:
            del self.channels[channel]

    @property
    def is_limited(self) -> bool:
        return self._visibility is not None

    @property
    def only_visible(self) -> list[Condition]:
        return [conditions.one_of("channel_id", list(self.channels))] * self.is_limited

    @cached_property
    def kinds(self) -> set[Kind]:
        """Of the visible conversations that the archive has, and does not merely list."""
        had = (c for c in self.channels if c in self.tallies or self.account(c).is_known)
        return {self.row(channel).kind for channel in had}

    def account(self, channel: str) -> ChannelAccount:
        return self.accounts.get(channel) or ChannelAccount(channel)

    def is_visible(self, channel: str) -> bool:
        if not (shown := self._visibility) or channel in shown.channels:
            return True
        return shown.public and bool(self.row(channel).is_public)

    def masked(self, text: str) -> str:
        """Slack's markup, without the name and the id in a mention of a withheld channel."""
        if not self.is_limited:
            return text
        return _CHANNEL_MENTION.sub(
            lambda m: m[0] if self.is_visible(m[1]) else f"#{_WITHHELD}", text
        )

    def named(self, document: Document) -> Document:
        """Gives its mentions their current names, and leaves nothing of a withheld channel's."""
        for part in walk(document):
            if isinstance(part, Mention) and part.sign != "!":
                part.name = self.name_for_mention(part.sign, part.id) or part.name
                part.id = part.id if part.sign != "#" or self.is_visible(part.id) else ""
        return document

    def row(self, channel: str) -> Channel:
        return self.channels.get(channel) or _unlisted(channel)

    def tally(self, channel: str) -> MessageCount:
        return self.tallies.get(channel) or MessageCount(channel)

    def created(self, channel: str) -> int:
        """Zero if it is not known. History that was moved into a channel is older than it."""
        created, first = (
            self.row(channel).created,
            self.tally(channel).first_sent or timestamps.now(),
        )
        # Slack can stamp the creator's joining a moment before the channel.
        return min(created, first) if created <= first + 60 * timestamps.SECOND else 0

    def learn(self, names: Mapping[str, str | None]) -> None:
        """The names that a backup gives, for the channels that the store has no record of."""
        self.channels |= {c: Channel(c, n) for c, n in names.items() if self.row(c) == _unlisted(c)}

    def person(self, user: str) -> str | None:
        if user not in self._people:
            self.load_people([user])
        return self._people[user]

    def load_people(self, users: Iterable[str]) -> None:
        """In one go, for those that `person` will be asked about."""
        unknown = set(users) - self._people.keys()
        self._people |= {user: _IN_NO_LIST.get(user) for user in unknown}
        self._people |= {person.id: person.shown for person in self._tables.get(Person, unknown)}

    def channel(self, channel: str) -> str | None:
        """A direct or a group message goes by the names of its people, after an @."""
        if not (people := self.others_in(channel)):
            return self.row(channel).name
        self.load_people(people)
        return "@" + ", ".join(sorted((self.person(id) or id for id in people), key=fold))

    def others_in(self, channel: str) -> list[str]:
        """Its people, without the one who is signed in, unless there is nobody else."""
        people = self.row(channel).people
        return [person for person in people if person != self.signed_in] or people

    @cached_property
    def signed_in(self) -> str | None:
        """An export does not say who made it."""
        ids = (workspace.authenticated_user_id for workspace in self._tables.all(Workspace))
        return next(filter(None, ids), None)

    def label(self, channel: str) -> str:
        return label(channel, self.channel(channel))

    def name_for_mention(self, sign: str, key: str) -> str | None:
        if sign == "#" and not self.is_visible(key):
            return _WITHHELD
        if sign != "^":
            return self.person(key) if sign == "@" else self.channel(key)
        return self._group_handles.get(key)

    def resolve_all(self, texts: Iterable[str]) -> list[str]:
        """`@ada` stands for all her direct messages."""
        each = (self._direct_messages.get(fold(t.strip())) or [self.resolve(t)] for t in texts)
        return list(dict.fromkeys(channel for channels in each for channel in channels))

    def resolve(self, text: str, *, may_be_new: bool = True) -> str:
        """The id of a channel given as an id, `name` or `#name`. An unknown id `may_be_new`."""
        given = text.strip()
        if given in self.channels:
            return given
        name = fold(given.removeprefix("#"))
        if not given.startswith("#") and given.upper() in self.channels:
            return given.upper()
        current, other = self._names
        matches = self._direct_messages.get(name) or current.get(name) or other.get(name) or []
        if len(matches) > 1:
            raise InvalidRequest(f"{quoted(text)} names {', '.join(matches)}. Give one of the ids.")
        if matches or name.upper() in self.channels:
            return matches[0] if matches else name.upper()
        accounts = [] if self.is_limited else self._tables.all(Account)
        if any(name == fold(folder) for its in accounts for folder in its.unlisted_folders):
            raise InvalidRequest(
                f"An export has a folder named {quoted(text)} that its index does not list, so its "
                "messages were not imported. `highwater gaps` says more."
            )
        if name.startswith("@") and not self.is_limited and "direct_message" not in self.kinds:
            raise InvalidRequest(
                f"The archive has no direct messages, so nothing can be told of {quoted(text)}. "
                "Import an export of all conversations."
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
        return {group.id: group.handle for group in self._tables.all(UserGroup)}

    @cached_property
    def _direct_messages(self) -> dict[str, list[str]]:
        """By each name, after an @, of each person in them."""
        direct = sorted(id for id, row in self.channels.items() if row.kind == "direct_message")
        ids = {person for channel in direct for person in self.others_in(channel)}
        people = {
            p.id: [p.name, p.display_name, p.real_name] for p in self._tables.get(Person, ids)
        }
        found = defaultdict(list)
        for channel in direct:
            names = (name for id in self.others_in(channel) for name in [id, *people.get(id, ())])
            for name in {fold(f"@{name}") for name in names if name}:
                found[name].append(channel)
        return found

    @cached_property
    def _names(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The channels by name, and by the names that count only where those have no match."""
        current, other = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        self.load_people(person for row in self.channels.values() for person in row.people)
        for id, row in sorted(self.channels.items()):
            if name := self.channel(id):
                (other if row.kind == "file_conversation" else current)[fold(name)].append(id)
            for name in {*row.former_names, row.name or ""} - {"", self.channel(id)}:
                other[fold(name)].append(id)
        return current, other


def _unlisted(channel: str) -> Channel:
    return Channel(channel, kind="direct_message" if channel.startswith("D") else "unknown")
