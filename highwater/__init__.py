"""Load Slack archives into a store: every message is delivered, or a gap names its channel.

`Highwater` has every operation. docs/python.md describes it.
"""

from highwater.answers.channels import ChannelInfo, ChannelsAnswer
from highwater.answers.files import FileContents, FileInfo, FilesAnswer
from highwater.answers.finding import (
    ChannelPage,
    MessagesAnswer,
    MessageStream,
    ThreadAnswer,
)
from highwater.answers.history import HistoryAnswer, MessageVersion
from highwater.answers.hits import FileHit, Hit
from highwater.answers.messages import MarkedUp, Message, Reaction
from highwater.answers.months import CoverageGrid, CoverageMap
from highwater.answers.people import PeopleAnswer, PersonInfo
from highwater.answers.records import RecordsAnswer
from highwater.answers.searching import Count, CountAnswer, SearchAnswer
from highwater.answers.threads import Missing
from highwater.api import Highwater
from highwater.collect.reports import Audit, Compaction, FetchedFiles, ImportRun, Removal, RunPlan
from highwater.coverage.acknowledgements import Acknowledgement, OpenGap
from highwater.coverage.reports import ChannelVerdict, CoverageReport, CoverageSummary
from highwater.custody.formats import Exported
from highwater.custody.reports import Backup, ErasureReport
from highwater.errors import InvalidRequest
from highwater.files.reports import FilesMoved
from highwater.gaps import Gap, Remedy
from highwater.site.report import Published
from highwater.unattended.status import ConnectionInfo, ConnectionStatus, Status
from protocol import __version__
from protocol.errors import Error
from runner.operator import Operator
from runner.store.runs import Run
from slackmodel.document.nodes import SharedFile
from slackmodel.sources import Source

__all__ = [
    "Acknowledgement",
    "Audit",
    "Backup",
    "ChannelInfo",
    "ChannelPage",
    "ChannelVerdict",
    "ChannelsAnswer",
    "Compaction",
    "ConnectionInfo",
    "ConnectionStatus",
    "Count",
    "CountAnswer",
    "CoverageGrid",
    "CoverageMap",
    "CoverageReport",
    "CoverageSummary",
    "ErasureReport",
    "Error",
    "Exported",
    "FetchedFiles",
    "FileContents",
    "FileHit",
    "FileInfo",
    "FilesAnswer",
    "FilesMoved",
    "Gap",
    "Highwater",
    "HistoryAnswer",
    "Hit",
    "ImportRun",
    "InvalidRequest",
    "MarkedUp",
    "Message",
    "MessageStream",
    "MessageVersion",
    "MessagesAnswer",
    "Missing",
    "OpenGap",
    "Operator",
    "PeopleAnswer",
    "PersonInfo",
    "Published",
    "Reaction",
    "RecordsAnswer",
    "Remedy",
    "Removal",
    "Run",
    "RunPlan",
    "SearchAnswer",
    "SharedFile",
    "Source",
    "Status",
    "ThreadAnswer",
    "__version__",
]
