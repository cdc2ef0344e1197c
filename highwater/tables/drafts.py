"""Rows that are made ahead, while the store is busy with the batch before.

That is possible in a first load, when the store has no more of a message than what comes with it.
A draft never reads the store. It assumes the names that it is told, and that no file has text.
"""

import gc
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from msgspec import Struct, msgpack

from highwater import processes
from highwater.index import tags
from highwater.tables.files import FileTable
from highwater.tables.message_rows import MadeRows, RowMaker
from protocol.scope import Row
from slackmodel.document import markup
from slackmodel.document.plain import NameOf
from slackmodel.records import MESSAGE_STREAMS

# A mention's sign and id, and the name that it shows.
MentionedName = tuple[str, str, str | None]
# A load whose batches are shorter than this does not repay the start of a process.
ROWS_FOR_WORKER = 2_000


class Draft(Struct):
    made: list[MadeRows]
    assumed: set[MentionedName]

    def drop_wrong_messages(self, name_of: NameOf, files: FileTable) -> None:
        """Those for which it assumed something that is not so. Only their terms depend on that."""
        wrong = [(sign, id) for sign, id, name in self.assumed if name != name_of(sign, id)]
        mentions = {tags.mention(markup.NAMED_IN[sign], id) for sign, id in wrong}
        for made in self.made:
            texts = files.texts(share.file_id for share in made.shares)
            with_text = {(s.channel_id, s.sent) for s in made.shares if s.file_id in texts}
            if mentions or with_text:
                made.messages = {
                    key: row
                    for key, row in made.messages.items()
                    if (row.channel_id, row.sent) not in with_text
                    and mentions.isdisjoint(f"{row.terms} {row.earlier_terms or ''}".split())
                }


class Drafter:
    """For one run. In a long one it uses a second core, because Python's threads share one."""

    def __init__(self) -> None:
        # The writer adds to it, from its own thread.
        self.names: list[MentionedName] = []
        self._names_told = 0
        self._worker: processes.Worker | None = None

    def draft(self, rows: Sequence[Row]) -> Draft | None:
        """None if the worker has failed. The writer then makes the rows, and reports any fault."""
        if len(rows) < ROWS_FOR_WORKER and not self._worker:
            return _draft(rows, {(sign, id): name for sign, id, name in self.names[:]})
        names = self.names[self._names_told :]
        self._names_told += len(names)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self._worker = self._worker or processes.start(__name__)
            _send((rows, names), self._worker.requests)
            return msgpack.decode(pickle.load(self._worker.replies), type=Draft)
        return None

    def close(self) -> None:
        if self._worker:
            self._worker.stop()


def _draft(rows: Sequence[Row], names: dict[tuple[str, str], str | None]) -> Draft:
    assumed: set[MentionedName] = set()

    def assume_name(sign: str, id: str) -> str | None:
        assumed.add((sign, id, name := names.get((sign, id))))
        return name

    own = ((r.stream, r.key, r.json) for r in rows if r.stream in MESSAGE_STREAMS and not r.deleted)
    return Draft(list(RowMaker(assume_name, lambda _: {}).make(own)), assumed)


def _send(message: object, pipe: IO[bytes]) -> None:
    """MessagePack is the quicker, and pickle only marks where it ends."""
    pickle.dump(msgpack.encode(message), pipe)
    pipe.flush()


def _work() -> None:
    """The worker. It ends with its input."""
    decode = msgpack.Decoder(tuple[list[Row], list[MentionedName]]).decode
    names: dict[tuple[str, str], str | None] = {}
    gc.set_threshold(50_000)
    with suppress(EOFError):
        while True:
            rows, new_names = decode(pickle.load(sys.stdin.buffer))
            names |= {(sign, id): name for sign, id, name in new_names}
            _send(_draft(rows, names), sys.stdout.buffer)


if __name__ == "__main__":
    _work()
