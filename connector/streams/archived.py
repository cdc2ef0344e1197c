"""The archives' messages as they stand, read without any cursor. This is what an audit trusts."""

from collections.abc import Iterator

from connector.archive.layout import Layout
from connector.archive.rows import latest_channels
from connector.archive.sources import Sources
from connector.streams.feeds import MessageFeed
from slackmodel import entities
from slackmodel.copies import Recency
from slackmodel.records import Data


class ArchivedMessages(Sources):
    """Of a main archive and its scoped ones. An archive of another `team` is refused."""

    def __init__(self, layout: Layout, team: str | None) -> None:
        super().__init__(layout)
        try:
            self.team(team)
        except BaseException:
            self.close()
            raise

    channels = Sources.with_messages

    def names(self) -> dict[str, str | None]:
        return {channel.id: channel.name for channel in latest_channels(self, entities.channel)}

    def batches(self, channel: str) -> Iterator[tuple[list[tuple[Data, Recency]], int]]:
        """Some of a channel's messages, and how many among them have an unreadable newest copy."""
        feed = MessageFeed(self, channel)
        for batch in feed.everything():
            messages = [(item.records[0], feed.recency(item)) for item in batch if item.records]
            yield messages, sum(item.unreadable for item in batch)
