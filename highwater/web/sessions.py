"""Who is looking at the page. Sessions are kept in memory, so a restart signs everyone out."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from highwater.http.guard import Guard, Role

SIGN_IN = "/ui/sign-in"
CODE_SECONDS, SESSION_SECONDS = 10 * 60, 30 * 86_400
MAX_SESSIONS = 1_000


@dataclass(frozen=True)
class Visitor:
    role: Role
    # Every form carries it. A page of another site can send the cookie, but cannot know this.
    # None for a request with a bearer token, which no browser adds by itself.
    form_token: str | None = field(default=None, repr=False)
    expires: float = float("inf")

    @property
    def is_owner(self) -> bool:
        return self.role == "owner"


class Sessions:
    def __init__(self, guard: Guard, port: int) -> None:
        self.guard = guard
        # Browsers do not keep the cookies of a host's ports apart.
        self.cookie = f"highwater_{port}"
        self._codes: dict[str, float] = {}
        self._visitors: dict[str, Visitor] = {}

    def new_code(self) -> str:
        self._codes[code := secrets.token_urlsafe(24)] = time.time() + CODE_SECONDS
        return code

    def open_by_code(self, code: str) -> str | None:
        """Returns the cookie's value."""
        return self._open("owner") if self._codes.pop(code, 0) > time.time() else None

    def open_by_token(self, token: str) -> str | None:
        role = self.guard.role_of(token.strip().encode())
        return role and self._open(role)

    def close(self, cookies: Mapping[str, str]) -> None:
        self._visitors.pop(cookies.get(self.cookie, ""), None)

    def visitor(self, headers: Mapping[str, str], cookies: Mapping[str, str]) -> Visitor | None:
        if role := self.guard.bearer_role(headers):
            return Visitor(role)
        visitor = self._visitors.get(cookies.get(self.cookie, ""))
        return visitor if visitor and visitor.expires > time.time() else None

    def _open(self, role: Role) -> str:
        """Past the limit, the oldest session of the same role ends."""
        alike = [key for key, visitor in self._visitors.items() if visitor.role == role]
        if len(alike) >= MAX_SESSIONS:
            del self._visitors[alike[0]]
        key, expires = secrets.token_urlsafe(32), time.time() + SESSION_SECONDS
        self._visitors[key] = Visitor(role, secrets.token_urlsafe(24), expires)
        return key
