"""A connector's process group: started together, stopped together."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, Process

from protocol.redaction import Tail
from runner.errors import RunnerError

# Starts a command on three pipes, as the leader of a new process group.
Launcher = Callable[[Sequence[str], Mapping[str, str]], Awaitable[Process]]
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.02


class Child:
    def __init__(self, process: Process) -> None:
        self.process = process

    async def read(self) -> bytes:
        """The next bytes of stdout; none at its end."""
        return await _receive(self.process.stdout)

    async def write(self, data: bytes) -> None:
        """A connector that has stopped reading is judged by its output, so that is no error."""
        if self.process.stdin:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                await self.process.stdin.send(data)

    async def close_input(self) -> None:
        if self.process.stdin:
            with suppress(anyio.BrokenResourceError, OSError):
                await self.process.stdin.aclose()

    def signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    async def stop(self, grace: float) -> None:
        """SIGTERM, then SIGKILL. Stdout is drained, or the connector could block on its DONE."""
        if self.process.returncode is None:
            self.signal_group(signal.SIGTERM)
            with anyio.move_on_after(grace):
                while await self.read():
                    pass
                await self.exited()
        self.signal_group(signal.SIGKILL)

    async def exited(self) -> None:
        """Unlike `wait`, this returns while a leftover child still holds the pipes open."""
        while self.process.returncode is None:
            await anyio.sleep(_POLL_SECONDS)


async def launch(command: Sequence[str], environment: Mapping[str, str]) -> Process:
    return await anyio.open_process(command, env=environment, start_new_session=True)


@asynccontextmanager
async def spawn(
    launcher: Launcher,
    command: Sequence[str],
    environment: Mapping[str, str],
    stderr: Tail,
    grace: float,
) -> AsyncIterator[Child]:
    try:
        process = await launcher(command, environment)
    except OSError as error:
        message = f"Cannot start the connector {command[0]}: {error.strerror}. Check its path."
        raise RunnerError("spawn_failed", message) from None
    child, stderr_ended = Child(process), anyio.Event()
    # Shielded, so that a cancelled run still gets the end of the connector's stderr.
    listening = anyio.CancelScope(shield=True)

    async def keep_stderr() -> None:
        with listening:
            while chunk := await _receive(process.stderr):
                stderr.add(chunk)
        stderr_ended.set()

    async def kill_leftovers() -> None:
        await child.exited()
        child.signal_group(signal.SIGKILL)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_stderr)
        tasks.start_soon(kill_leftovers)
        try:
            yield child
        finally:
            with anyio.CancelScope(shield=True):
                await child.stop(grace)
                with anyio.move_on_after(1):
                    await stderr_ended.wait()
                listening.cancel()
                tasks.cancel_scope.cancel()
                with anyio.move_on_after(1):
                    await process.aclose()


async def _receive(stream: ByteReceiveStream | None) -> bytes:
    with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
        return await stream.receive(_CHUNK_BYTES) if stream else b""
    return b""
