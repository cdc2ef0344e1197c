"""From a template and its values to HTML, and the small helpers that templates use."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from importlib import resources
from itertools import chain
from typing import Any
from zlib import crc32

import jinja2
from markupsafe import Markup

from highwater import dates, wording
from highwater.answers.channels import ChannelInfo
from highwater.answers.hits import FileHit, Hit
from highwater.coverage.groups import grouped
from highwater.coverage.reports import limits_of
from highwater.render import files, links, text
from highwater.render.html import Html
from highwater.render.media import NO_MEDIA
from protocol import __version__
from protocol.patterns import lazy_pattern
from slackmodel import timestamps
from slackmodel.records import CHANNEL_ID

SHADES, AVATAR_COLOURS = 5, 8
_CHANNEL_ID = lazy_pattern(rf"(?<![\w/#]){CHANNEL_ID.pattern}(?![\w/])")


def render(template: str, values: Mapping[str, Any]) -> str:
    """`values` have the `connection`, and who is looking: `visitor`, `is_owner` and `sees_runs`.

    A view that shows what people wrote also gives the `media` that this needs. It may give `marks`
    to highlight. Dates are in the time zone of `dates.in_zone`.
    """
    to = partial(links.to, values["connection"] or "")
    html = Html(to, media := values.get("media", NO_MEDIA), values.get("marks", ()))
    given = {"view": template, "to": to, "html": html, "as_html": html.of, "media": media, **values}
    page = _environment.get_template(f"{template}.html").render(given)
    # A name in a query or a path may hold half a surrogate pair.
    return page.encode(errors="replace").decode()


def _ago(iso: str) -> str:
    seconds = (timestamps.now() - dates.micros_of(iso)) // timestamps.SECOND
    return f"{dates.spoken_age(seconds)} ago" if seconds >= 60 else "just now"


def _day(iso: str) -> str:
    return f"{dates.day(at := dates.micros_of(iso)):%A}, {dates.spoken(at)}"


def _minute(iso: str) -> str:
    at = dates.local(dates.micros_of(iso))
    return f"{at.day} {at:%B %Y %H:%M %Z}"


def _name_of(channel: ChannelInfo) -> str:
    return wording.label(channel.id, channel.name)


def _shade(messages: int, most: int) -> int:
    """On a logarithmic scale. Only a month without any message has none."""
    return math.ceil(SHADES * math.log1p(messages) / math.log1p(most)) if messages else 0


def _month(name: str) -> str:
    return f"{dates.MONTHS[int(name[5:]) - 1].title()} {name[:4]}"


def _told(words: str, names: Mapping[str, str | None] | None = None) -> Markup:
    """What was written for a terminal: backticks become code, and channels get their `names`."""

    def named(id: re.Match[str]) -> str:
        return wording.label(id[0], (names or {}).get(id[0]))

    return Markup().join(
        Markup("<code>{}</code>").format(piece) if n % 2 else _CHANNEL_ID.sub(named, piece)
        for n, piece in enumerate(re.split(r"`([^`]+)`", words))
    )


def _marks_of(hit: Hit | FileHit) -> list[str]:
    """Its highlighted words, for the view that it leads to."""
    words = dict.fromkeys(hit.snippet[start:end] for start, end in hit.highlights)
    return list(words)[: links.MAX_MARKS]


def _sentence(words: str) -> Markup:
    return _told(f"{words[:1].upper()}{words[1:].rstrip('.')}.")


def _static_version() -> str:
    """So that browsers may keep the files until they change."""
    kept = (
        resources.files(__package__).joinpath("static", name) for name in ("page.css", "page.js")
    )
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
    "link_to_search": links.to_search,
    "link_to_task": links.to_task,
    "anchor": links.anchor,
    "label": wording.label,
    "shade": _shade,
    "is_month": re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])").fullmatch,
    "grouped": grouped,
    "limits_of": limits_of,
    "spoken_span": dates.spoken_span,
    "zone_name": dates.zone_name,
    "file_states": files.STATES_IN_WORDS,
    "is_prose": files.is_prose,
    "why_not_kept": files.why_not_kept,
    "why_not_searched": files.why_not_searched,
    "came_and_went": text.came_and_went,
}
_environment.filters |= {
    "ago": _ago,
    "age": dates.spoken_age,
    "by_year": lambda months: Counter(month[:4] for month in months).items(),
    "colour": lambda name: crc32(name.encode(errors="replace")) % AVATAR_COLOURS,
    "counted": wording.count,
    "date": lambda iso: dates.spoken(dates.micros_of(iso)),
    "day": _day,
    "iso_date": lambda iso: dates.day(dates.micros_of(iso)).isoformat(),
    "clock": dates.clock,
    "second": lambda iso: f"{dates.local(dates.micros_of(iso)):%H:%M:%S}",
    "flat": lambda lists: list(chain.from_iterable(lists)),
    "marks": _marks_of,
    "minute": _minute,
    "month": _month,
    "name": _name_of,
    "number": "{:,}".format,
    "sent_at": lambda id: timestamps.iso(timestamps.parse(id.partition(":")[2]) or 1),
    "sentence": _sentence,
    "told": _told,
    "size": wording.size_in_words,
}
