"""The files, the canvas and the pictures of the invented workspace."""

import math
from io import BytesIO

from PIL import Image, ImageDraw

from fixtures import documents
from fixtures.archive import T0, msg
from fixtures.export import write_folder

CHANNEL = "C0INCIDENTS"
RUNBOOK = b"""<h1>When the pager goes off</h1>
<p>Say in the channel that you have it. <b>One person leads</b>, and the others report to them.</p>
<h2>The first ten minutes</h2>
<ol><li>Look at the latency dashboard.</li><li>Roll back the last deploy if it is an hour old.</li>
<li>Update the status page.</li></ol>
<h2>Escalation</h2>
<table><tr><th>Service</th><th>Team</th><th>Within</th></tr>
<tr><td>Billing</td><td>Payments</td><td>5 minutes</td></tr>
<tr><td>Search</td><td>Platform</td><td>30 minutes</td></tr></table>
<pre>deployctl rollback --service billing</pre>"""
CHECK = b'''"""Warns two weeks before a renewal is due."""

from datetime import UTC, datetime, timedelta

WARNING = timedelta(days=14)


def is_due(not_after: datetime) -> bool:
    return not_after - datetime.now(UTC) < WARNING
'''
REVIEW = (
    "Review of the incident",
    "The watchdog was muted during a migration, and nobody turned it on again.",
)


def add_to(workspace):
    """Messages that share the files, and a canvas. Call it before the archives are written."""
    at = workspace.ago(0.4)
    chart, review, check, canvas = (_described(*file, at) for file in _files())
    call = _described("F0CALL", "call.mp4", "Recording of the call", b"", at) | {"size": 48_200_000}
    canvas |= {"mode": "quip", "filetype": "quip", "mimetype": "application/vnd.slack-docs"}
    reactions = [{"name": "highwater", "count": 2, "users": ["U0001", "U0003"]}]
    workspace.messages[CHANNEL] += [
        msg(at, "Here is the spike :highwater:", user="U0002", files=[chart]),
        msg(at + 600, "The review, with the recording.", user="U0003", files=[review, call]),
        msg(at + 1200, "This now runs daily.", user="U0002", files=[check], reactions=reactions),
    ]
    workspace.files[CHANNEL] = [chart, review, call, check, canvas]


def write_bytes(folder):
    """Into a slackdump archive."""
    uploads = [(f"__uploads/{id}/{name}", body) for id, name, _, body in _files()]
    pictures = [("__avatars/U0002/bird.png", _bird()), ("emojis/highwater.png", _wave())]
    write_folder(folder, [*uploads, *pictures])


def _files():
    """Each an id, a name, a title and bytes."""
    return [
        ("F0CHART", "latency.png", "Latency during the incident", _chart()),
        ("F0REVIEW", "review.pdf", "Incident review", documents.pdf(*REVIEW)),
        ("F0CHECK", "renewals.py", "renewals.py", CHECK),
        ("F0RUNBOOK", "Runbook", "On-call runbook", RUNBOOK),
    ]


def _described(id, name, title, body, at):
    link = f"https://files.slack.com/files-pri/T0001-{id}/{name}"
    own = {"id": id, "name": name, "title": title, "size": len(body), "created": T0 + at}
    return own | {"mode": "hosted", "url_private": link}


def _chart():
    image = Image.new("RGB", (1440, 900), "#fbfdfe")
    draw = ImageDraw.Draw(image)
    for y in range(200, 801, 150):
        draw.line([(80, y), (1360, y)], "#dbe2e6", 3)
    line = [
        (x, 720 - 18 * math.sin(x / 31) - 470 * math.exp(-(((x - 860) / 90) ** 2)))
        for x in range(80, 1361, 4)
    ]
    draw.polygon([(80, 800), *line, (1360, 800)], "#d3eaf2")
    draw.line(line, "#0b6b8a", 8, "curve")
    draw.text((80, 70), "billing, p99 latency", "#16232b", font_size=56)
    return _png(image)


def _bird():
    image = Image.new("RGB", (192, 192), "#ffe49c")
    draw = ImageDraw.Draw(image)
    draw.polygon([(130, 76), (182, 94), (130, 110)], "#e2711d")
    draw.ellipse((10, 100, 140, 260), "#2f7545")
    draw.ellipse((40, 40, 144, 144), "#2f7545")
    draw.ellipse((96, 70, 120, 94), "#16232b", "white", 6)
    return _png(image)


def _wave():
    image = Image.new("RGBA", (128, 128))
    for top, colour in ((34, "#6cc5e3"), (66, "#3fa9cc"), (98, "#14789a")):
        line = [(x, top + 10 * math.sin(x / 10)) for x in range(4, 125, 2)]
        ImageDraw.Draw(image).line(line, colour, 18, "curve")
    return _png(image)


def _png(image):
    image.save(saved := BytesIO(), "PNG")
    return saved.getvalue()
