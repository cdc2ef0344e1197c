"""A throwaway S3 server on loopback: SeaweedFS, installed from conda-forge."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".tools" / "seaweedfs"
INSTALL = "Install micromamba, mamba or conda and run `make seaweedfs`, or put `weed` on the PATH."
KEY, SECRET = "test-access-key", "test-secret-key"
_LOOPBACK = "127.0.0.1"


def binary():
    """The installed one, or else one on the PATH, or None."""
    return shutil.which("weed", path=FOLDER / "bin") or shutil.which("weed")


class Server:
    def __init__(self, port):
        import boto3

        self.url, self._numbers = f"http://{_LOOPBACK}:{port}", count()
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        session = boto3.Session(KEY, SECRET, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.url)

    def new_prefix(self):
        """All are in one bucket, because SeaweedFS sets disk aside for each."""
        return f"s3://files/store{next(self._numbers)}"

    def objects(self, url):
        """The keys below a prefix."""
        prefix = url.removeprefix("s3://files/")
        listed = self.client.list_objects_v2(Bucket="files", Prefix=f"{prefix}/")
        return [its["Key"] for its in listed.get("Contents", [])]


@contextmanager
def throwaway():
    with tempfile.TemporaryDirectory(prefix="highwater-s3-") as folder:
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        identities = [{"name": "tests", "credentials": keys, "actions": ["Admin"]}]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, _free_ports(len(names)), strict=True))
        command = [
            *(binary(), "server", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{name}={_LOOPBACK}" for name in ("ip", "ip.bind", "s3.ip.bind")),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024"),
            *("-volume.max=32", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        log = Path(folder, "log")
        with log.open("wb") as output:
            own = {"HOME": folder, "TMPDIR": folder}
            process = subprocess.Popen(command, cwd=folder, env=own, stdout=output, stderr=output)
        try:
            _wait_for(ports["s3.port"], process, log)
            server = Server(ports["s3.port"])
            server.client.create_bucket(Bucket="files")
            server.client.put_object(Bucket="files", Key="ready", Body=b"ready")
            yield server
        finally:
            process.kill()
            process.wait()


def _free_ports(number):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((_LOOPBACK, 0))) for _ in range(number)]
        return [each.getsockname()[1] for each in sockets]


def _wait_for(port, process, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((_LOOPBACK, port), 1):
            return
        time.sleep(0.1)
    raise RuntimeError(f"SeaweedFS did not start: {log.read_text()[-2000:]}")


def _install():
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer and not binary():
        print("Installing SeaweedFS into .tools …", flush=True)
        channel = ("--override-channels", "-c", "conda-forge")
        command = [installer, "create", "-y", "-q", "-p", FOLDER, *channel, "seaweedfs=4.18"]
        subprocess.run(command, check=False, stdout=subprocess.DEVNULL)
    if not binary():
        print(f"\n*** NO SEAWEEDFS: the tests of S3 are SKIPPED. {INSTALL}\n", file=sys.stderr)


if __name__ == "__main__":
    _install()
