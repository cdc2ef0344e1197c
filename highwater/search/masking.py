"""Searching where channels are withheld. The index has their names wherever they are mentioned."""

from collections.abc import Sequence

from highwater.search import analyser, stored
from highwater.search.index import conditions, tags
from highwater.search.index.documents import Documents, Indexed
from highwater.search.index.reader import Index
from highwater.search.names import Names
from highwater.search.query import Phrase
from runner.store import Store

_decode = stored.decoder(Indexed)


def masked_terms(
    store: Store, connection: str, names: Names, phrases: Sequence[Phrase]
) -> dict[int, str]:
    """By id, the terms with `withheld` in place of those names.

    Only for the documents in which such a name may be one of the phrases' words.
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
    index, documents = Index(store, connection), Documents(names.behind_mention)
    keys = [key for condition in mentions for key in index.keys(condition)]
    rows = store.records.get(connection, "messages", keys)
    messages = [_decode(row.key, row.json) for row in rows]
    contents = stored.contents(store, connection, messages)
    terms = {m.id: documents.of(m, contents.get(m.id)).terms for m in messages}
    return {
        id: terms.get(document.record_key, "") for id, document in index.documents(keys).items()
    }
