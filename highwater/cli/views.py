"""What the commands print for people. Nothing here asks the store."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from connector.interface import timestamps
from highwater import Audit, ChannelVerdict, CoverageMap, Gap, MessagesAnswer, Source
from highwater.cli.terminal import cell, say
from highwater.coverage.months import Cell
from highwater.coverage.remedies import OTHER_ARCHIVE
from highwater.coverage.reports import PARTLY_LISTED, OpenGaps
from highwater.dates import day, spoken_span
from highwater.wording import count, label
from runner.store.runs import Event, Failure, Run

# Like `Highwater.command`.
Command = Callable[..., str]

# Every channel with a gap is in the coverage table. Elsewhere, and for the rest, these are shown.
SHOWN = 20
_LEGEND = "· quiet  ▁▃▅█ 1, 10, 100, 1,000+ messages  ? not vouched for"
_BARS, _LEVELS = "·▁▃▅█", (0, 9, 99, 999)
_STYLES = dict.fromkeys(("clean", "complete"), "green") | dict.fromkeys(
    ("failed", "missing", "incomplete"), "bold red"
)


def _badge(word: str, width: int = 0) -> tuple[str, str]:
    return word.ljust(width), _STYLES.get(word, "yellow")


def run(result: Run, open_gaps: OpenGaps, command: Command) -> None:
    channels = open_gaps.channels
    gaps = f"gaps in {count(len(channels), 'channel')}" if channels else "with gaps"
    records = count(result.records, "record")
    told = gaps if result.known_gaps else "no gaps"
    say(_badge(result.outcome or result.status), f": {records}, {told}")
    by_channel = {gap.reason for gap in (*open_gaps.gaps, *(g for c in channels for g in c.gaps))}
    _skips(
        s for s in result.known_gaps if s["stream"] != "messages" or s["reason"] not in by_channel
    )
    if result.known_gaps:
        _mending(channels, open_gaps.gaps, command)
    _warn(open_gaps.warnings, open_gaps.gaps)


def sources(imported: Iterable[Source]) -> None:
    for source in imported:
        span = spoken_span(source.since, source.until)
        say(
            f"{Path(source.path).name}: {source.format}, {count(source.messages, 'message')} {span}"
        )


def failed_run(result: Run, failure: Failure) -> None:
    say(_badge("failed"), f": {failure.message}", error=True)
    for line in (failure.stderr or "").splitlines()[-10:]:
        say(f"  {line}", error=True)
    _skips(result.known_gaps)


def runs(results: Sequence[Run]) -> None:
    for result in results:
        gaps = ", ".join(dict.fromkeys(str(gap["reason"]) for gap in result.known_gaps))
        say(
            f"{result.run_id}  {_minute(result.started_at)}  ",
            _badge(result.outcome or result.status, 8),
            f"{result.trigger:<10}{count(result.records, 'record'):>18}  ",
            result.failure.code if result.failure else gaps,
        )
    if not results:
        say("No runs yet. Start one with `highwater collect`.")


def timeline(result: Run, events: Iterable[Event]) -> None:
    runs([result])
    for event in events:
        facts = (event.data.get(key) for key in ("trigger", "stream", "message", "outcome"))
        say(f"  {event.occurred_at}  {event.event_type:<20} {'  '.join(filter(None, facts))}")
    for stream in result.scope.streams:
        if stream.resources:
            say(f"  {stream.name} narrowed to {', '.join(stream.resources)}")
    if result.failure:
        say(f"  {result.failure.message}")


def coverage_table(table: CoverageMap, command: Command) -> None:
    report, rows = table.report, [row.channel for row in table.rows]
    if not rows:
        say(_badge("unknown"), f": {table.why_empty}")
        _mending([], report.gaps, command)
        if not report.gaps:
            say("  mend: ", (command("collect"), "bold"))
        return _warn(report.warnings, report.gaps)
    fixes = Counter(row.fix for row in rows)
    width = min(max(7, *(len(row.label) + 1 for row in rows)), 28)
    heading = f"{'verdict':<11}{'channel':<{width}} {'messages':>9}  {'span':<24}  {'fetched':<12}"
    say((heading + " to ".join(dict.fromkeys(table.months[:1] + table.months[-1:])), "bold"))
    for row, cells in ((row.channel, row.cells) for row in table.rows):
        span = " to ".join(
            str(day(timestamps.parse(ts) or 0)) for ts in (row.first_ts, row.last_ts)
        )
        say(
            _badge(row.verdict, 11),
            f"{cell(row.label, width)} {row.messages:>9,}  {span if row.messages else '':<24}  ",
            f"{(row.as_of or 'never')[:10]:<12}{_strip(cells)}",
        )
        for text in dict.fromkeys(gap.message for gap in row.gaps):
            say(f"{'':<11}{text}")
        if row.fix and fixes[row.fix] == 1:
            say(f"{'':<11}mend: ", (row.fix, "bold"))
    if hidden := len(report.channels) - len(rows):
        say(f"… and {count(hidden, 'more complete channel')}; --all lists them")
    say((_LEGEND, "dim"))
    tally = Counter(row.verdict for row in report.channels)
    verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in tally.items())
    say(_badge(report.verdict), f": {verdicts}, {spoken_span(report.since, report.until)}")
    _mending([], report.gaps, command)
    for fix, channels in fixes.items():
        if fix and channels > 1:
            say(f"  mend {channels:,} of them: ", (fix, "bold"))
    if any(OTHER_ARCHIVE in fix for fix in fixes if fix):
        say(f"{OTHER_ARCHIVE} is a backup, or a new `slackdump archive -o FOLDER CHANNEL_ID`.")
    return _warn(report.warnings, report.gaps)


def messages(answer: MessagesAnswer, command: Command, *, searched: bool) -> None:
    for message in answer.data:
        author = message.user_name or message.user_id or message.bot_id or "?"
        reply = "↳ " if message.thread_ts not in (None, message.ts) else ""
        first, *rest = message.display_text.replace("\t", "    ").split("\n")
        say(
            (_minute(message.sent_at), "dim"),
            f"  {label(message.channel_id, message.channel_name)}  {reply}",
            (f"{author}:", "bold"),
            f" {first}",
        )
        for line in rest:
            say(f"    {line}")
        for line in "\n".join(message.attachment_texts).splitlines():
            say(f"    | {line}")
        for file in message.files:
            title, *more = "\n".join(file.words()).splitlines() or ["hidden by Slack"]
            say(f"    [file] {title}")
            for line in more:
                say(f"    | {line}")
        for kind in message.lost_blocks:
            say((f"    [{kind}: not in the archive]", "dim"))
    summary, found = answer.coverage, len(answer.data)
    noun = ("match", "matches") if searched else ("message", "messages")
    lead = count(found, *noun) if found else f"no {noun[1]}"
    if answer.has_more:
        lead = f"the newest {lead} (raise --limit for more)"
    joint = "; " if summary.verdict == "complete" else ", but "
    say((f"{lead}{joint}{summary.message}", _badge(summary.verdict)[1]))
    _mending(summary.channels, summary.gaps, command, told=summary.message)
    if summary.verdict != "complete" and summary.channel_count:
        say((f"  looked {spoken_span(summary.since, summary.until)}", "dim"))
    _warn(summary.warnings, summary.gaps)


def audit(result: Audit) -> None:
    differing = [c for c in result.channels if c.fix or c.retained_only or c.unreadable]
    if differing:
        say(
            (
                f"{'channel':<28}{'archived':>10}{'absent':>10}{'outdated':>10}  retained only",
                "bold",
            )
        )
    for c in differing:
        name = cell(f"{label(c.channel_id, c.name)} {c.channel_id if c.name else ''}", 28)
        unreadable = f"  ({c.unreadable:,} unreadable)" if c.unreadable else ""
        say(
            f"{name}{c.archived:>10,}{c.absent:>10,}{c.outdated:>10,}{c.retained_only:>15,}{unreadable}"
        )
    archived = sum(channel.archived for channel in result.channels)
    say(
        (
            f"{count(archived, 'archived message')}: {result.absent:,} absent from the store, "
            f"{result.outdated:,} outdated; {result.retained_only:,} retained only there",
            "green" if result.sound else "bold red",
        )
    )
    for fix in dict.fromkeys(channel.fix for channel in differing if channel.fix):
        say("  mend: ", (fix, "bold"))


def _mending(
    channels: Sequence[ChannelVerdict], others: Sequence[Gap], command: Command, told: str = ""
) -> None:
    """Each channel's worst gap, unless it was `told`. Gaps with one remedy stand together."""
    by_fix: dict[str | None, list[Gap]] = defaultdict(list)
    for gap in (*others, *(channel.gaps[0] for channel in channels[:SHOWN])):
        by_fix[gap.fix].append(gap)
    for fix, gaps in by_fix.items():
        for gap in gaps:
            if not told.startswith(gap.message):
                say(f"  {gap.message} ({gap.reason})")
        if fix:
            say("  mend: ", (fix, "bold"))
    if channels[SHOWN:]:
        say(f"  … and {len(channels) - SHOWN:,} more: {command('coverage')}")


def _skips(skips: Iterable[dict[str, Any]]) -> None:
    for skip in skips:
        say(f"  {skip['reason']}: {skip.get('message', skip['stream'])}")


def _strip(cells: Iterable[Cell]) -> str:
    return "".join("?" if c.has_gap else _BARS[bisect_left(_LEVELS, c.messages)] for c in cells)


def _warn(warnings: Iterable[str], told: Iterable[Gap]) -> None:
    is_told = any(gap.cause == "partly_listed" for gap in told)
    for warning in warnings:
        if not (is_told and warning == PARTLY_LISTED):
            say(_badge("warning"), f": {warning}")


def _minute(iso: str) -> str:
    return iso[:16].replace("T", " ")
