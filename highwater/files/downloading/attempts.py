"""The ways to ask for a file, best first, and which tokens Slack has stopped accepting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote

from slackmodel.file_links import FileLink

# After this many rejections in a row a token counts as revoked. One that has worked gets longer,
# since its owner may simply have no access to some files.
_REJECTIONS, _REJECTIONS_IF_PROVEN = 5, 50


@dataclass(frozen=True, repr=False)
class Credentials:
    api_url: str
    token: str = ""
    cookie: str = ""


@dataclass(frozen=True, repr=False)
class Attempt:
    # Whose token it uses. A `borrowed` one is from an export that did not give it for this file.
    kind: Literal["export", "borrowed", "owner"]
    url: str
    secrets: list[str]
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.secrets[0]


def attempts_for(
    links: Sequence[FileLink], newest_token: str, credentials: Credentials
) -> list[Attempt]:
    """`links` are one file's, the newest first. There must be one."""
    found: dict[str, Attempt] = {}
    for link in links:
        if secret := link.token.partition("=")[2]:
            found.setdefault(secret, Attempt("export", link.with_token(link.token), [secret]))
    if secret := newest_token.partition("=")[2]:
        found.setdefault(secret, Attempt("borrowed", links[0].with_token(newest_token), [secret]))
    attempts = list(found.values())
    if token := credentials.token:
        headers, secrets = {"Authorization": f"Bearer {token}"}, [token]
        if credentials.cookie:
            headers["Cookie"] = f"d={quote(unquote(credentials.cookie), safe='')}"
            secrets.append(credentials.cookie)
        attempts.append(Attempt("owner", links[0].url, secrets, headers))
    return sorted(attempts, key=lambda attempt: attempt.kind == "borrowed")


class Revocations:
    def __init__(self) -> None:
        self._rejections, self._proven = Counter[tuple[str, str]](), set[str]()

    def accepted(self, attempt: Attempt) -> None:
        self._proven.add(attempt.secrets[0])
        self._rejections[attempt.key] = 0

    def rejected(self, attempt: Attempt) -> None:
        self._rejections[attempt.key] += 1

    def is_revoked(self, attempt: Attempt) -> bool:
        most = _REJECTIONS_IF_PROVEN if attempt.secrets[0] in self._proven else _REJECTIONS
        return self._rejections[attempt.key] >= most
