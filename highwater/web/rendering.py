"""From a template and its values to a response, and the small helpers that templates use."""

import math
import re
from collections import Counter
from functools import partial
from importlib.resources import files
from itertools import chain
from zlib import crc32

import jinja2
from litestar import MediaType, Response

from highwater import ChannelInfo, __version__, dates, wording
from highwater.coverage.reports import in_few_lines
from highwater.http.requests import AnyRequest
from highwater.web import links, markup
from highwater.web.visitors import is_owner, sees_runs, visitor_of
from protocol import times
from slackmodel import timestamps

SHADES, AVATAR_COLOURS = 5, 8
_GROUP_NAME = re.compile(r"mpdm-(.+)-\d+")


def render(
    request: AnyRequest,
    template: str,
    connection: str | None = None,
    *,
    status: int = 200,
    **values: object,
) -> Response[str]:
    to = partial(links.to, connection or "")
    text = _environment.get_template(f"{template}.html").render(
        view=template,
        connection=connection,
        visitor=visitor_of(request),
        is_owner=is_owner(request),
        sees_runs=sees_runs(request),
        to=to,
        as_html=partial(markup.html, channel_link=partial(to, "channels")),
        **values,
    )
    # A name in a query or a path may hold half a surrogate pair.
    return Response(
        text.encode(errors="replace").decode(), media_type=MediaType.HTML, status_code=status
    )


def _ago(iso: str) -> str:
    seconds = (timestamps.now() - dates.micros_of(iso)) // timestamps.SECOND
    return f"{dates.spoken_age(seconds)} ago" if seconds >= 60 else "just now"


def _label(channel: str, name: str | None) -> str:
    """Slack names a group conversation after its people, as in mpdm-ada--bob-1."""
    group = _GROUP_NAME.fullmatch(name or "")
    return ", ".join(group[1].split("--")) if group else wording.label(channel, name)


def _name_of(channel: ChannelInfo) -> str:
    return _label(channel.id, channel.name)


def _shade(messages: int, most: int) -> int:
    """On a logarithmic scale. Only a month without any message has none."""
    return math.ceil(SHADES * math.log1p(messages) / math.log1p(most)) if messages else 0


def _month(name: str) -> str:
    return f"{dates.MONTHS[int(name[5:]) - 1].title()} {name[:4]}"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _static_version() -> str:
    """So that browsers may keep the files until they change."""
    kept = (files(__package__).joinpath("static", name) for name in ("page.css", "page.js"))
    return f"{crc32(b''.join(file.read_bytes() for file in kept)):x}"


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {
    "version": __version__,
    "static_version": _static_version(),
    "link_to": links.to,
    "link_to_gap": links.to_gap,
    "anchor": links.anchor,
    "label": _label,
    "shade": _shade,
    "in_few_lines": in_few_lines,
    "spoken_span": dates.spoken_span,
    "highlighted": markup.highlighted,
}
_environment.filters |= {
    "ago": _ago,
    "age": dates.spoken_age,
    "by_year": lambda months: Counter(month[:4] for month in months).items(),
    "colour": lambda name: crc32(name.encode(errors="replace")) % AVATAR_COLOURS,
    "counted": wording.count,
    "day": lambda iso: f"{times.parse(iso):%A}, {dates.spoken(dates.micros_of(iso))}",
    "emoji": markup.emoji,
    "flat": lambda lists: list(chain.from_iterable(lists)),
    "minute": lambda iso: f"{dates.spoken(dates.micros_of(iso))} {iso[11:16]} UTC",
    "month": _month,
    "name": _name_of,
    "number": "{:,}".format,
    "sentence": _sentence,
}
