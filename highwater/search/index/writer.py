"""Keeping the index equal to the records, and building it for a store that has none."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from highwater.search import analyser, stored
from highwater.search.index import conditions, tags
from highwater.search.index.documents import Document, Documents, Indexed
from highwater.search.index.engines import TABLES, engine_of
from highwater.search.index.reader import Index
from highwater.search.names import NAMED_IN, Names
from protocol import times
from protocol.batches import batches
from protocol.messages import Progress
from protocol.scope import Row
from runner.errors import StoreReadOnly
from runner.operator import Operator
from runner.store import Store
from slackmodel.records import CONNECTOR_KEY, ContentRecord

_BATCH = 4_000
_INDEXED = ("messages", ContentRecord.stream)
_SIGNS = {stream: sign for sign, stream in NAMED_IN.items()}
_COLUMNS = ("connector_instance_id", *Document._fields)
_REPLACE = """
    UPDATE search_documents SET parent = ?, word_count = ?, terms = ?
    WHERE connector_instance_id = ? AND record_key = ?
"""
_COUNT_ADDED = """
    INSERT INTO search_channels VALUES (?, ?, ?, ?)
    ON CONFLICT (connector_instance_id, channel_id) DO UPDATE SET
        documents = search_channels.documents + excluded.documents,
        first_sent = CASE WHEN excluded.first_sent < search_channels.first_sent
            THEN excluded.first_sent ELSE search_channels.first_sent END
"""
_decode_message = stored.decoder(Indexed)


def bring_up_to_date(store: Store, operator: Operator) -> None:
    """The index's migration: one transaction, so that a kill leaves the store as it was."""
    if _is_current(store):
        return
    try:
        with store.db.transaction():
            store.db.lock_schema()
            if not _is_current(store):
                _build(store, operator)
    except StoreReadOnly:
        raise StoreReadOnly(
            f"{store.db.name} has no search index for this Highwater, and building one needs "
            "write access. Have its owner run `highwater runs` on it once."
        ) from None


def remove(store: Store, connection: str) -> None:
    """Inside the transaction that removes its records, and before them."""
    for table in ("search_channels", "search_documents"):
        store.db.query(f"DELETE FROM {table} WHERE connector_instance_id = ?", [connection])
    engine_of(store.db).wipe()


