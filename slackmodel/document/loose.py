"""Reading JSON in which any value may have any shape. A wrong one counts as absent."""

from typing import Any

Json = dict[str, Any]


def text(node: Json, *keys: str) -> str:
    """The first of those that is there. It may be a number."""
    for key in keys:
        if (value := node.get(key)) is not None:
            if type(value) is str and value:
                return value
            if type(value) in (int, float):
                return str(value)
    return ""


def number(node: Json, key: str) -> int:
    return value if type(value := node.get(key)) is int and 0 < value < 2**31 else 0


def object_of(node: Any) -> Json:
    return node if isinstance(node, dict) else {}


def items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else [] if node is None else [node]


def objects(node: Any) -> list[Json]:
    return [part for part in items(node) if isinstance(part, dict)] if node is not None else []


def kind(node: Any) -> str:
    return found if type(node) is dict and type(found := node.get("type")) is str else ""
