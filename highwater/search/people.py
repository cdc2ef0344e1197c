"""Finding people by name."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from highwater.errors import InvalidRequest
from highwater.index import analyser, conditions, tags
from highwater.index.analyser import Phrase
from highwater.index.conditions import Condition
from highwater.tables import Tables
from highwater.tables.rows import Person, Workspace
from highwater.wording import fold
from protocol.errors import quoted

# A word that more people than this have in their names is not taken for a name.
MAX_NAMESAKES = 50


class People:
    def __init__(self, tables: Tables, visible: Sequence[Condition]) -> None:
        """`visible` limits the messages by which a bot may be known."""
        self._tables, self._visible = tables, visible

    def authors(self, text: str) -> list[str]:
        """The tags of those whom `from:` names: by id, handle, name or email, or a bot."""
        given = text.strip().removeprefix("@")
        if text.lower() == "me" or (given.lower() == "me" and "me" not in self._by_name):
            return [tags.author(self._signed_in())]
        found = [tags.author(user) for user in self._by_name.get(fold(given), ())]
        # Bots and people from elsewhere are known only by their messages.
        others = tags.author(given.upper()), tags.posted_as(given)
        found += (
            tag
            for tag in others
            if self._tables.index.exists(conditions.all_of([conditions.term(tag), *self._visible]))
        )
        by_one_word = {
            u for name, users in self._by_name.items() if fold(given) in name.split() for u in users
        }
        if not found and len(by_one_word) == 1:
            return [tags.author(by_one_word.pop())]
        if not found:
            raise InvalidRequest(f"Nobody is named {quoted(text)}. {self._hint(fold(given))}")
        return list(dict.fromkeys(found))

    def named_in(self, phrases: Sequence[Phrase]) -> list[str]:
        """The tags of those whose name has one of the phrases."""
        found = defaultdict(list)
        needles = {f" {' '.join(word.spelling for word in p.words)} " for p in phrases}
        for user, person in self._everyone.items():
            names = filter(None, [person.name, person.display_name, person.real_name])
            terms = analyser.terms(names)[0].replace(analyser.END_OF_TERMS, " ")
            for needle in needles:
                if needle in terms:
                    found[needle].append(user)
        users = {user for its in found.values() if len(its) <= MAX_NAMESAKES for user in its}
        return sorted(map(tags.author, users))[: 4 * MAX_NAMESAKES]

    def _signed_in(self) -> str:
        for workspace in self._tables.all(Workspace):
            if workspace.authenticated_user_id:
                return workspace.authenticated_user_id
        raise InvalidRequest("An export does not say who `me` is. Write from:@NAME.")

    def _hint(self, name: str) -> str:
        near = [known for known in self._by_name if name in known.split()]
        near += get_close_matches(name, self._by_name)
        near += [known for known in self._by_name if known.startswith(name)]
        users = dict.fromkeys(self._by_name[known][0] for known in near)
        handles = [f"@{self._everyone[user].name or user}" for user in users][:3]
        if not handles:
            return 'Give a handle, an id, or a whole name in quotes: from:"NAME".'
        return f"Did you mean {' or '.join(handles)}?"

    @cached_property
    def _everyone(self) -> dict[str, Person]:
        return {person.id: person for person in self._tables.all(Person)}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for user, p in self._everyone.items():
            for name in filter(None, [user, p.name, p.display_name, p.real_name, p.email]):
                found[fold(name)].append(user)
        return dict(found)
