"""Starting one of Highwater's modules as a process of its own."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

# All that it gets of the environment. Python may need these to start.
_INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")


class Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    requests: IO[bytes]
    replies: IO[bytes]

    def stop(self) -> int:
        """Gives its exit status, which is negative for a signal."""
        self.process.kill()
        self.replies.close()
        with suppress(BrokenPipeError):
            self.requests.close()
        return self.process.wait()


def start(module: str, *arguments: str) -> Worker:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(it).absolute()) for it in sys.path)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # A library's warnings may quote what it was given.
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    assert process.stdin
    assert process.stdout
    return Worker(process, process.stdin, process.stdout)
