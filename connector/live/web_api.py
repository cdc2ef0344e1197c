"""Calling the Slack Web API."""

import logging
import re
import warnings
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.parse import quote

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry import ConnectionErrorRetryHandler, RateLimitErrorRetryHandler

from connector.live import slack_errors
from connector.settings import Settings
from connector.streams.output import Output

MAX_PAGES = 1_000
MAX_RETRIES = 5
MAX_WAIT_SECONDS = 300

Json = dict[str, Any]


class CallFailed(Exception):
    def __init__(self, code: str) -> None:
        self.code = code


class _BoundedWait(RateLimitErrorRetryHandler):
    """Gives up on a very long Retry-After, and tells the runtime of the others."""

    def __init__(self, output: Output) -> None:
        super().__init__(MAX_RETRIES)
        self._output = output

    def prepare_for_next_attempt(self, **arguments: Any) -> None:
        self._output.progress("Waiting for Slack's rate limit")
        super().prepare_for_next_attempt(**arguments)

    def _can_retry(self, *, response: Any = None, **others: Any) -> bool:
        if not super()._can_retry(response=response, **others):
            return False
        waits = [v[0] for k, v in response.headers.items() if k.lower() == "retry-after"]
        return all(wait.isdecimal() and int(wait) <= MAX_WAIT_SECONDS for wait in waits)


class WebApi:
    def __init__(self, settings: Settings, output: Output) -> None:
        cookie = settings.cookie
        encoded = cookie if re.search(r"%[0-9A-Fa-f]{2}", cookie) else quote(cookie, safe="")
        # slack_sdk logs response bodies and warns of old methods; neither belongs on stderr.
        warnings.filterwarnings("ignore", module="slack_sdk")
        logger = logging.getLogger(__name__)
        logger.disabled = True
        self._output = output
        self._client = WebClient(
            token=settings.token,
            base_url=settings.api_url,
            headers={"Cookie": f"d={encoded}"} if cookie else {},
            retry_handlers=[ConnectionErrorRetryHandler(), _BoundedWait(output)],
            logger=logger,
        )

    def call(self, method: str, **parameters: object) -> Json:
        if self._output.progress_due():
            self._output.progress(f"Calling {method}")
        try:
            answer = self._client.api_call(method, params=parameters).data
        except SlackApiError as error:
            raise CallFailed(_error_code(error.response)) from None
        except (SlackClientError, HTTPException, OSError):
            raise CallFailed(slack_errors.UNREACHABLE) from None
        if not isinstance(answer, dict):
            raise CallFailed("unexpected_response")
        return answer

    def pages(self, method: str, key: str, **parameters: object) -> Iterator[Json]:
        cursors: set[str] = set()
        while True:
            answer = self.call(method, **parameters)
            yield from answer[key]
            if not (cursor := (answer.get("response_metadata") or {}).get("next_cursor")):
                return
            if cursor in cursors or len(cursors) == MAX_PAGES:
                raise CallFailed("endless_paging")
            cursors.add(cursor)
            parameters["cursor"] = cursor


def _error_code(response: Any) -> str:
    """slack_sdk gives a plain dict for an answer that is not JSON."""
    if isinstance(response, dict):
        return slack_errors.of_status(response.get("status", 0))
    status, data = getattr(response, "status_code", 0), getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    if not isinstance(code, str) or not re.fullmatch(r"[a-z_]{1,64}", code):
        return slack_errors.of_status(status)
    is_signed_out = status == 401 and code not in slack_errors.SIGNED_OUT
    return slack_errors.UNAUTHORIZED if is_signed_out else code
