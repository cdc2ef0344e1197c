"""Load Slack archives into a store: every message is delivered, or a gap names its channel.

`Highwater` has every operation. docs/python.md describes it.
"""

from connector.interface import SharedFile, Source, __version__
from highwater.api import Highwater, MessagesAnswer, RecordsAnswer
from highwater.collect.imports import ImportRun
from highwater.collect.plans import RunPlan
from highwater.coverage.audit import Audit
from highwater.coverage.months import CoverageMap
from highwater.coverage.remedies import Remedy
from highwater.coverage.reports import ChannelVerdict, CoverageReport, CoverageSummary, Gap
from highwater.errors import InvalidRequest
from highwater.search.messages import Message
from protocol.errors import Error
from runner.operator import Operator
from runner.store.runs import Run

__all__ = [
    "Audit",
    "ChannelVerdict",
    "CoverageMap",
    "CoverageReport",
    "CoverageSummary",
    "Error",
    "Gap",
    "Highwater",
    "ImportRun",
    "InvalidRequest",
    "Message",
    "MessagesAnswer",
    "Operator",
    "RecordsAnswer",
    "Remedy",
    "Run",
    "RunPlan",
    "SharedFile",
    "Source",
    "__version__",
]
