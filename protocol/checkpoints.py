"""Which staged cursors a finished run may commit."""

from collections.abc import Mapping

from protocol.errors import ConnectorViolation, quoted
from protocol.lines import storable
from protocol.manifest import Stream
from protocol.messages import DetailCoverage, DetailGap, Done, Key, SkipResult, State, WireMessage

STREAM_FAILED = "stream_collection_failed"


class Checkpoints:
    """Gathers the cursors of a run and the reports that can keep them from being committed."""

    def __init__(self, in_scope: Mapping[str, Stream | None]) -> None:
        self._in_scope = in_scope
        # The last cursor of each stream, as JSON.
        self.staged: dict[str, str] = {}
        self._failed: set[str] = set()
        # By a stream and its parent.
        self._reports: dict[tuple[str, str], DetailCoverage] = {}
        self._gaps: dict[tuple[str, str], set[Key | None]] = {}

    def note(self, message: WireMessage) -> None:
        match message:
            case State():
                self._stage(message)
            case SkipResult(stream=stream) if stream and message.reason == STREAM_FAILED:
                self._failed.add(stream)
            case DetailGap(stream=stream, parent_stream=parent):
                parents = [parent] if parent else self._parents(stream)
                if len(parents) == 1:
                    self._gaps.setdefault((stream, parents[0]), set()).add(message.record_key)
            case DetailCoverage(stream=stream):
                if fault := self._fault(message):
                    raise ConnectorViolation("coverage", f"the report on {quoted(stream)} {fault}")
                self._reports[stream, message.state_stream] = message

    def _stage(self, state: State) -> None:
        name = quoted(state.stream)
        if self._parents(state.stream) != [state.stream]:
            raise ConnectorViolation("state_stream", f"{name} rides another stream's cursor")
        raw = bytes(state.cursor)
        text = raw.decode(errors="replace")
        if not (text.startswith("{") or text == "null") or text.encode() != storable(raw):
            detail = f"the cursor of {name} is not a JSON object of valid text"
            raise ConnectorViolation("state_cursor", detail)
        self.staged[state.stream] = text

    def eligible(self, done: Done) -> dict[str, str]:
        """The cursors to commit, as JSON by stream."""
        code = done.error.code if done.error else None
        only_streams_failed = done.status == "failed" and code == STREAM_FAILED and self._failed
        if done.status != "succeeded" and not only_streams_failed:
            return {}
        held_back = {parent for stream in self._failed for parent in self._parents(stream)}
        for boundary, report in self._reports.items():
            # A gap accounts for a key only if it is both listed and sent as a DETAIL_GAP.
            gaps = self._gaps.get(boundary, set()).intersection(report.gap_keys or ())
            if set(report.required_keys).difference(report.hydrated_keys, gaps):
                held_back.add(report.state_stream)
        for name, stream in self._in_scope.items():
            parents = stream.parent_streams or [] if stream else []
            held_back.update(parent for parent in parents if (name, parent) not in self._reports)
        return {stream: json for stream, json in self.staged.items() if stream not in held_back}

    def _parents(self, name: str) -> list[str]:
        stream = self._in_scope.get(name)
        return stream.parents if stream and stream.parents else [name]

    def _fault(self, report: DetailCoverage) -> str | None:
        stream = self._in_scope.get(report.stream)
        outcomes = [report.hydrated_keys, report.gap_keys or []]
        if not report.reference_only:
            return "must say reference_only: true"
        if stream and stream.state_stream:
            return "is not allowed: the stream rides another stream's cursor"
        if stream and report.state_stream not in self._parents(report.stream):
            return "names a state_stream that the manifest does not give it"
        if (report.stream, report.state_stream) in self._reports:
            return "was sent twice"
        if any(len(set(keys)) < len(keys) for keys in [report.required_keys, *outcomes]):
            return "lists a key twice"
        if not set(report.required_keys).issuperset(key for keys in outcomes for key in keys):
            return "accounts for a key that it does not require"
        if report.considered is not None and (report.covered or 0) > report.considered:
            return "covers more than it considered"
        return None
