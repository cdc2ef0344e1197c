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
    """By id, the terms without those names, for each document where the phrases could tell."""
    words = [word for phrase in phrases for word in phrase.words]
    needles = {f" {word.term} " for word in words}
    needles |= {conditions.needle(phrase) for phrase in phrases if phrase.is_prefix}
    touched = [
        conditions.term(tags.mention("channels", channel))
        for channel, name in names.withheld.items()
        if any(needle in analyser.terms([name or channel])[0] for needle in needles)
    ]
    index, documents = Index(store, connection), Documents(names.behind_mention)
    keys = [key for condition in touched for key in index.keys(condition)]
    messages = [
        _decode(row.key, row.json) for row in store.records.get(connection, "messages", keys)
    ]
    contents = stored.contents(store, connection, messages)
    terms = {m.id: documents.of(m, contents.get(m.id)).terms for m in messages}
    return {n: terms.get(d.record_key, "") for n, d in index.documents(keys).items()}
