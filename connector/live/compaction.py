"""Removing repeated copies with slackdump's own dedupe.

It works on a copy. That replaces the archive only if it gives every message the same records.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from connector.archive import copying
from connector.archive.copying import Compacted, Report
from connector.archive.fetches.holdings import Holdings
from connector.archive.layout import DATABASE, Layout, is_imported
from connector.archive.sources import Sources
from connector.errors import ConnectorError
from connector.live.slackdump import Slackdump
from connector.live.slackdump_errors import SlackdumpFailed, quotation
from connector.policy.receipts import digest
from connector.settings import Settings
from connector.streams.feeds import MessageFeed
from slackmodel.messages import message_with_content

# Dedupe has no time limits. It reports often, because a report is how it is cancelled.
_DEDUPE_SETTINGS = {
    "SLACKDUMP_TIMEOUT_MS": "1e12",
    "SLACKDUMP_MAX_RUNTIME_MS": "",
    "SLACKDUMP_PROGRESS_INTERVAL_MS": "200",
}


def compact(database: Path, settings: Settings, report: Report) -> Compacted:
    """The caller holds the archives' lock."""
    before = copying.size(database)
    with Holdings(database) as archive:
        is_ours = archive.is_all_ours and not is_imported(database)
    if not is_ours:
        return Compacted(str(database), before, before, "Highwater did not fetch all of it")
    copy = database.parent / ".compacting" / DATABASE
    shutil.rmtree(copy.parent, ignore_errors=True)
    try:
        copy.parent.mkdir(mode=0o700)
        copying.copy(database, copy, lambda: report("Copying the archive"))
        _dedupe(copy.parent, settings, report)
        copying.shrink(copy)
        if dict(_digests(copy, report)) != dict(_digests(database, report)):
            message = f"slackdump's dedupe would change messages, so {database} is left as it was."
            raise ConnectorError("compact_failed", f"{message} Please report this.")
        copying.copy(copy, database, lambda: None)
    except OSError as error:
        message = f"Cannot write to {copy.parent} ({error.strerror}). Free space or allow writing."
        raise ConnectorError("compact_failed", message) from None
    finally:
        shutil.rmtree(copy.parent, ignore_errors=True)
    return Compacted(str(database), before, copying.size(database))


def _dedupe(folder: Path, settings: Settings, report: Report) -> None:
    """It needs no credentials, and gets none."""
    environment = {k: v for k, v in settings.environment.items() if not k.startswith("SLACK_")}
    settings = Settings(environment | _DEDUPE_SETTINGS)
    slackdump = Slackdump(settings, lambda _: report("Running slackdump tools dedupe"), folder)
    try:
        slackdump.ask(["tools", "dedupe", "-log-json", "-execute", str(folder)])
    except SlackdumpFailed as failure:
        raise ConnectorError(
            "compact_failed",
            f"slackdump tools dedupe failed with exit status {failure.status}. The archive is "
            f"as it was. Check slackdump's version.{quotation(failure.error)}",
        ) from None


def _digests(database: Path, report: Report) -> Iterator[tuple[str, int]]:
    """Of each channel's messages, with all that rides on them."""
    with Sources(Layout(database), only_main=True) as sources:
        for channel in sources.with_messages():
            total, feed = 0, MessageFeed(sources, channel, (), partial(message_with_content, None))
            for batch in feed.everything():
                report("Comparing the compacted copy")
                total += sum(digest(item.records) for item in batch)
            yield channel, total
