"""From what an owner asks for to a START's scope."""

from collections.abc import Iterable, Mapping, Sequence

from protocol.messages import Scope, StreamScope

Resources = Mapping[str, Sequence[str]]


def build(streams: Iterable[str], resources: Resources | None = None) -> Scope:
    """The streams, and any other that `resources` names, each with its resources."""
    resources = resources or {}
    names = dict.fromkeys([*streams, *resources])
    return Scope([StreamScope(name, list(resources.get(name, ())) or None) for name in names])
