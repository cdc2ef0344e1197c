"""Removing repeated copies with slackdump's own dedupe.

It works on a copy. That replaces the archive only if it gives every message the same records.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from connector.archive import copying
from connector.archive.copying import Compacted, Report
from connector.archive.holdings import Holdings
from connector.archive.layout import DATABASE, Layout, is_imported
from connector.archive.sources import Sources
from connector.errors import ConnectorError
from connector.live import slackdump
from connector.live.slackdump_errors import said
from connector.live.slackdump_log import Log
from connector.policy.receipts import digest, encode
from connector.settings import Settings
from connector.streams import render
from connector.streams.feeds import MessageFeed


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
    command = [slackdump.program(settings), "tools", "dedupe", "-log-json", "-execute", str(folder)]
    environment = {k: v for k, v in settings.environment.items() if not k.startswith("SLACK_")}
    with (folder / "log").open("w+b") as told:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=told,
                stderr=told,
                cwd=folder,
                env=environment,
            )
        except OSError as error:
            raise slackdump.missing(command[0], error) from None
        try:
            while process.poll() is None:
                report("Running slackdump tools dedupe")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
        finally:
            process.kill()
            process.wait()
        log = Log()
        log.read(os.pread(told.fileno(), 1 << 20, 0) + b"\n")
    if process.returncode or log.error:
        raise ConnectorError(
            "compact_failed",
            f"slackdump tools dedupe failed with exit status {process.returncode}. The archive is "
            f"as it was. Check slackdump's version.{said(log.error or log.plain_text)}",
        )


def _digests(database: Path, report: Report) -> Iterator[tuple[str, int]]:
    """Of each channel's messages, with all that rides on them."""
    with Sources(Layout(database), only_main=True) as sources:
        [archive] = sources
        for channel in archive.with_messages:
            total = 0
            feed = MessageFeed(
                sources, channel, (), lambda *at: render.message_with_content(None, *at)
            )
            for batch in feed.everything():
                report("Comparing the compacted copy")
                total += sum(digest(map(encode, item.records)) for item in batch)
            yield channel, total
