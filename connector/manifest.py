"""The connector's manifest: manifest.toml, and what follows from the code."""

import tomllib
from functools import cache
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Struct

from connector.settings import VARIABLES
from connector.streams.skips import SUMMARIES
from protocol import __version__
from protocol.manifest import Manifest
from slackmodel.document.nodes import Document
from slackmodel.records import CONNECTOR_KEY, MESSAGE_STREAMS, STREAMS

Json = dict[str, Any]

_USUAL = {
    "semantics": "mutable_state",
    "primary_key": ["id"],
    "incremental": True,
    "selection": {"fields": True, "resources": True},
    "coverage_strategy": "full_inventory",
    "freshness_strategy": "scheduled_window",
}
_RIDERS = MESSAGE_STREAMS[1:]
_RIDER = {
    "incremental": False,
    "state_stream": "messages",
    "coverage_strategy": "checkpoint_window",
}
# By field: the relationship's name, and the stream that it leads to.
_REFERENCES = {
    "channel_id": ("channel", "channels"),
    "message_id": ("message", "messages"),
    "user_id": ("user", "users"),
    "author_id": ("author", "users"),
}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


@cache
def build() -> Manifest:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    data |= {"connector_key": CONNECTOR_KEY, "version": __version__}
    data["reason_display_messages"] = SUMMARIES
    data["runtime_requirements"]["environment_variables"] = VARIABLES
    form = data["setup"]["credential_capture"]
    form["fields"] = [_credential(name, field) for name, field in form["fields"].items()]
    data["profiles"] = [
        {"id": id, **it, "streams": [{"name": name} for name in it.get("streams", data["streams"])]}
        for id, it in data["profiles"].items()
    ]
    data["streams"] = [_stream(name, stream) for name, stream in data["streams"].items()]
    return msgspec.convert(data, Manifest)


def _credential(variable: str, field: Json) -> Json:
    usual = {"type": "password", "required": True, "secret": True, "autocomplete": "off"}
    usual |= {"help_text": field["help_text"], "env": [variable]}
    return {"name": variable.lower(), "label": field["label"]} | usual | field


def _stream(name: str, declared: Json) -> Json:
    kind = STREAMS[name]
    derived = {
        "name": name,
        "description": kind.__doc__,
        "schema": {"type": "object", "required": list(kind.required)} | _schema(kind),
        "query": _query(name, declared.get("query", {})),
        "relationships": _relationships(name),
    }
    return _USUAL | (_RIDER if name in _RIDERS else {}) | declared | derived


def _query(stream: str, fields: dict[str, list[str]]) -> Json:
    names, prose, times, numbers, groups = (
        fields.get(use, []) for use in ("names", "prose", "times", "numbers", "groups")
    )
    ordered = times + numbers
    aggregations = {"count": True, "sum": numbers, "min": ordered, "max": ordered}
    riders = _RIDERS if stream == "messages" else ()
    query = {
        "search": _filled({"lexical_fields": names + prose, "semantic_fields": prose}),
        "range_filters": {field: ["gte", "gt", "lte", "lt"] for field in ordered},
        "aggregations": _filled(aggregations | {"group_by": groups, "group_by_time": times}),
        "expand": [{"name": name, "default_limit": 25, "max_limit": 200} for name in riders],
    }
    return _filled(query)


def _filled(parts: Json) -> Json:
    return {name: part for name, part in parts.items() if part}


def _relationships(stream: str) -> list[Json]:
    references = dict(_REFERENCES)
    if stream == "messages":
        references["user_id"] = "author", "users"
    if stream == "canvases":  # its `message_id` is slackdump's number, and no key
        del references["message_id"]
    found = [
        {"name": name, "stream": target, "foreign_key": field, "cardinality": "has_one"}
        for field, (name, target) in references.items()
        if field in STREAMS[stream].__struct_fields__
    ]
    return found + [
        {"name": rider, "stream": rider, "foreign_key": "message_id", "cardinality": "has_many"}
        for rider in (_RIDERS if stream == "messages" else ())
    ]


def _schema(annotation: Any) -> Json:
    """JSON Schema with nullable types as lists, the only form that PDPP servers read."""
    if annotation == Document:
        return {"type": "array", "items": {"type": "object"}}
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None and issubclass(annotation, Struct):
        types = {k: v for base in annotation.__mro__ for k, v in get_annotations(base).items()}
        properties = {name: _schema(types[name]) for name in annotation.__struct_fields__}
        return {"type": "object", "properties": properties}
    if origin is None:
        return {"type": _JSON_TYPES[annotation]}
    inner = _schema(arguments[0])
    if origin is Annotated:
        return inner | {"format": arguments[1]}
    if origin is list:
        return {"type": "array", "items": inner}
    return inner | {"type": [inner["type"], "null"]}
