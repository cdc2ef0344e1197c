"""The gaps that the owner has accepted. That quietens alarms, and changes no verdict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from highwater.coverage.judge import Judge
from highwater.errors import InvalidRequest, Refused
from highwater.gaps import Gap
from protocol import times
from protocol.errors import quoted
from runner.store.runs import Json, Run

MAX_NOTE = 2_000
_LOG = "acknowledgements"
# One lapses when its gap closes or grows, so that the same gap would be news again.
Action = Literal["acknowledged", "undone", "lapsed"]


class OpenGap(Gap):
    """One that makes runs `partial`."""

    acknowledged: bool = False
    note: str | None = None


class Acknowledgement(Struct):
    """An entry in the record. `gap` is as it was then."""

    at: str
    action: Action
    gap: Gap
    note: str | None = None


class Acknowledgements:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._connection = judge, judge.connection
        self._notes = judge.tables.store.notes

    def history(self) -> list[Acknowledgement]:
        """Oldest first."""
        return self._notes.log(self._connection.id, _LOG, Acknowledgement)

    def drop_damaged(self) -> None:
        self._notes.drop_damaged(self._connection.id, _LOG, Acknowledgement)

    def open_gaps(self) -> list[OpenGap]:
        standing, found = defaultdict(list), []
        for each in self._standing():
            standing[each.gap.channel_id].append(each)
        for gap in self._judge.named_by_runs():
            entry = next((e for e in standing[gap.channel_id] if e.gap.includes(gap)), None)
            found.append(OpenGap(**asdict(gap), acknowledged=entry is not None))
            # A note may name a channel that is withheld.
            found[-1].note = entry.note if entry and not self._connection.visibility else None
        return found

    def acknowledge(self, ids: Sequence[str], note: str | None, *, undo: bool) -> list[OpenGap]:
        """All of them or none. The id of a group stands for the gaps that it has now."""
        if note and len(note) > MAX_NOTE:
            raise InvalidRequest(f"A note can have {MAX_NOTE:,} characters. Shorten it.")
        note = note and note.encode(errors="replace").decode().replace("\0", " ")
        gaps = self._judge.named_by_runs()
        known, wanted = {id for gap in gaps for id in (gap.id, gap.group)}, set(ids)
        if unknown := [id for id in ids if id not in known]:
            listing = self._connection.command("gaps")
            message = f"There is no open gap {quoted(unknown[0])}. `{listing}` lists them."
            raise Refused(404, "not_found", message)
        named = [gap for gap in gaps if wanted & {gap.id, gap.group}]
        if undo:
            ended = (entry.gap for entry in self._standing() if any(map(entry.gap.includes, named)))
            self._record("undone", ended, note)
        else:
            self._record("acknowledged", named, note)
        return [gap for gap in self.open_gaps() if wanted & {gap.id, gap.group}]

    def let_lapse(self) -> None:
        """After a run."""
        if standing := self._standing():
            gaps = self._judge.named_by_runs()
            self._record(
                "lapsed", [e.gap for e in standing if not any(map(e.gap.includes, gaps))], None
            )

    def _standing(self) -> list[Acknowledgement]:
        """Newest first."""
        latest = {entry.gap.id: entry for entry in self.history()}
        return [entry for entry in reversed(latest.values()) if entry.action == "acknowledged"]

    def _record(self, action: Action, gaps: Iterable[Gap], note: str | None) -> None:
        entries = (Acknowledgement(times.now(), action, gap, note) for gap in gaps)
        self._notes.append(self._connection.id, _LOG, list(entries))


def needs_the_owner(run: Run, gaps: Sequence[OpenGap]) -> bool:
    """Whether it failed, or names anything that is not acknowledged."""

    def is_accepted(named: Json) -> bool:
        its_own = [g for g in gaps if (g.stream, g.reason) == (named["stream"], named["reason"])]
        facts = named.get("diagnostics") or {}
        channels = facts.get("channel_ids") or facts.get("missing_channel_ids") or ()
        is_listed = named["stream"] != "messages" or {g.channel_id for g in its_own} >= {*channels}
        return bool(its_own) and is_listed and all(gap.acknowledged for gap in its_own)

    return bool(run.failure) or not all(map(is_accepted, run.known_gaps))
