"""What collecting takes and gives. These stand apart, so that using them loads no connector."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from highwater.collect.resources import Resources
from highwater.connection import ConnectionSettings
from highwater.gaps import Remedy
from runner.store.runs import Run
from slackmodel.sources import Source

# The note that says why `watch` could not compact, until compacting succeeds.
COMPACTING_FAILURE = "compacting_failure"


class RunPlan(Struct, frozen=True, kw_only=True):
    # What started the run, as the list of runs shows it.
    trigger: str
    # Channel ids for `messages`, and record keys for the other streams. None for everything.
    resources: Resources | None = None
    # Whether to leave out the streams that `resources` does not name. If it names `messages`,
    # none is left out: a channel is not complete without its reactions, contents and names.
    only_named_streams: bool = False
    # Whether to send everything again, whatever the cursor says.
    full: bool = False
    # Whether to read what is on disk, even if the connection is live.
    offline: bool = False
    # These replace the connection's settings, once a run with them succeeds.
    settings: ConnectionSettings | None = None
    # In seconds: how old the data may be from now on. Zero for any age, and None for as before.
    max_age: int | None = None
    # Whether it is one of the frequent runs that `watch` makes of every connection.
    unattended: bool = False
    # Whether the remembered workspace and root win over the variables. `unattended` implies it.
    keeps_source: bool = False
    # What was imported for this run.
    sources: Sequence[Source] = ()
    # What has files to keep, besides the archives, and of which channels if not of all.
    file_sources: Sequence[str] = ()
    file_channels: Sequence[str] | None = None


class ImportRun(Run):
    sources: list[Source] = []  # noqa: RUF012 - msgspec copies it

    @classmethod
    def of(cls, run: Run, sources: Sequence[Source]) -> "ImportRun":
        return cls(**asdict(run), sources=list(sources))


class FetchedFiles(Struct):
    """How many files of the channels are in each state, after a fetch."""

    kept: int = 0
    link_only: int = 0
    gone: int = 0
    failed: int = 0
    too_large: int = 0
    external: int = 0
    # How many this fetch brought.
    downloaded: int = 0
    # For each cause that held files back, what the owner can do.
    advice: list[str] = []


class Origin(Struct):
    """Somewhere that a connection's messages come from."""

    kind: Literal["live", "archive", "backfills", "imports"]
    # For `live`, the workspace. Otherwise a path.
    name: str


class Removal(Struct):
    """Paths."""

    # The copies of its imports, and of the backups that were backfilled.
    deleted: list[str]
    # The owner's own archives, those fetched from Slack, and copies that something else may read.
    kept: list[str]


class ChannelAudit(Struct):
    channel_id: str
    name: str | None
    archived: int = 0
    absent: int = 0
    outdated: int = 0
    retained_only: int = 0
    unreadable: int = 0
    remedy: Remedy | None = None
    fix: str | None = None
    # Those that would be absent or outdated, in a channel that SLACK_CHANNEL_ALLOWLIST leaves out.
    left_out: int = 0


class Audit(Struct):
    absent: int
    outdated: int
    retained_only: int
    unreadable: int
    channels: list[ChannelAudit]
    left_out: int = 0

    @property
    def sound(self) -> bool:
        return not (self.absent or self.outdated or self.unreadable)


class CompactedArchive(Struct):
    path: str
    bytes_before: int
    bytes_after: int
    # Why it was left as it is, if it was.
    skipped: str | None = None


class Compaction(Struct):
    bytes_before: int
    bytes_after: int
    archives: list[CompactedArchive]
    # How many messages the audit compared, and how many gaps are open before and after.
    audited: int
    gaps: int
