"""The four streams that no archive holds, from the Slack Web API."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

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
from slackmodel import records, timestamps
from slackmodel.records import Data
from slackmodel.timestamps import iso_epoch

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
    direct = [key for key, info in latest_channels(sources) if info.kind in ("im", "mpim")]
    direct = list(filter(request.allows, direct))
    readers: dict[type[Data], list[Reader]] = {
        records.StarRecord: [partial(_stars, slack)],
        records.UserGroupRecord: [partial(_user_groups, slack)],
        records.ReminderRecord: [partial(_reminders, slack)],
        records.ReadStateRecord: [partial(_read_state, slack, channel) for channel in direct],
    }
    for kind, its_readers in readers.items():
        if kind.stream in streams:
            _send(request, output, kind, its_readers)


def _send(request: Request, output: Output, kind: type[Data], readers: list[Reader]) -> None:
    """Each reader fails alone. What it had read by then is still sent."""
    stream = kind.stream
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
    if kind.removable and not errors:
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
        for record in read():
            # The round trip checks every type, and mends text that a store would refuse.
            text = json.dumps(msgspec.structs.asdict(record)).encode()
            yield msgspec.json.decode(storable(text), type=type(record))
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError):
        raise CallFailed("unexpected_response") from None


def _stars(slack: WebApi) -> Iterator[Data]:
    for item in slack.pages("stars.list", "items", limit=200):
        message, channel = item.get("message") or {}, item.get("channel") or item.get("group")
        ts, file = message.get("ts"), (item.get("file") or {}).get("id")
        comment = (item.get("comment") or {}).get("id")
        yield records.StarRecord(
            id=":".join(filter(None, [item.get("type") or "star", channel, ts, file, comment])),
            item_type=item.get("type"),
            target_id=file or ts or channel,
            channel_id=channel,
            message_ts=ts,
            file_id=file,
            user_id=message.get("user"),
            starred_at=iso_epoch(item.get("date_create")),
        )


def _user_groups(slack: WebApi) -> Iterator[Data]:
    options = {"include_users": "true", "include_disabled": "true"}
    for group in slack.pages("usergroups.list", "usergroups", **options):
        yield records.UserGroupRecord(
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


def _reminders(slack: WebApi) -> Iterator[Data]:
    for reminder in slack.pages("reminders.list", "reminders"):
        yield records.ReminderRecord(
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


def _read_state(slack: WebApi, channel: str) -> Iterator[Data]:
    info = slack.call("conversations.info", channel=channel)["channel"]
    last_read = timestamps.iso(timestamps.parse(info.get("last_read")) or 0)
    unread, shown = info.get("unread_count"), info.get("unread_count_display")
    yield records.ReadStateRecord(channel, channel, last_read, last_read, unread, shown)
