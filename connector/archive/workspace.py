"""Keeping other workspaces' data out of a connection."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from connector.archive import queries
from connector.archive.database import Archive
from connector.archive.layout import Layout
from connector.errors import ConnectorError


class WorkspaceGuard:
    """Admits inputs of one workspace only. The first input that names a workspace decides."""

    def __init__(self, team: str | None) -> None:
        self.team = team
        # The workspaces of its Grid organisation, as its exports have shown them.
        self._grid: set[str] = set()
        # The general channels of its inputs, by whether those name a team.
        self._generals: dict[bool, set[str]] = {True: set(), False: set()}

    @classmethod
    def of(cls, layout: Layout, team: str | None) -> "WorkspaceGuard":
        """An archive that is absent or damaged is left for the next run to name."""
        workspace = cls(team)
        for name, path in layout.databases().items():
            with suppress(ConnectorError), Archive(name, path, at_rest=True) as archive:
                workspace.admit_input(archive)
        return workspace

    def admit(self, path: Path, teams: Sequence[str]) -> None:
        """`teams` are those of one input, likeliest first. Only a Grid export has several."""
        if not teams:
            return
        self.team = self.team or teams[0]
        if self.team not in teams and self._grid.isdisjoint(teams):
            raise _mismatch(path, teams[0], self.team)
        self._grid.update(teams)

    def admit_general(self, path: Path, generals: Collection[str], *, names_team: bool) -> None:
        """Where an input names no team, compare general channels: each workspace has its own."""
        known = self._generals[False] | (set() if names_team else self._generals[True])
        if known and generals and known.isdisjoint(generals):
            raise _mismatch(path, f"general channel {min(generals)}", min(known))
        self._generals[names_team].update(generals)

    def admit_input(self, archive: Archive) -> None:
        """It reads every copy of every channel, which an import can afford and a run cannot."""
        self.admit_archives([archive])
        names_team = bool(archive.teams) or not archive.holds_exports
        generals = archive.column(queries.GENERAL_CHANNELS)
        self.admit_general(archive.path, generals, names_team=names_team)

    def admit_archives(self, archives: Iterable[Archive]) -> None:
        """Those that name their workspace go first. For the others, their users' is taken."""
        for archive in sorted(archives, key=lambda a: (not a.holds_exports, not a.teams)):
            if archive.holds_exports:
                self.admit(archive.path, archive.teams)
            elif archive.teams:
                for team in archive.teams:
                    self.admit(archive.path, [team])
            elif self.team not in (of_users := archive.column(queries.TEAMS_OF_USERS)):
                self.admit(archive.path, of_users[:1])


def _mismatch(path: Path, its: str, ours: str) -> ConnectorError:
    return ConnectorError(
        "workspace_mismatch",
        f"The archive is of another workspace ({its}) than this connection ({ours}): {path}. "
        "Collect it into a connection of its own.",
    )
