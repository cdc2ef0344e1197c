"""`highwater serve`: the listening socket and the owner's token."""

import ipaddress
import os
import secrets
import socket
from contextlib import suppress

import uvicorn

from connector.manifest import CONNECTOR_KEY
from connector.settings import data_folder
from highwater import routes, terminal
from highwater.connection import Connection
from protocol.errors import Error
from runner.store import Store

TOKEN_VARIABLE = "HIGHWATER_OWNER_TOKEN"


def serve(connection: Connection, host: str, port: int, *, json: bool) -> None:
    with Store(connection.store) as store:
        # The environment may name a source for a connection that has never run.
        has_source = os.environ.get("SLACK_ARCHIVE") or os.environ.get("SLACK_WORKSPACE")
        if has_source and connection.id not in store.connections(CONNECTOR_KEY):
            store.remember(CONNECTOR_KEY, connection.id, {})
    token, origin = _owner_token()
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not ipaddress.ip_address(address).is_loopback:
            terminal.say(
                "Warning: other machines can connect, and HTTP is not encrypted.", error=True
            )
        if json:
            terminal.say_json({"url": url, "token": origin})
        else:
            terminal.say(f"Serving on {url} with the bearer token in {origin}")
        print(end="", flush=True)
        application = routes.application(connection.store, token)
        config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=5)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _owner_token() -> tuple[str, str]:
    """The token, and where the owner finds it."""
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return token, TOKEN_VARIABLE
    path = data_folder() / "owner-token"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        os.fchmod(file.fileno(), 0o600)
        if not (token := file.read().strip()):
            file.write(f"{(token := secrets.token_urlsafe(32))}\n")
    return token, str(path)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        raise Error(f"Cannot listen on {host}:{port} ({error}). Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
