"""The four streams that no archive holds, from the Slack Web API."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from connector.archive.rows import latest_channels
from connector.archive.sources import Sources
from connector.live import slack_errors
from connector.live.web_api import CallFailed, WebApi
from connector.policy.receipts import tag
from connector.settings import Settings
from connector.streams.output import Output
from connector.streams.request import Request
from protocol.lines import storable
from protocol.messages import SkipResult, State
from slackmodel import entities, records, timestamps
from slackmodel.payloads import Unreadable
from slackmodel.records import Data

Reader = Callable[[], Iterator[Data]]


def collect(request: Request, settings: Settings, sources: Sources, output: Output) -> None:
    streams = [stream for stream in records.WEB_STREAMS if stream in request.scope]
    if settings.archive or not settings.token:
        for stream in streams:
            message = f"{stream} comes from the Slack Web API, and this run only reads an archive."
            output.message(SkipResult(stream, "web_api_offline", message, None, "not_retriable"))
            output.coverage(stream, None, None)
        return
    slack = WebApi(settings, output)
    known = latest_channels(sources, entities.channel)
    direct = [c.id for c in known if c.kind in ("im", "mpim") and request.allows(c.id)]

    def listed(decode: Callable[[bytes], Data], method: str, key: str, **options: object) -> Reader:
        return lambda: (decode(_json(item)) for item in slack.pages(method, key, **options))

    def read_state(channel: str) -> Iterator[Data]:
        info = slack.call("conversations.info", channel=channel)["channel"]
        yield entities.read_state(channel, _json(info))

    in_full = {"include_users": "true", "include_disabled": "true"}
    readers: dict[str, list[Reader]] = {
        "stars": [listed(entities.star, "stars.list", "items", limit=200)],
        "user_groups": [listed(entities.user_group, "usergroups.list", "usergroups", **in_full)],
        "reminders": [listed(entities.reminder, "reminders.list", "reminders")],
        "dm_read_states": [partial(read_state, channel) for channel in direct],
    }
    for stream in streams:
        _send(request, output, stream, readers[stream])


def _send(request: Request, output: Output, stream: str, readers: list[Reader]) -> None:
    """Each reader fails alone. What it had read by then is still sent."""
    cursor, shape = request.cursors[stream], request.shape(stream)
    sent, keys = cursor.ledger.sent, request.scope[stream].resources
    errors: list[str] = []
    listed: set[str] = set()
    for read in readers:
        try:
            for record in _checked(read):
                listed.add(record.id)
                mark = tag([record, shape])
                channel = getattr(record, "channel_id", None)
                wanted = (not keys or record.id in keys) and (
                    not channel or request.allows(channel)
                )
                if wanted and (request.resend or sent.get(record.id) != mark):
                    output.send([record])
                    sent[record.id] = mark
        except CallFailed as failure:
            errors.append(failure.code)
    if records.STREAMS[stream].removable and not errors:
        for key in sorted((sent.keys() & keys if keys else sent.keys()) - listed):
            output.delete(stream, key)
            del sent[key]
    # What this plan or token does not have is no gap: no run could ever close it.
    failures = [code for code in errors if code not in slack_errors.NOT_OFFERED]
    cursor.ledger.not_offered = next((code for code in errors if code not in failures), None)
    cursor.ledger.partial = bool(failures or shape)
    cursor.ledger.fetched = timestamps.now()
    if failures:
        code = failures[0]
        message = f"{len(failures):,} of {len(readers):,} requests for {stream} failed: {code}."
        diagnostics, action = {"error": code, "count": len(failures)}, slack_errors.action(code)
        output.message(SkipResult(stream, "optional_stream_failed", message, diagnostics, action))
    output.message(State(stream, cursor.dump()))
    if code_given := cursor.ledger.not_offered:
        output.progress(
            f"Slack does not offer {stream} to this plan or token: {code_given}", stream
        )
        output.coverage(stream, None, None)
    else:
        output.coverage(stream, len(listed) + len(failures), len(listed))


def _checked(read: Reader) -> Iterator[Data]:
    """An answer of another shape than Slack documents is that call's failure."""
    try:
        yield from read()
    except (AttributeError, KeyError, TypeError, ValueError, Unreadable):
        raise CallFailed("unexpected_response") from None


def _json(answer: object) -> bytes:
    """slack_sdk has decoded it already. Encoding it again mends text that a store would refuse."""
    return storable(json.dumps(answer).encode())
