"""Many gaps in a few lines. One skipped month is a gap in every channel, and one thing to mend."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from highwater.coverage.remedies import backfill
from highwater.coverage.reports import ChannelVerdict
from highwater.gaps import Gap
from highwater.wording import count, subject

G = TypeVar("G", bound=Gap)
_NAMED = 3


class GapLine(NamedTuple):
    text: str
    # The first of those that it stands for, and how many they are.
    gap: Gap
    gaps: int


class GapGroup(NamedTuple, Generic[G]):
    """Gaps with one cause and one remedy."""

    gaps: list[G]

    @property
    def id(self) -> str:
        """What `ack` takes."""
        return self.gaps[0].group if self.gaps[1:] else self.gaps[0].id

    @property
    def lines(self) -> list[GapLine]:
        return _lines((gap, "") for gap in self.gaps)

    @property
    def channels(self) -> list[str]:
        """Those to backfill."""
        return list(dict.fromkeys(filter(None, (gap.remedy.channel_id for gap in self.gaps))))

    def fix(self, command: Callable[..., str]) -> str | None:
        remedy = self.gaps[0].remedy
        return backfill(self.channels, remedy, command) if self.channels else self.gaps[0].fix


def grouped(gaps: Iterable[G]) -> list[GapGroup[G]]:
    """Those that are acknowledged stand apart from the others."""
    groups = defaultdict(list)
    for gap in gaps:
        groups[gap.group, getattr(gap, "acknowledged", False)].append(gap)
    return list(map(GapGroup, groups.values()))


def in_few_lines(channels: Sequence[ChannelVerdict]) -> list[GapLine]:
    """Each channel's worst gap in words, and how many more it has."""
    others = (len(channel.gaps) - 1 for channel in channels)
    endings = (f", and has {count(n, 'more gap')}" if n else "" for n in others)
    return _lines(zip((channel.gaps[0] for channel in channels), endings, strict=True))


def _lines(gaps: Iterable[tuple[Gap, str]]) -> list[GapLine]:
    """Where many channels share a sentence, one line counts them."""
    alike = defaultdict(list)
    for gap, ending in gaps:
        alike[gap.message.removeprefix(_subject(gap)) + ending, gap.group].append(gap)
    lines = []
    for (words, _), same in alike.items():
        if len(same) <= _NAMED + 1:
            lines += [GapLine(_subject(gap) + words, gap, 1) for gap in same]
        else:
            named = ", ".join(map(_subject, same[:_NAMED]))
            text = f"each of {named} and {len(same) - _NAMED:,} more{words}"
            lines.append(GapLine(text, same[0], len(same)))
    return lines


def _subject(gap: Gap) -> str:
    return subject(gap.channel_id, gap.channel_name) if gap.channel_id else ""
