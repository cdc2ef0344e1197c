"""The exchange with a running connector: every line checked, every record stored in order."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from protocol import lines
from protocol import messages as m
from protocol.errors import ProtocolError
from protocol.manifest import Manifest
from protocol.patterns import lazy_pattern
from protocol.redaction import Tail, redact
from protocol.run import Ending, Phase, RunChecker
from protocol.scope import Row
from runner.errors import RunnerError
from runner.operator import Json, Operator
from runner.process import Child, Launcher, launch, spawn

BATCH_ROWS = 2_500
BATCH_BYTES = 4 * 1024 * 1024
# Before each stage, so that it has work while another waits for the disk or for a core.
BATCHES_WAITING = 2
MAX_GAPS = 200
MAX_TEXT = 2_000
MAX_DIAGNOSTICS_BYTES = 8_192
STDERR_BYTES = 4_096

Write = Callable[[], None]
_SECRET_NAME = lazy_pattern(r"(TOKEN|COOKIE|SECRET|PASSWORD|_KEY)S?(_|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Connector:
    command: Sequence[str]
    manifest: Manifest
    environment: Mapping[str, str] = field(repr=False)
    # How long it may say nothing, and how long it gets to stop after SIGTERM.
    stall_seconds: float = 900
    grace_seconds: float = 30
    launcher: Launcher = launch


class Conversation:
    def __init__(
        self, connector: Connector, operator: Operator, prepare: Callable[[list[Row]], Write]
    ) -> None:
        """`prepare` gets the rows in batches, and returns what writes them. Both run on threads."""
        self.rules = RunChecker(connector.manifest)
        self.gaps: list[Json] = []
        self.interactions: list[Json] = []
        self.notes: list[str] = []
        self._connector, self._operator, self._prepare = connector, operator, prepare
        self._stderr = Tail(STDERR_BYTES)
        self._secrets = [v for k, v in connector.environment.items() if _SECRET_NAME.search(k)]
        self._rows: list[Row] = []
        self._line = 0
        self._question: m.Interaction | None = None

    @property
    def stderr(self) -> str:
        return self._stderr.text(self._secrets)

    def safe(self, text: str) -> str:
        return redact(text, self._secrets)[:MAX_TEXT].replace("\0", "\ufffd")

    async def run(self, start: m.Start) -> Ending:
        """Returns once the connector has exited and all its records are written."""
        self.rules.runtime_sent(start)
        c = self._connector
        # While one batch is written, the next is prepared and a third is checked.
        batches, to_prepare = anyio.create_memory_object_stream[list[Row]](BATCHES_WAITING)
        prepared, to_write = anyio.create_memory_object_stream[Write](BATCHES_WAITING)
        with batches, to_prepare, prepared, to_write:
            async with (
                spawn(c.launcher, c.command, c.environment, self._stderr, c.grace_seconds) as child,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(self._prepare_each, to_prepare, prepared)
                tasks.start_soon(_write_each, to_write)
                tasks.start_soon(child.write, lines.encode(start))
                await self._listen(child, batches)
                batches.close()
                await child.close_input()
                with anyio.move_on_after(c.stall_seconds):
                    await child.process.wait()
                if (status := child.process.returncode) is None:
                    raise self._stalled()
        return self.rules.exited(status)

    async def _listen(self, child: Child, batches: MemoryObjectSendStream[list[Row]]) -> None:
        buffer, size = lines.LineBuffer(), 0
        while chunk := await self._read(child):
            self._check_lines(buffer, chunk)
            size += len(chunk)
            if len(self._rows) >= BATCH_ROWS or size >= BATCH_BYTES:
                await self._queue_batch(batches)
                size = 0
            if self._question:
                await self._respond(child, self._question, buffer)
            if self.rules.phase is Phase.DONE:
                await child.close_input()
        # Output that ends in mid-line comes from a connector that died, as its status will say.
        if self.rules.phase is Phase.DONE or b'"DONE"' in buffer.pending:
            self._check_lines(buffer, b"\n")
        await self._queue_batch(batches)

    async def _queue_batch(self, batches: MemoryObjectSendStream[list[Row]]) -> None:
        rows, self._rows = self._rows, []
        await batches.send(rows)

    async def _prepare_each(
        self, batches: MemoryObjectReceiveStream[list[Row]], prepared: MemoryObjectSendStream[Write]
    ) -> None:
        with prepared:
            async for rows in batches:
                # It does not use the store, so a cancelled run need not wait for it.
                write = await anyio.to_thread.run_sync(self._prepare, rows, abandon_on_cancel=True)
                await prepared.send(write)

    async def _read(self, child: Child) -> bytes:
        with anyio.move_on_after(self._connector.stall_seconds):
            return await child.read()
        raise self._stalled()

    def _stalled(self) -> RunnerError:
        seconds = self._connector.stall_seconds
        message = f"The connector said nothing for {seconds:g} seconds and was stopped. Run again."
        return RunnerError("connector_stalled", message)

    def _check_lines(self, buffer: lines.LineBuffer, chunk: bytes) -> None:
        check, rows = self.rules.connector_sent, self._rows
        try:
            for line in buffer.feed(chunk):
                self._line += 1
                if line and not line.isspace():
                    message = lines.decode(line)
                    if row := check(message):
                        rows.append(row)
                    else:
                        self._note(message)
        except ProtocolError as error:
            raise ProtocolError(error.rule, f"{error.detail} (line {self._line})") from None

    def _note(self, message: m.WireMessage) -> None:
        match message:
            case m.Progress():
                message.message = self.safe(message.message)
                if message.message.startswith(m.NOTE) and len(self.notes) < MAX_GAPS:
                    self.notes.append(message.message)
                self._operator.progress(message, self.rules.records)
            case m.SkipResult() | m.DetailGap() if len(self.gaps) < MAX_GAPS:
                self.gaps.append(self._gap(message))
            case m.Interaction():
                self._question = message

    def _gap(self, message: m.SkipResult | m.DetailGap) -> Json:
        gap: Json = {"stream": None, "reason": None} | msgspec.to_builtins(message)
        gap["kind"] = gap.pop("type").lower()
        for name in ("diagnostics", "detail_locator"):
            if len(msgspec.json.encode(gap.get(name))) > MAX_DIAGNOSTICS_BYTES:
                gap[name] = {"truncated": True}
        safe: Json = self._scrubbed(gap)
        return safe

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.safe(key): self._scrubbed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._scrubbed(item) for item in value]
        return self.safe(value) if isinstance(value, str) else value

    async def _respond(
        self, child: Child, request: m.Interaction, buffer: lines.LineBuffer
    ) -> None:
        response = m.InteractionResponse(request.request_id, "timeout")

        async def listen() -> None:
            """Any line now is a violation, and the end of the output makes the question moot."""
            while chunk := await child.read():
                self._check_lines(buffer, chunk)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            with anyio.move_on_after(request.timeout_seconds):
                response.data = await self._operator.answer(request)
                response.status = "cancelled" if response.data is None else "success"
            tasks.cancel_scope.cancel()
        self._secrets += _secret_answers(request, response.data or {})
        self.interactions.append({"kind": request.kind, "status": response.status})
        self._question = None
        self.rules.runtime_sent(response)
        await child.write(lines.encode(response))


async def _write_each(prepared: MemoryObjectReceiveStream[Write]) -> None:
    async for write in prepared:
        await anyio.to_thread.run_sync(write)


def _secret_answers(request: m.Interaction, answers: Json) -> list[str]:
    """Every answer, unless the schema marks its passwords and so clears the others."""
    properties = (request.schema or {}).get("properties")
    fields = properties.items() if isinstance(properties, dict) else ()
    marked = {n for n, f in fields if isinstance(f, dict) and f.get("format") == "password"}
    return [str(value) for name, value in answers.items() if name in marked or not marked]
