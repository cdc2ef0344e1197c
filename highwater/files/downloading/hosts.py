"""Which addresses may be asked, and which of them may see a secret."""

import socket
from ipaddress import IPv6Address, ip_address
from urllib.parse import unquote
from urllib.request import getproxies

import anyio
from httpx import URL

from highwater.files.downloading.failures import NotDownloaded, Rejected, Unavailable

_FILE_HOSTS = ("files.slack.com", "files-origin.slack.com")
# It is Slack's too, but its addresses are signed and need no credentials.
_SIGNED_HOST = "slack-files.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SIGN_IN_PATHS = ("/signin", "/workspace-signin", "/sso/")


class Hosts:
    def __init__(self, api_url: str) -> None:
        """An API on loopback is a stand-in for Slack, and so its origin counts as Slack's."""
        api = URL(api_url)
        self.stand_in = _origin(api) if api.host in _LOOPBACK else None

    def takes_credentials(self, url: URL) -> bool:
        return _origin(url) in (self.stand_in, *(f"https://{host}" for host in _FILE_HOSTS))

    def is_slack(self, url: URL) -> bool:
        is_own = self.takes_credentials(url) or _origin(url) == f"https://{_SIGNED_HOST}"
        return is_own and not url.userinfo

    async def check_redirect(self, url: URL, secrets: list[str]) -> None:
        """Raises unless it may be followed."""
        is_workspace = f".{url.host}".endswith(".slack.com") or self.is_slack(url)
        if is_workspace and ("redir" in url.params or url.path.startswith(_SIGN_IN_PATHS)):
            raise Rejected("Slack asked to sign in")
        if self.is_slack(url):
            return
        if url.scheme != "https" or url.userinfo:
            raise NotDownloaded("it was redirected to an address without HTTPS, or with a password")
        address = unquote(unquote(str(url)))
        if any(unquote(secret) in address for secret in secrets):
            raise NotDownloaded("its redirect would have given a token to another host")
        if not all(map(_is_public, await _addresses(url.raw_host.decode()))):
            raise NotDownloaded("it was redirected to a private address")


def _origin(url: URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


async def _addresses(host: str) -> list[str]:
    """If the name leads elsewhere by the time it is used, the certificate will not match."""
    try:
        return [str(ip_address(host))]
    except ValueError:
        pass
    try:
        return [
            found[4][0] for found in await anyio.getaddrinfo(host, 443, type=socket.SOCK_STREAM)
        ]
    except OSError:
        # Behind a proxy, often only the proxy can look up public names.
        is_local = "." not in host or host.endswith((".localhost", ".local", ".internal"))
        if getproxies().keys() & {"https", "all"} and not is_local:
            return []
        raise Unavailable("the host that it was redirected to was not found") from None


def _is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_global and not address.is_multicast
