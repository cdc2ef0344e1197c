"""The commands that back a store up, restore it, and erase from it."""

from typing import Annotated

import typer

from highwater.cli.options import Call, ChannelsOption, not_empty, option
from highwater.cli.views import custody as views

PathArgument = Annotated[str, typer.Argument(metavar="PATH", help="The backup's folder.")]


def backup(
    call: Call,
    path: PathArgument,
    check: Annotated[bool, option("--check", None, "Only read it through.")] = False,
) -> None:
    """Write all that the store has into a folder, or check one."""
    result = call.highwater.check_backup(path) if check else call.highwater.backup(path)
    call.show(result, views.checked if check else views.backed_up, sound=not result.lost)


def restore(call: Call, path: PathArgument) -> None:
    """Fill an empty store of either kind from a backup."""
    result = call.highwater.restore(path)
    call.show(result, views.restored, sound=not result.lost)


def erase(
    call: Call,
    people: Annotated[
        list[str] | None, option("--person", "NAME", "An id, a handle or a name. May be repeated.")
    ] = None,
    channels: ChannelsOption = None,
    messages: Annotated[
        list[str] | None, option("--message", "ID", "Or a permalink. May be repeated.")
    ] = None,
    before: Annotated[
        str | None, option("--before", "DATE", "Sent before this.", callback=not_empty)
    ] = None,
    apply: Annotated[bool, option("--apply", None, "Erase them. This cannot be undone.")] = False,
) -> None:
    """Count the messages that meet all that is given, or erase them."""
    result = call.highwater.erase(
        person=people or (),
        channel=channels or (),
        message=messages or (),
        before=before,
        apply=apply,
    )
    call.show(result, lambda *_: views.erasure(result))
