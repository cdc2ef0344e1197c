"""One request for a file: its redirects, its status and its body. No secret leaves by a log."""

import logging
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime

import httpx

from highwater.files.blobs import CHUNK_BYTES
from highwater.files.downloading.attempts import Attempt
from highwater.files.downloading.failures import Gone, NotDownloaded, Rejected, Unavailable
from highwater.files.downloading.hosts import Hosts
from protocol import __version__
from protocol.errors import Error

TIMEOUT = httpx.Timeout(60, connect=15)
_REDIRECTS = 5
_HEADERS = {"User-Agent": f"highwater/{__version__}", "Accept-Encoding": "identity"}
# These log addresses and headers. Other code in the process keeps its own log lines.
_LOGGERS = ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks")
_is_downloading = ContextVar("is_downloading", default=False)


def _is_loggable(_: logging.LogRecord) -> bool:
    return not _is_downloading.get()


class Client:
    def __init__(self, api_url: str) -> None:
        self._hosts = Hosts(api_url)
        # A proxy would see the credentials that go to loopback without TLS.
        direct = {self._hosts.stand_in: None} if self._hosts.stand_in else {}
        try:
            self._http = httpx.AsyncClient(timeout=TIMEOUT, mounts=direct)
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            raise Error(
                "Cannot use the proxy or the certificates that the environment names. Check "
                "HTTPS_PROXY, ALL_PROXY, NO_PROXY, SSL_CERT_FILE and SSL_CERT_DIR."
            ) from None
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_is_loggable)

    async def aclose(self) -> None:
        await self._http.aclose()

    def may_ask(self, url: str) -> bool:
        with suppress(httpx.InvalidURL, ValueError):
            return self._hosts.is_slack(httpx.URL(url))
        return False

    @asynccontextmanager
    async def get(self, attempt: Attempt) -> AsyncIterator[httpx.Response]:
        """A response with status 200. httpx's errors quote addresses, so none gets out."""
        before = _is_downloading.set(True)
        try:
            response = await self._follow(attempt)
            try:
                self._check_status(response)
                yield response
            finally:
                await response.aclose()
        except httpx.TimeoutException:
            raise Unavailable("the server did not answer in time") from None
        except (httpx.ConnectError, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Unavailable("the server's certificate is not trusted") from None
            raise Unavailable("the server could not be reached") from None
        except (httpx.HTTPError, OSError):
            raise Unavailable("the connection broke") from None
        except (httpx.InvalidURL, UnicodeError):
            raise NotDownloaded("it was redirected to an address that is not valid") from None
        finally:
            _is_downloading.reset(before)

    async def _follow(self, attempt: Attempt) -> httpx.Response:
        url = httpx.URL(attempt.url)
        if not self._hosts.is_slack(url):
            raise NotDownloaded("its link does not lead to Slack's file hosts")
        for _ in range(_REDIRECTS + 1):
            headers = _HEADERS | (attempt.headers if self._hosts.takes_credentials(url) else {})
            # Made without the client, which would add the cookies that responses have set.
            request = httpx.Request("GET", url, headers=headers)
            response = await self._http.send(request, stream=True)
            if not response.next_request:
                return response
            await response.aclose()
            url = response.next_request.url
            await self._hosts.check_redirect(url, attempt.secrets)
        raise NotDownloaded("it was redirected too many times")

    def _check_status(self, response: httpx.Response) -> None:
        status, is_slack = response.status_code, self._hosts.is_slack(response.url)
        reason = f"{'Slack' if is_slack else 'the host of its bytes'} answered HTTP {status}"
        if status in (408, 429) or status >= 500:
            raise Unavailable(reason, _seconds(response.headers.get("Retry-After", "")))
        if is_slack and status in (404, 410):
            raise Gone(reason)
        if is_slack and status in (401, 403):
            raise Rejected(reason)
        if status != 200:
            raise NotDownloaded(reason)


async def body_of(response: httpx.Response) -> AsyncGenerator[bytes]:
    """In pieces of about `CHUNK_BYTES`. httpx would expand a compressed one without a bound."""
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("", "identity"):
        async for chunk in response.aiter_raw(CHUNK_BYTES):
            yield chunk
        return
    expander = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate
    try:
        async for chunk in response.aiter_raw(CHUNK_BYTES):
            while piece := expander.decompress(chunk, CHUNK_BYTES):
                yield piece
                chunk = b"" if expander.eof else expander.unconsumed_tail
            if expander.unused_data:
                break
    except zlib.error:
        raise NotDownloaded("it came compressed in a way that cannot be read") from None
    if not expander.eof or expander.unused_data:
        raise Unavailable("it came compressed, and damaged")


def _seconds(retry_after: str) -> float | None:
    """It is a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return None
