"""Which workspace an export is of. Only slackdump's formats name it."""

from collections import Counter


class Teams:
    def __init__(self) -> None:
        self.named: str | None = None
        self.is_grid = False
        self.of_users: Counter[str] = Counter()
        # They count only in an export whose users name no team.
        self.of_messages: Counter[str] = Counter()
        self.general_channels: set[str] = set()

    def likeliest_first(self) -> list[str]:
        """A Grid export is of several."""
        found = [team for team, _ in (self.of_users or self.of_messages).most_common()]
        return [self.named] if self.named else found if self.is_grid else found[:1]
