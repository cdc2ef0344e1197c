"""What the commands print for people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from connector import timestamps
from highwater.coverage import OTHER_ARCHIVE, Coverage, Judged, Report
from highwater.dates import Period, day
from highwater.directory import label
from highwater.search import Answer
from highwater.strips import LEGEND, Strips
from highwater.terminal import cell, count, say
from runner.store.runs import Event, Run

if TYPE_CHECKING:
    from highwater.audit import Audit

# Every doubtful channel is in the coverage table. Elsewhere, and for the rest, these are shown.
SHOWN = 20
_STYLES = dict.fromkeys(("clean", "complete"), "green") | dict.fromkeys(
    ("failed", "missing", "incomplete"), "bold red"
)


def _badge(word: str, width: int = 0) -> tuple[str, str]:
    return word.ljust(width), _STYLES.get(word, "yellow")


def run(result: Run, coverage: Coverage | None) -> None:
    """`coverage` names the channels behind the gaps. Without it, the gaps speak for themselves."""
    gaps, entries = result.known_gaps, coverage.cursor.ledger.channels if coverage else {}
    judged = coverage.judge([c for c, e in entries.items() if e.gaps], Period()) if coverage else []
    if result.failure:
        say(_badge("failed"), f": {result.failure.message}", error=True)
        for line in (result.failure.stderr or "").splitlines()[-10:]:
            say(f"  {line}", error=True)
    else:
        holes = f"gaps in {count(len(judged), 'channel')}" if judged else "with gaps"
        records = count(result.records, "record")
        say(_badge(result.outcome or result.status), f": {records}, {holes if gaps else 'no gaps'}")
    for gap in gaps:
        named = [j for j in judged if any(g.reason == gap["reason"] for g in j.gaps)]
        if gap["stream"] != "messages" or not named:
            say(f"  {gap['reason']}: {gap.get('message', gap['stream'])}")
    if coverage and gaps:
        _mending(judged, coverage)
    _warn(coverage.warnings() if coverage else ())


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


def coverage_table(report: Report, coverage: Coverage, period: Period, *, everything: bool) -> None:
    if not report.channels:
        say(_badge("unknown"), f": {coverage.summary([], period).message}")
        say("  mend: ", (coverage.fix("collect", ""), "bold"))
        return _warn(report.warnings)
    doubtful = [row for row in report.channels if row.verdict != "complete"]
    complete = sorted(report.channels[len(doubtful) :], key=lambda row: -row.messages)
    rows = doubtful + (complete if everything else complete[:SHOWN])
    strips = Strips(coverage, rows, period)
    width = min(max(7, *(len(row.label) + 1 for row in rows)), 28)
    heading = f"{'verdict':<11}{'channel':<{width}} {'messages':>9}  {'span':<24}  {'fetched':<12}"
    say((heading + strips.heading, "bold"))
    for row in rows:
        span = " to ".join(
            str(day(timestamps.parse(ts) or 0)) for ts in (row.first_ts, row.last_ts)
        )
        say(
            _badge(row.verdict, 11),
            f"{cell(row.label, width)} {row.messages:>9,}  {span if row.messages else '':<24}  ",
            f"{(row.as_of or 'never')[:10]:<12}{strips.of(row.channel_id)}",
        )
        for gap in row.gaps:
            say(f"{'':<11}{gap.message}")
        if row.fix:
            say(f"{'':<11}mend: ", (row.fix, "bold"))
    if hidden := len(report.channels) - len(rows):
        say(f"… and {count(hidden, 'more complete channel')}; --all lists them")
    say((LEGEND, "dim"))
    tally = Counter(row.verdict for row in report.channels)
    say(
        _badge(report.verdict), ": " + ", ".join(f"{n:,} {verdict}" for verdict, n in tally.items())
    )
    _explain_other_archive(doubtful)
    return _warn(report.warnings)


def messages(answer: Answer, coverage: Coverage, *, searched: bool) -> None:
    for message in answer.data:
        author = message["user_name"] or message.get("user_id") or message.get("bot_id") or "?"
        reply = "↳ " if message.get("thread_ts") not in (None, message["ts"]) else ""
        first, *rest = message["display_text"].replace("\t", "    ").split("\n")
        say(
            (_minute(message.get("sent_at", "")), "dim"),
            f"  {label(message['channel_id'], message['channel_name'])}  {reply}",
            (f"{author}:", "bold"),
            f" {first}",
        )
        for line in rest:
            say(f"    {line}")
        for line in "\n".join(message["attachment_texts"]).splitlines():
            say(f"    | {line}")
    summary, found = answer.coverage, len(answer.data)
    noun = ("match", "matches") if searched else ("message", "messages")
    lead = count(found, *noun) if found else f"no {noun[1]}"
    if answer.has_more:
        lead = f"the newest {lead} (raise --limit for more)"
    joint = "; " if summary.verdict == "complete" else ", but "
    say((f"{lead}{joint}{summary.message}", _badge(summary.verdict)[1]))
    _mending(summary.channels, coverage, first_is_told=True)
    _warn(summary.warnings)


def audit(result: "Audit") -> None:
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
    channels: Sequence[Judged], coverage: Coverage, *, first_is_told: bool = False
) -> None:
    for index, judged in enumerate(channels[:SHOWN]):
        gap = judged.gaps[0]
        if index or not first_is_told:
            say(f"  {gap.message} ({gap.reason})")
        say("  mend: ", (judged.fix or "", "bold"))
    if channels[SHOWN:]:
        say(f"  … and {len(channels) - SHOWN:,} more: {coverage.connection.command('coverage')}")


def _explain_other_archive(channels: Iterable[Judged]) -> None:
    if any(OTHER_ARCHIVE in (judged.fix or "") for judged in channels):
        say(f"{OTHER_ARCHIVE} is a backup, or a new `slackdump archive -o FOLDER CHANNEL_ID`.")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(_badge("warning"), f": {warning}")


def _minute(iso: str) -> str:
    return iso[:16].replace("T", " ")
