"""Whoever watches a run and answers the connector's questions."""

from typing import Any

from protocol.messages import Interaction, Progress

Json = dict[str, Any]


class Operator:
    """By default it shows no progress and cancels every question. Subclass it."""

    interactive = False

    def progress(self, message: Progress, records: int) -> None:
        """Called for each PROGRESS, with the number of records so far."""

    async def answer(self, request: Interaction) -> Json | None:
        """The data that was asked for, or None to cancel."""
        return None
