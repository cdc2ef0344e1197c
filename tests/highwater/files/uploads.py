"""Messages with files, and sources that have their bytes."""

from fixtures.archive import T0, msg
from fixtures.export import export_files

LINK = "https://files.slack.com/files-pri/T0001-{id}/download/{name}?t=xoxe-1-secret"


def upload(id, name, body, **more):
    """As Slack describes it."""
    link = LINK.format(id=id, name=name)
    own = {"id": id, "name": name, "title": name, "size": len(body), "created": T0}
    return own | {"mode": "hosted", "url_private": link, "url_private_download": link} | more


def export_with(files, channel="C1", layout="__uploads/{id}/{name}", **more):
    """`files` maps an id to a name and bytes. Each gets a message, and the fields in `more`."""
    shared = [upload(id, name, body, **more) for id, (name, body) in files.items()]
    messages = [msg(n, "attached", files=[file]) for n, file in enumerate(shared, 1)]
    yield from export_files([(channel, messages)], created=T0)
    if layout:
        yield from ((layout.format(id=id, name=name), body) for id, (name, body) in files.items())
