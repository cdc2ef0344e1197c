"""The commands that serve other programs."""

import sys
from typing import Annotated

from highwater.cli import terminal
from highwater.cli.options import (
    ConnectionOption,
    JsonOption,
    StoreOption,
    opened,
    option,
)
from highwater.connection import DEFAULT


def serve(
    host: Annotated[str, option("--host", "HOST", "Default: 127.0.0.1.")] = "127.0.0.1",
    port: Annotated[int, option("--port", "N", "Default: 7670.", min=0, max=65535)] = 7670,
    store: StoreOption = None,
    connection: ConnectionOption = DEFAULT,
    json: JsonOption = False,
) -> None:
    """Serve the run, record and coverage routes, behind HIGHWATER_OWNER_TOKEN."""
    from highwater.http.server import Server

    with opened(store, connection, json) as highwater, Server(highwater, host, port) as server:
        if not server.is_loopback:
            terminal.say(
                "Warning: other machines can connect, and HTTP is not encrypted.", error=True
            )
        if json:
            terminal.say_json({"url": server.url, "token": server.token_origin})
        else:
            terminal.say(f"Serving on {server.url} with the bearer token in {server.token_origin}")
        sys.stdout.flush()
        server.run()
