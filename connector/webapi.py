"""The four streams that no archive holds, from the Slack Web API."""

import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.parse import quote

import msgspec
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry import ConnectionErrorRetryHandler, RateLimitErrorRetryHandler

from connector import records, timestamps
from connector.feeds import channel_payloads
from connector.output import Output
from connector.receipts import tag
from connector.request import Request
from connector.settings import Settings
from connector.sources import Sources
from connector.timestamps import iso_epoch
from protocol.lines import storable
from protocol.messages import Action, SkipResult, State

MAX_PAGES = 1_000
MAX_RETRIES = 5
MAX_WAIT_SECONDS = 300

_SIGNED_OUT = {"invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive"}
_PASSING = {"ratelimited", "internal_error", "fatal_error", "service_unavailable", "unreachable"}
Json = dict[str, Any]


class CallFailed(Exception):
    def __init__(self, code: str) -> None:
        self.code = code

    @property
    def action(self) -> Action:
        if self.code in _SIGNED_OUT:
            return "refresh_credentials"
        return "retry_by_runtime" if self.code in _PASSING else "upstream_unblock"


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


class Slack:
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
            raise CallFailed("unreachable") from None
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
    status = getattr(response, "status_code", 0)
    data = getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    if isinstance(code, str) and re.fullmatch(r"[a-z_]{1,64}", code):
        return code
    return "ratelimited" if status == 429 else "unreachable"


def collect(request: Request, settings: Settings, sources: Sources, output: Output) -> None:
    streams = [stream for stream in records.WEB_STREAMS if stream in request.scope]
    if settings.archive or not settings.token:
        for stream in streams:
            message = f"{stream} comes from the Slack Web API, and this run only reads an archive."
            output.message(SkipResult(stream, "web_api_offline", message, None, "not_retriable"))
            output.coverage(stream, None, None)
        return
    request.require("network")
    slack = Slack(settings, output)
    direct = [key for key, info in channel_payloads(sources) if info.kind in ("im", "mpim")]
    readers: dict[str, list[Callable[[], Iterator[records.Data]]]] = {
        records.Star.stream: [partial(_stars, slack)],
        records.UserGroup.stream: [partial(_user_groups, slack)],
        records.Reminder.stream: [partial(_reminders, slack)],
        records.ReadState.stream: [partial(_read_state, slack, channel) for channel in direct],
    }
    for stream in streams:
        _send(request, output, stream, readers[stream])


def _send(
    request: Request,
    output: Output,
    stream: str,
    readers: list[Callable[[], Iterator[records.Data]]],
) -> None:
    """Each reader fails alone. What it had read by then is still sent."""
    cursor, shape = request.cursors[stream], request.shape(stream)
    keys = request.scope[stream].resources
    failures: list[CallFailed] = []
    covered = 0
    for read in readers:
        try:
            for record in _checked(read):
                covered += 1
                mark = tag([record, shape])
                wanted = not keys or record.id in keys
                if wanted and (request.resend or cursor.ledger.sent.get(record.id) != mark):
                    output.send([record])
                    cursor.ledger.sent[record.id] = mark
        except CallFailed as failure:
            failures.append(failure)
    if failures:
        code, action = failures[0].code, failures[0].action
        message = f"{len(failures):,} of {len(readers):,} requests for {stream} failed: {code}."
        diagnostics = {"error": code, "count": len(failures)}
        output.message(SkipResult(stream, "optional_stream_failed", message, diagnostics, action))
    output.message(State(stream, cursor.dump()))
    output.coverage(stream, covered + len(failures), covered)


def _checked(read: Callable[[], Iterator[records.Data]]) -> Iterator[records.Data]:
    """An answer of another shape than Slack documents is that call's failure."""
    try:
        for record in read():
            # The round trip checks every type, and mends text that a store would refuse.
            text = json.dumps(msgspec.structs.asdict(record)).encode()
            yield msgspec.json.decode(storable(text), type=type(record))
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        raise CallFailed("unexpected_response") from None


def _stars(slack: Slack) -> Iterator[records.Data]:
    for item in slack.pages("stars.list", "items", limit=200):
        message, channel = item.get("message") or {}, item.get("channel")
        ts, file = message.get("ts"), (item.get("file") or {}).get("id")
        yield records.Star(
            id=":".join(filter(None, [item.get("type") or "star", channel, ts, file])),
            item_type=item.get("type"),
            target_id=file or ts or channel,
            channel_id=channel,
            message_ts=ts,
            file_id=file,
            user_id=message.get("user"),
            starred_at=iso_epoch(item.get("date_create")),
        )


def _user_groups(slack: Slack) -> Iterator[records.Data]:
    options = {"include_users": "true", "include_disabled": "true"}
    for group in slack.pages("usergroups.list", "usergroups", **options):
        yield records.UserGroup(
            id=group["id"],
            team_id=group.get("team_id"),
            handle=group.get("handle"),
            name=group.get("name"),
            description=group.get("description"),
            is_external=group.get("is_external"),
            is_subteam=group.get("is_subteam"),
            member_ids=group.get("users"),
            channel_ids=(group.get("prefs") or {}).get("channels"),
            created=group.get("date_create"),
            created_at=iso_epoch(group.get("date_create")),
            updated=group.get("date_update"),
            deleted=None if group.get("date_delete") is None else group["date_delete"] > 0,
        )


def _reminders(slack: Slack) -> Iterator[records.Data]:
    for reminder in slack.pages("reminders.list", "reminders"):
        yield records.Reminder(
            id=reminder["id"],
            creator_id=reminder.get("creator"),
            user_id=reminder.get("user"),
            text=reminder.get("text"),
            recurring=reminder.get("recurring"),
            time=reminder.get("time"),
            scheduled_at=iso_epoch(reminder.get("time")),
            complete_ts=reminder.get("complete_ts"),
            completed_at=iso_epoch(reminder.get("complete_ts")),
        )


def _read_state(slack: Slack, channel: str) -> Iterator[records.Data]:
    info = slack.call("conversations.info", channel=channel)["channel"]
    last_read = timestamps.iso(timestamps.parse(info.get("last_read")) or 0)
    unread, shown = info.get("unread_count"), info.get("unread_count_display")
    yield records.ReadState(channel, channel, last_read, last_read, unread, shown)
