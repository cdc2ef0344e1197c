"""Load Slack archives into a store: every message is delivered, or a gap names its channel.

`Highwater` has every operation. docs/python.md describes it.
"""

from highwater.answers import (
    ChannelPage,
    Hit,
    MessagesAnswer,
    MessageStream,
    SearchAnswer,
    ThreadAnswer,
)
from highwater.api import Highwater
from highwater.api.reading import RecordsAnswer
from highwater.collect.imports import ImportRun
from highwater.collect.plans import RunPlan
from highwater.collect.removing import Removal
from highwater.coverage.audit import Audit
from highwater.coverage.grid import CoverageGrid
from highwater.coverage.listing import ChannelInfo, ChannelsAnswer
from highwater.coverage.months import CoverageMap
from highwater.coverage.remedies import Remedy
from highwater.coverage.reports import ChannelVerdict, CoverageReport, CoverageSummary, Gap
from highwater.errors import InvalidRequest
from highwater.export.formats import Exported
from highwater.search.messages import MarkedUp, Message, Reaction
from highwater.search.threads import Missing
from highwater.unattended.acknowledgements import Acknowledgement, OpenGap
from highwater.unattended.reports import Compaction
from highwater.unattended.status import ConnectionInfo, ConnectionStatus, Status
from protocol import __version__
from protocol.errors import Error
from runner.operator import Operator
from runner.store.runs import Run
from slackmodel.records import SharedFile
from slackmodel.sources import Source

__all__ = [
    "Acknowledgement",
    "Audit",
    "ChannelInfo",
    "ChannelPage",
    "ChannelVerdict",
    "ChannelsAnswer",
    "Compaction",
    "ConnectionInfo",
    "ConnectionStatus",
    "CoverageGrid",
    "CoverageMap",
    "CoverageReport",
    "CoverageSummary",
    "Error",
    "Exported",
    "Gap",
    "Highwater",
    "Hit",
    "ImportRun",
    "InvalidRequest",
    "MarkedUp",
    "Message",
    "MessageStream",
    "MessagesAnswer",
    "Missing",
    "OpenGap",
    "Operator",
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
