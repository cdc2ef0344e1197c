"""Coverage as people read it: the table, and the lines that end a run or an answer."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from highwater import ChannelVerdict, CoverageMap, CoverageSummary, Gap
from highwater.answers.months import MAP_MONTHS, Cell, MapRow
from highwater.cli import terminal
from highwater.cli.terminal import cell, say
from highwater.coverage.groups import grouped, in_few_lines
from highwater.coverage.remedies import OTHER_ARCHIVE
from highwater.coverage.reports import PARTLY_LISTED, limits_of
from highwater.dates import day, minute, spoken_span
from highwater.wording import count
from protocol.patterns import lazy_pattern
from slackmodel import timestamps

# Like `Highwater.command`.
Command = Callable[..., str]

# Every channel with a gap is in the coverage table. Elsewhere, and for the rest, these are shown.
SHOWN = 20
_LEGEND = "· quiet  ▁▃▅█ 1, 10, 100, 1,000+ messages  ? not vouched for"
_UP_TO_LAST_DATE = lazy_pattern(r".*\d [A-Z][a-z]+ \d{4}( \d\d:[\d:]+ [\w:+-]+)?")
_BARS, _LEVELS = "·▁▃▅█", (0, 9, 99, 999)
_STYLES = dict.fromkeys(("clean", "complete"), "green") | dict.fromkeys(
    ("failed", "missing", "incomplete"), "bold red"
)
# The widths of the table's columns, each with the spaces after it. A narrow one has fewer.
_VERDICT, _CHANNEL, _MESSAGES, _SPAN, _FETCHED = 11, 22, 12, 26, 12
_WIDE, _NARROW = 120, 76


def badge(word: str, width: int = 0) -> tuple[str, str]:
    return word.ljust(width), _STYLES.get(word, "yellow")


def months() -> int:
    """How many fit beside the table's columns."""
    taken = _VERDICT + len(_columns(" " * _CHANNEL))
    return min(max((terminal.width() or _WIDE) - taken - 1, 1), MAP_MONTHS)


def table(table: CoverageMap, command: Command) -> None:
    report, rows = table.report, [row.channel for row in table.rows]
    if not rows:
        say(badge("unknown"), f": {table.why_empty}")
        mending([], report.gaps, command)
        if not report.gaps:
            say_command("  mend: ", command("collect"))
        return warn(report.warnings, report.gaps)
    groups = grouped(gap for row in rows for gap in row.gaps)
    # A sentence that many channels share is told once, below the table.
    shared = [line for group in groups for line in group.lines if line.gaps > 1]
    own = {line.gap.id for group in groups for line in group.lines if line.gaps == 1}
    mends = grouped(row.gaps[0] for row in rows if row.fix)
    fixes = Counter(group.fix(command) for group in mends for _ in group.gaps)
    width = min(max(7, *(terminal.cells(row.label) for row in rows)), _CHANNEL)
    shown = " to ".join(dict.fromkeys(table.months[:1] + table.months[-1:]))
    heading = _columns("channel".ljust(width), "messages", "span", "fetched") + shown
    say((f"{'verdict':<{_VERDICT}}{heading}", "bold"), hang=_VERDICT)
    for row, map_row in zip(rows, table.rows, strict=True):
        say(badge(row.verdict, _VERDICT), _row(map_row, width), hang=None)
        for text in dict.fromkeys(gap.message for gap in row.gaps if gap.id in own):
            say(f"{'':<{_VERDICT}}{text}", hang=_VERDICT + 2)
        if row.fix and fixes[row.fix] == 1:
            say_command(f"{'':<{_VERDICT}}mend: ", row.fix)
    if hidden := len(report.channels) - len(rows):
        say(f"… and {count(hidden, 'more complete channel')}; --all lists them")
    say((_LEGEND, "dim"))
    tally = Counter(row.verdict for row in report.channels)
    verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in tally.items())
    span = _with_zone(spoken_span(report.since, report.until), report.timezone)
    say(badge(report.verdict), f": {verdicts}, {span}")
    for text in [*(line.text for line in shared), *limits_of(report)]:
        say(f"  {text}", hang=4)
    mending([], report.gaps, command)
    for fix, channels in fixes.items():
        if fix and channels > 1:
            say_command(f"  mend {channels:,} of them: ", fix)
    if any(OTHER_ARCHIVE in fix for fix in fixes if fix):
        say(f"{OTHER_ARCHIVE} is a backup, or a new `slackdump archive -o FOLDER CHANNEL_ID`.")
    return warn(report.warnings, report.gaps)