class IndexWriter:
    """For one run of one connection."""

    def __init__(self, store: Store, connection: str, *, is_first_load: bool) -> None:
        self._store, self._connection, self._is_first_load = store, connection, is_first_load
        self._engine, self._index = engine_of(store.db), Index(store, connection)
        self._added, self._has_documents = 0, not is_first_load
        self._documents: Documents | None = None
        self._prepared: dict[str, Document | tuple[Indexed, ContentRecord | None]] = {}
        # In a first load, the channels' newest keys so far. A later key needs no look-up.
        self._last_keys: dict[str, str] = {}

    def prepare(self, rows: Sequence[Row]) -> None:
        """Analyse a first load's messages as they arrive, while those before them are written.

        It leaves the store alone, so a message that mentions someone has to wait.
        """
        messages = [row for row in rows if row.stream == "messages"]
        contents = {
            r.key.removesuffix(":content"): r for r in rows if r.stream == ContentRecord.stream
        }
        for key in contents:  # its message may have arrived just before it
            self._prepared.pop(key, None)
        if not self._are_all_new(messages):
            return
        documents = Documents(_needs_the_store)
        for row in messages:
            message, its = _decode_message(row.key, row.json), contents.get(row.key)
            content = stored.decode_content(its.key, its.json) if its and not its.deleted else None
            try:
                self._prepared[row.key] = documents.of(message, content)
            except _NeedsTheStore:
                self._prepared[row.key] = message, content

    @contextmanager
    def following(self, rows: Sequence[Row]) -> Iterator[None]:
        """Around the writing of `rows`, inside their transaction."""
        named = [(row.stream, row.key) for row in rows if row.stream in _SIGNS]
        before = self._names_of(named) if self._has_documents else {}
        yield
        if named:
            self._documents = None
        renamed = [key for key, name in self._names_of(list(before)).items() if name != before[key]]
        for part in batches(renamed, 200):
            mentions = conditions.any_of([conditions.term(tags.mention(*key)) for key in part])
            for keys in batches(self._index.keys(mentions), _BATCH):
                self._refresh(keys)
        changed = dict.fromkeys(
            r.key.removesuffix(":content") for r in rows if r.stream in _INDEXED
        )
        ready = filter(None, [self._prepared.pop(key, None) for key in changed])
        fresh = [d if isinstance(d, Document) else self._with_names().of(*d) for d in ready]
        self._add(fresh)
        self._refresh(changed.keys() - {document.record_key for document in fresh})

    def finish(self) -> None:
        self._engine.finish(self._added)

    def add_stored(self, progress: Callable[[int], None]) -> None:
        for rows in batches(self._store.records.all(self._connection, "messages"), _BATCH):
            messages = [_decode_message(row.key, row.json) for row in rows]
            self._add(self._from_store(messages))
            progress(len(rows))

    def _are_all_new(self, messages: Iterable[Row]) -> bool:
        """A first load sends each channel in order, unless the connector has to start again."""
        for row in messages if self._is_first_load else ():
            self._is_first_load &= row.key > self._last_keys.get(row.resource, "")
            self._last_keys[row.resource] = row.key
        return self._is_first_load

    def _refresh(self, keys: Collection[str]) -> None:
        """Make these messages' documents what their stored records say."""
        rows = self._store.records.get(self._connection, "messages", sorted(keys))
        messages = [_decode_message(row.key, row.json) for row in rows]
        found = self._index.documents(message.id for message in messages)
        known = {document.record_key: document for document in found.values()}
        documents = self._from_store(messages)
        for new in documents:
            if known.get(new.record_key, new) != new:
                values = [new.parent, new.word_count, new.terms, self._connection, new.record_key]
                self._store.db.query(_REPLACE, values)
        self._add([document for document in documents if document.record_key not in known])

    def _from_store(self, messages: Sequence[Indexed]) -> list[Document]:
        contents = stored.contents(self._store, self._connection, messages)
        return [self._with_names().of(message, contents.get(message.id)) for message in messages]

    def _add(self, documents: Sequence[Document]) -> None:
        if not documents:
            return
        with self._engine.adding():
            self._store.db.insert(TABLES[0], _COLUMNS, self._connection, documents)
        self._added, self._has_documents = self._added + len(documents), True
        by_channel = defaultdict(list)
        for document in documents:
            by_channel[document.channel_id].append(document.sent)
        for channel, sent in by_channel.items():
            self._store.db.query(_COUNT_ADDED, [self._connection, channel, len(sent), min(sent)])

    def _with_names(self) -> Documents:
        if not self._documents:
            self._documents = Documents(Names(self._store, self._connection).behind_mention)
        return self._documents

    def _names_of(self, records: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str | None]:
        if not records:
            return {}
        names = Names(self._store, self._connection)
        names.load_people([key for stream, key in records if stream == "users"])
        return {(stream, key): names.behind_mention(_SIGNS[stream], key) for stream, key in records}


class _NeedsTheStore(Exception):
    pass


def _needs_the_store(sign: str, key: str) -> None:
    raise _NeedsTheStore


def _is_current(store: Store) -> bool:
    if not store.db.tables().issuperset(TABLES):
        return False
    return store.db.query("SELECT version FROM search_version") == [(analyser.VERSION,)]


def _build(store: Store, operator: Operator) -> None:
    engine = engine_of(store.db)
    engine.create()
    [(total,)] = store.db.query(
        "SELECT count(*) FROM records WHERE stream = 'messages' AND resource > '' AND NOT deleted"
    )
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        operator.progress(
            Progress("Building the search index", None, done := done + count, total), 0
        )

    for connection in store.connections(CONNECTOR_KEY):
        IndexWriter(store, connection, is_first_load=False).add_stored(advance)
    engine.finish(total)
    store.db.query("INSERT INTO search_version VALUES (?, ?)", [analyser.VERSION, times.now()])
