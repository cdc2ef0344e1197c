"""Times the web page's views over HTTP, from the request to the last byte."""

import os
import time

from benchmarks.searches import COMMON
from fixtures.serving import serving
from highwater import Highwater

_HOME = "/ui/c/default"


def seconds_by_view(store, repeats):
    parent = Highwater(store).search("is:thread in:c00000000", limit=1).data[0].id
    views = {
        "overview": "/",
        "coverage map": f"{_HOME}/map",
        "search, the commonest word": f"{_HOME}/search?q={COMMON}",
        "channels": f"{_HOME}/channels",
        "the largest channel": f"{_HOME}/channels/C00000000",
        "a thread": f"{_HOME}/threads/{parent}",
        "gaps": f"{_HOME}/gaps",
        "runs": f"{_HOME}/runs",
    }
    with serving(store, token=os.urandom(16).hex()) as client:
        return {
            name: min(_seconds(client, path) for _ in range(repeats + 1))
            for name, path in views.items()
        }


def _seconds(client, path):
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - began
