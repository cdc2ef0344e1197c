"""What the exports together show each of them to lack: a channel, a day, or its first months."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from connector.archive.exports.log import ExportLog
from connector.archive.fetches import pace
from connector.policy.evidence import lost_days, silence
from connector.policy.evidence.dropped import ExportIndex, Listing, dropped
from connector.policy.evidence.lost_days import OF_NOTICES, Sign, Zone, never_has_notices
from connector.policy.evidence.silence import Pace
from connector.policy.windows import Damage, Holding
from slackmodel.spans import Spans, intersect, subtract
from slackmodel.timestamps import DAY, END

# The first reader that filled the tables of evidence.sql. An archive of an older one may lack them.
_FIRST_SURVEYOR = 4
_SURVEYS = "SELECT * FROM SURVEY"
_LISTED = "SELECT SESSION_ID, KIND, CREATED, IS_ARCHIVED, DAYS FROM LISTED WHERE CHANNEL_ID = ?"
_NOTICES = """
    SELECT total(LISTED.MESSAGES), max(HAS_NOTICES), max(CREATED >= SINCE AND CREATED < UNTIL)
    FROM LISTED JOIN EXPORT USING (SESSION_ID) WHERE CHANNEL_ID = ?
"""
_SIGNS = "SELECT AT, KIND, SESSION_ID FROM SIGN WHERE CHANNEL_ID = ?"
_EXPORTED = "SELECT SESSION_ID, CHANNEL_ID, OLDEST FROM EXPORTED"


class _SurveyOfExport(NamedTuple):
    kinds: frozenset[str] = frozenset()
    teams: frozenset[str] = frozenset()
    first_day: int = END
    made: int = 0
    zone: Zone | None = None


class Evidence:
    def __init__(self, log: ExportLog) -> None:
        self._log, self._archive = log, log.archive
        self._has_tables = any(e.reader >= _FIRST_SURVEYOR for e in log.exports.values())
        self._beginning = cache(self._find_beginning)

    def holdings(self, channel: str) -> list[Holding]:
        """What each export has of a channel, with what is in doubt."""
        holdings = self._log.of_channel(channel)
        signs = self._signs(channel, holdings)
        days = {session: its_days for session, *_, its_days in self._rows(_LISTED, channel)}
        found = []
        for session, holding in holdings.items():
            first, hidden = self._beginning(session)
            holding = replace(holding, first=first, hidden=hidden)
            if session in days and (zone := self._surveys[session].zone):
                its_days = msgspec.json.decode(days[session], type=set[int])
                holding = _with_losses(holding, session, signs, its_days, zone)
            found.append(holding)
        return found

    def dropped(self, channel: str, usual: Listing) -> Spans:
        """`usual` stands in where an export's own listing was not noted."""
        listings = dict.fromkeys(self._log.of_channel(channel), usual)
        for session, kind, created, is_archived, _ in self._rows(_LISTED, channel):
            listings[session] = Listing(kind, created, bool(is_archived))
        indexes = []
        for session, export in self._log.exports.items():
            survey = self._surveys[session]
            kinds = frozenset() if export.is_part else survey.kinds
            indexes.append(
                ExportIndex(export.window.span, kinds, survey.teams, listings.get(session))
            )
        return dropped(indexes)

    def _signs(self, channel: str, holdings: Mapping[int, Holding]) -> dict[Sign, set[int]]:
        """Each with the exports that gave it."""
        signs = defaultdict(set)
        for at, kind, session in self._rows(_SIGNS, channel):
            if not (kind in OF_NOTICES and self._never_has_notices(channel)):
                signs[Sign(at, kind)].add(session)
        for session, holding in holdings.items():
            for time in holding.extremes:
                signs[Sign(time, "export")].add(session)
            for damage in (damage for damage in holding.damage if not damage.fault):
                signs[Sign(damage.span.since, "thread")].add(session)
        return signs

    def _never_has_notices(self, channel: str) -> bool:
        messages, has_notices, has_beginning = self._archive.row(_NOTICES, [channel])
        return never_has_notices(messages, has_notices=has_notices, has_beginning=has_beginning)

    def _find_beginning(self, session: int) -> tuple[int, Spans]:
        """An export's first message, and the silence before it if that is in doubt."""
        export, survey = self._log.exports[session], self._surveys[session]
        sure, oldest = export.window.sure, self._oldest[session]
        first = min(oldest.values())
        if export.is_part:
            first = min(first, survey.first_day)
        # An empty export has a window only if the owner says that the time was quiet.
        if first == END or first < sure.since + DAY:
            return min(first, sure.since), ()
        created = pace.oldest_created(self._archive, oldest)
        days = pace.days_from(self._archive, first, oldest)
        its_pace = Pace(created, first, days, survey.made, bool(survey.kinds))
        return first, silence.silence(sure, its_pace)

    @cached_property
    def _oldest(self) -> dict[int, dict[str, int]]:
        """By export and channel, the oldest message."""
        found: dict[int, dict[str, int]] = defaultdict(dict)
        for session, channel, oldest in self._archive.rows(_EXPORTED):
            found[session][channel] = oldest or END
        return found

    @cached_property
    def _surveys(self) -> dict[int, _SurveyOfExport]:
        found: dict[int, _SurveyOfExport] = defaultdict(_SurveyOfExport)
        for session, kinds, teams, first_day, made, east, west in self._rows(_SURVEYS):
            names = frozenset(kinds.split()), frozenset(teams.split())
            found[session] = _SurveyOfExport(*names, first_day, made, Zone(east, west))
        return found

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        return list(self._archive.rows(sql, parameters)) if self._has_tables else []


def _with_losses(
    holding: Holding, session: int, signs: Mapping[Sign, set[int]], days: set[int], zone: Zone
) -> Holding:
    """Deleting a message unpins it, so an export's own pin is proof. Other signs leave a doubt."""
    window = holding.window
    sure = subtract([window.sure], holding.hidden)
    certain = intersect(sure, [zone.inside(window.span)]) if window.is_named else sure
    # A file that is there but damaged is a gap already.
    certain = subtract(certain, [damage.span for damage in holding.damage if damage.fault])
    damage, doubts = list(holding.damage), list[Damage]()
    for sign, spans, why in lost_days.losses(signs, days, zone, sure, certain):
        is_proof = sign.kind == "pin" and session in signs[sign]
        (damage if is_proof else doubts).extend(Damage(span, why) for span in spans)
    return replace(holding, damage=damage, doubts=doubts)
