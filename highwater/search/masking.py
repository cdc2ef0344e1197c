"""Searching where channels are withheld. The index has their names wherever they are mentioned."""

from collections.abc import Sequence

from highwater.index import analyser, conditions, tags
from highwater.index.analyser import Phrase
from highwater.tables import Tables
from highwater.tables.names import Names
from highwater.tables.terms import Terms


def masked_terms(tables: Tables, names: Names, phrases: Sequence[Phrase]) -> dict[int, str]:
    """By id, the terms with `withheld` in place of those names.

    Only for the messages in which such a name may be one of the phrases' words.
    """
    if not names.is_limited:
        return {}
    words = [
        Phrase((word,), is_prefix=p.is_prefix and word == p.words[-1])
        for p in phrases
        for word in p.words
    ]
    mentions = [
        conditions.term(tags.mention("channels", channel))
        for channel, name in names.withheld.items()
        if any(conditions.needle(word) in analyser.terms([name or channel])[0] for word in words)
    ]
    # A channel that has no record goes by the label of its mention, which could be anything.
    has_a_word = conditions.any_of(list(map(conditions.phrase, words)))
    mentions.append(conditions.all_of([conditions.term(tags.unnamed("channels")), has_a_word]))
    ids = {id for condition in mentions for id in tables.index.ids(condition)}
    terms, found = Terms(names.name_for_mention, tables.files.texts), {}
    for id, row in tables.messages.rows(ids):
        found[id], _ = terms.of_message(row.record(), row.shown(), row.author_id)
    return found