def ending(lead: str, summary: CoverageSummary, command: Command, *, is_brief: bool) -> None:
    """An answer's last lines. `lead` says what was found. One that found something is brief."""
    joint = "; " if summary.verdict == "complete" else ", but "
    tells_span = not is_brief and summary.verdict != "complete" and summary.channel_count
    message = summary.message if tells_span else _with_zone(summary.message, summary.timezone)
    line, style = f"{lead}{joint}{message}", badge(summary.verdict)[1]
    if is_brief:
        warnings = (f" (warning: {w})" for w in summary.warnings if w != PARTLY_LISTED)
        return say((line + "".join(warnings), style.removeprefix("bold ")))
    say((line, style))
    mending(summary.channels, summary.gaps, command, told=summary.message)
    if tells_span:
        span = _with_zone(spoken_span(summary.since, summary.until), summary.timezone)
        say((f"  looked {span}", "dim"), hang=4)
    for limit in limits_of(summary):
        say(f"  {limit}", hang=4)
    return warn(summary.warnings, summary.gaps)


def mending(
    channels: Sequence[ChannelVerdict], others: Sequence[Gap], command: Command, told: str = ""
) -> None:
    """Each channel's worst gap, unless it was `told`. Gaps with one remedy stand together."""
    lines, by_fix = in_few_lines(channels), defaultdict(list)
    fixes = {
        g.gaps[0].group: g.fix(command) for g in grouped(channel.gaps[0] for channel in channels)
    }
    for text, gap, _ in (*((gap.message, gap, 0) for gap in others), *lines[:SHOWN]):
        by_fix[fixes[gap.group] if gap.channel_id else gap.fix].append((text, gap.reason))
    for fix, its_lines in by_fix.items():
        for text, reason in its_lines:
            if not told.startswith(text):
                say(f"  {text} ({reason})", hang=4)
        if fix:
            say_command("  mend: ", fix)
    if more := sum(line.gaps for line in lines[SHOWN:]):
        say_command(f"  … and {more:,} more: ", command("coverage"))


def say_command(lead: str, command: str) -> None:
    say(lead, (command, "bold"), hang=None)


def warn(warnings: Iterable[str], told: Iterable[Gap]) -> None:
    is_told = any(gap.cause == "partly_listed" for gap in told)
    for warning in warnings:
        if not (is_told and warning == PARTLY_LISTED):
            say(badge("warning"), f": {warning}")


def _with_zone(text: str, zone: str) -> str:
    """After its last date, if it has one. A time of day in UTC names its zone already."""
    dated = _UP_TO_LAST_DATE.match(text)
    if not dated or dated[0].endswith(zone):
        return text
    return f"{dated[0]} ({zone}){text[dated.end() :]}"


def _row(row: MapRow, width: int) -> str:
    """All but its verdict."""
    channel = row.channel
    ends = (str(day(timestamps.parse(ts) or 0)) for ts in (channel.first_ts, channel.last_ts))
    span = " to ".join(ends) if channel.messages else ""
    fields = f"{channel.messages:,}", span, minute(channel.as_of)[:10] if channel.as_of else "never"
    return _columns(cell(channel.label, width), *fields) + _strip(row.cells)


def _columns(channel: str, messages: str = "", span: str = "", fetched: str = "") -> str:
    """Those between the verdict and the strip that the terminal has room for."""
    room = terminal.width() or _WIDE
    span = span.ljust(_SPAN) if room >= _WIDE else ""
    fetched = fetched.ljust(_FETCHED) if room >= _NARROW else ""
    return f"{channel}{messages:>{_MESSAGES - 2}}  {span}{fetched}"


def _strip(cells: Iterable[Cell]) -> str:
    return "".join("?" if c.has_gap else _BARS[bisect_left(_LEVELS, c.messages)] for c in cells)
