"""Between a connection's settings and the variables that the connector reads."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from highwater.collect.reports import RunPlan
from highwater.connection import ConnectionSettings, absolute

ARCHIVE, WORKSPACE, ROOT = "SLACK_ARCHIVE", "SLACK_WORKSPACE", "PDPP_CONNECTOR_ARTIFACT_ROOT"
_CREDENTIALS = ("SLACK_TOKEN", "SLACK_COOKIE")
_UNATTENDED = {"SLACK_SHORT_LOOKBACK_HOURS": "2"}
_NOT_FOR_THE_CONNECTOR = ("HIGHWATER_", "PDPP_DATABASE_URL", "PG")


def names_a_source(variables: Mapping[str, str]) -> bool:
    return bool(variables.get(ARCHIVE) or variables.get(WORKSPACE))


def names_same_source(variables: Mapping[str, str], stored: ConnectionSettings) -> bool:
    if archive := variables.get(ARCHIVE, "").strip():
        return absolute(archive) == stored.archive
    return variables.get(WORKSPACE) == stored.workspace


def credentials_in(answers: Mapping[str, object]) -> dict[str, str]:
    return {name: value for name in _CREDENTIALS if isinstance(value := answers.get(name), str)}


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not name.startswith(_CREDENTIALS)}


def of_connection(
    variables: Mapping[str, str], connection: str, stored: ConnectionSettings, plan: RunPlan
) -> dict[str, str]:
    """`SLACK_TOKEN_ACME` is the token of the connection `acme`, and no other gets to see it."""
    suffix = re.sub(r"[^A-Z0-9]", "_", connection.upper())
    own = {n: variables[f"{n}_{suffix}"] for n in _CREDENTIALS if f"{n}_{suffix}" in variables}
    shared = {name: variables[name] for name in _CREDENTIALS if name in variables}
    found = without_credentials(variables) | (own or shared)
    if not (plan.unattended or plan.keeps_source):
        return found
    # One process serves all connections, so its variables must not change any one's source.
    remembered = {WORKSPACE: stored.workspace, ROOT: stored.root}
    if stored.workspace:
        found.pop(ROOT, None)
    defaults = _UNATTENDED if plan.unattended else {}
    return defaults | found | {name: value for name, value in remembered.items() if value}


def settings_for_run(
    stored: ConnectionSettings, chosen: ConnectionSettings | None, variables: Mapping[str, str]
) -> ConnectionSettings:
    """What the owner chose comes before what is stored. The variables fill in the rest.

    They can move a live connection's workspace or root, but never make it read an archive.
    """
    settings = (
        stored if chosen is None else replace(chosen, imports=chosen.imports or stored.imports)
    )
    if settings.archive:
        return settings
    archive, workspace, root = (
        value if (value := variables.get(name, "")).strip() else None
        for name in (ARCHIVE, WORKSPACE, ROOT)
    )
    if archive and chosen is None and not stored.workspace:
        return ConnectionSettings(archive=absolute(archive), imports=settings.imports)
    root = absolute(root) if root else settings.root
    return replace(settings, workspace=workspace or settings.workspace, root=root)


def for_connector(
    settings: ConnectionSettings, variables: Mapping[str, str], *, offline: bool
) -> dict[str, str]:
    """The owner's own variables, credentials among them, with the settings in place of theirs."""
    ours = {ARCHIVE: settings.archive, WORKSPACE: settings.workspace, ROOT: settings.root}
    ours["SLACK_IMPORTS"] = settings.imports
    if offline:
        ours["PDPP_SLACK_SKIP_SLACKDUMP"] = "1"
    inherited = {
        name: value
        for name, value in variables.items()
        if name not in ours and not name.startswith(_NOT_FOR_THE_CONNECTOR)
    }
    return inherited | {name: value for name, value in ours.items() if value}
