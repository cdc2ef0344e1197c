"""Bringing data in. This is the only part of Highwater that knows the connector.

A module is loaded when it is first used, as `collect.runs`, so that answers do without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["account", "archives", "audit", "compacting", "imports", "runs"]

if TYPE_CHECKING:
    from highwater.collect import account, archives, audit, compacting, imports, runs
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
