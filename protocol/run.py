"""The rules of a whole run, as a state machine without I/O.

Tell a `RunChecker` every message in the order it was sent, then the exit status. It raises
`ConnectorViolation` or `RuntimeViolation` at the first broken rule.
"""

from enum import Enum
from typing import get_args

from msgspec import Struct

from protocol import messages as m
from protocol.checkpoints import Checkpoints
from protocol.errors import ConnectorViolation, RuntimeViolation, quoted
from protocol.manifest import Manifest
from protocol.scope import Allowance, Row, allowances


class Phase(Enum):
    INITIALIZING = "before START"
    COLLECTING = "while collecting"
    WAITING = "while an INTERACTION is unanswered"
    DONE = "after DONE"


_NEXT: dict[Phase, dict[type, Phase]] = {
    Phase.INITIALIZING: {m.Start: Phase.COLLECTING},
    Phase.COLLECTING: {
        **dict.fromkeys(get_args(m.ConnectorMessage), Phase.COLLECTING),
        m.Interaction: Phase.WAITING,
        m.Done: Phase.DONE,
    },
    Phase.WAITING: {m.InteractionResponse: Phase.COLLECTING},
    Phase.DONE: {},
}


class Ending(Struct):
    """How a valid run ended: its DONE, the cursors to commit and the streams held back."""

    done: m.Done
    cursors: dict[str, str]
    held_back: list[str]


class RunChecker:
    def __init__(self, manifest: Manifest | None = None) -> None:
        self.phase = Phase.INITIALIZING
        self.records = 0
        self._manifest = manifest
        self._scope: dict[str, Allowance] = {}
        self._any_stream = False
        self._checkpoints = Checkpoints({})
        self._pending: str | None = None
        self._done: m.Done | None = None

    def assume_start(self) -> None:
        """Begin a run whose START is not known: every stream is in scope, without limits."""
        streams = self._manifest.streams if self._manifest else []
        self._start(m.Start(m.Scope([m.StreamScope(stream.name) for stream in streams])))
        self._any_stream = not streams
        self.phase = Phase.COLLECTING

    def runtime_sent(self, message: m.WireMessage) -> None:
        phase = _NEXT[self.phase].get(type(message))
        if phase is None or not isinstance(message, m.RuntimeMessage):
            raise RuntimeViolation("order", self._out_of_turn("runtime", message))
        if isinstance(message, m.Start):
            self._start(message)
        elif message.request_id != self._pending:
            raise RuntimeViolation("interaction", "the response answers another request_id")
        elif message.data and message.status != "success":
            raise RuntimeViolation("interaction", "only a successful response carries data")
        self.phase = phase

    def connector_sent(self, message: m.WireMessage) -> Row | None:
        """Check one message; a RECORD comes back as the row to store."""
        if type(message) is m.Record and self.phase is Phase.COLLECTING:
            row = self._allowance(message.stream).admit(message)
            self.records += 1
            return row
        phase = _NEXT[self.phase].get(type(message))
        if phase is None or isinstance(message, m.RuntimeMessage):
            raise ConnectorViolation("order", self._out_of_turn("connector", message))
        for field in ("stream", "state_stream", "parent_stream"):
            if (stream := getattr(message, field, None)) is not None:
                self._allowance(stream)
        self._checkpoints.note(message)
        if isinstance(message, m.Interaction):
            self._interaction(message)
        elif isinstance(message, m.Done):
            self._finish(message)
        self.phase = phase
        return None

    def exited(self, status: int | None) -> Ending:
        """End the run. `status` is the connector's exit status, or None if it is not known."""
        done = self._done
        if done is None:
            how = "" if status is None else f" with exit status {status}"
            raise ConnectorViolation("no_done", f"the connector ended{how} and sent no DONE")
        if status is not None and (status == 0) != (done.status == "succeeded"):
            detail = f"DONE said {done.status} but the exit status was {status}"
            raise ConnectorViolation("exit_status", detail)
        cursors = self._checkpoints.eligible(done)
        return Ending(done, cursors, sorted(self._checkpoints.staged.keys() - cursors.keys()))

    def _start(self, start: m.Start) -> None:
        self._scope = allowances(start.scope, self._manifest)
        self._checkpoints = Checkpoints({name: s.declared for name, s in self._scope.items()})

    def _allowance(self, stream: str) -> Allowance:
        if stream not in self._scope:
            if not self._any_stream:
                raise ConnectorViolation("scope_stream", f"{quoted(stream)} is not in scope")
            self._scope[stream] = Allowance(m.StreamScope(stream), None)
        return self._scope[stream]

    def _interaction(self, request: m.Interaction) -> None:
        if self._manifest and request.kind not in self._manifest.capabilities.human_interaction:
            raise ConnectorViolation("interaction", f"the manifest does not declare {request.kind}")
        self._pending = request.request_id

    def _finish(self, done: m.Done) -> None:
        if done.records_emitted != self.records:
            detail = f"DONE counts {done.records_emitted} records but {self.records} were sent"
            raise ConnectorViolation("record_count", detail)
        if done.status == "succeeded" and done.error:
            raise ConnectorViolation("done_error", "a successful DONE carries an error")
        if done.status == "failed" and not done.error:
            raise ConnectorViolation("done_error", "a failed DONE must say why in `error`")
        self._done = done

    def _out_of_turn(self, sender: str, message: m.WireMessage) -> str:
        return f"the {sender} may not send {message.__struct_config__.tag} {self.phase.value}"
