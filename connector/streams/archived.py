"""The archives' messages as they stand, read without any cursor. This is what an audit trusts."""

from collections.abc import Iterator
from typing import Self

from connector.archive.layout import Layout
from connector.archive.rows import latest_channels
from connector.archive.sources import Sources
from connector.streams.feeds import MessageFeed
from slackmodel.copies import Recency
from slackmodel.records import Data


class ArchivedMessages:
    """Of a main archive and its scoped ones. An archive of another `team` is refused."""

    def __init__(self, layout: Layout, team: str | None) -> None:
        self._sources, self._team = Sources(layout), team

    def __enter__(self) -> Self:
        try:
            self._sources.team(self._team)
        except BaseException:
            self._sources.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._sources.close()

    def channels(self) -> set[str]:
        """Those that have messages."""
        return {channel for archive in self._sources for channel in archive.with_messages}

    def names(self) -> dict[str, str | None]:
        return {channel: info.name for channel, info in latest_channels(self._sources)}

    def batches(self, channel: str) -> Iterator[tuple[list[tuple[Data, Recency]], int]]:
        """Some of a channel's messages, and how many among them have an unreadable newest copy."""
        feed = MessageFeed(self._sources, channel)
        for batch in feed.everything():
            messages = [(item.records[0], feed.recency(item)) for item in batch if item.records]
            yield messages, sum(item.unreadable for item in batch)
