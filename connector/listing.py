"""The parts of the manifest by which a PDPP server offers the connector and queries its streams."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from slackmodel import records
from slackmodel.records import Data


def _credential(name: str, label: str, help_text: str, **more: object) -> dict[str, object]:
    return {
        "name": name.lower(),
        "label": label,
        "type": "password",
        "required": True,
        "secret": True,
        "autocomplete": "off",
        "help_text": help_text,
        "env": [name],
        **more,
    }


_HELP = "https://github.com/rusq/slackdump/blob/master/doc/login-manual.md"
SETUP = {
    "modality": "static_secret",
    "credential_capture": {
        "kind": "secret_bundle",
        "label": "Sign in to Slack",
        "description": "slackdump reads what you can see in Slack, with your browser's session.",
        "submit_label": "Connect and collect",
        "fields": [
            _credential(
                "SLACK_WORKSPACE",
                "Workspace",
                "The first part of its address: acme, for acme.slack.com.",
                type="text",
                secret=False,
                identity=True,
                placeholder="acme",
            ),
            _credential(
                "SLACK_TOKEN",
                "Token",
                "It begins with xoxc-. Copy it from a browser that is signed in to the workspace.",
                help_url=_HELP,
            ),
            _credential(
                "SLACK_COOKIE",
                "Cookie d",
                "It begins with xoxd-. Copy it from the same browser, and keep its % signs.",
                help_url=_HELP,
            ),
        ],
    },
}
REFRESH_POLICY = {
    "recommended_mode": "automatic",
    "recommended_interval_seconds": 86_400,
    "minimum_interval_seconds": 900,
    "maximum_staleness_seconds": 2 * 86_400,
    "interaction_posture": "credentials",
    "rate_limit_sensitivity": "medium",
    "bot_detection_sensitivity": "low",
    "background_safe": True,
    "rationale": "Each run fetches the last seven days again. To run more often than once a day, "
    "set SLACK_SHORT_LOOKBACK_HOURS.",
}


class _Listing(Struct):
    """Fields are separated by spaces."""

    label: str
    detail: str
    # Searched for words, and those of them that are prose also for their meaning.
    names: str = ""
    prose: str = ""
    times: str = ""
    numbers: str = ""
    groups: str = ""


_STREAMS: dict[type[Data], _Listing] = {
    records.WorkspaceRecord: _Listing(
        "Workspace",
        "Its name and address, and the account that is signed in.",
        "name domain enterprise_name url",
        times="fetched_at",
    ),
    records.ChannelRecord: _Listing(
        "Channels",
        "Names, topics and purposes, of private channels and direct messages too.",
        "name name_normalized",
        "topic purpose",
        "created_at",
        groups="is_private is_archived",
    ),
    records.ChannelStatsRecord: _Listing(
        "Channel sizes",
        "How many members each channel had on each day that it was collected.",
        times="observed_on",
        numbers="num_members",
    ),
    records.MembershipRecord: _Listing(
        "Who is in each channel", "Pairs of a channel and a person, by their ids."
    ),
    records.UserRecord: _Listing(
        "People and bots",
        "Names, job titles and statuses, with email addresses and phone numbers.",
        "name real_name display_name first_name last_name email",
        "title status_text",
    ),
    records.MessageRecord: _Listing(
        "Messages",
        "The whole text of messages and replies, in private conversations too.",
        "subtype metadata_event_type",
        "text",
        "sent_at",
        "reply_count file_count attachment_count reaction_count",
        "channel_id has_attachments has_files is_thread_parent is_tombstone",
    ),
    records.AttachmentRecord: _Listing(
        "Previews and bot attachments",
        "The titles, texts and links that Slack shows below a message.",
        "service_name author_name",
        "title text fallback",
    ),
    records.ReactionRecord: _Listing(
        "Reactions", "Who put which emoji on which message.", groups="emoji"
    ),
    records.FileRecord: _Listing(
        "Files",
        "Names, types, sizes and links of shared files. Not what is in them.",
        "name pretty_type",
        "title",
        "created_at",
        "size original_w original_h",
    ),
    records.CanvasRecord: _Listing(
        "Canvases",
        "Titles, authors and links. Not what is written in them.",
        "name",
        "title content_markdown",
        "created_at updated_at",
        "content_bytes",
    ),
    records.StarRecord: _Listing(
        "Starred items", "What you starred before Slack froze that list.", times="starred_at"
    ),
    records.UserGroupRecord: _Listing(
        "User groups",
        "Each group's handle, description and members.",
        "handle name",
        "description",
        "created_at",
    ),
    records.ReminderRecord: _Listing(
        "Reminders",
        "The texts and times of those set before Slack froze that list.",
        "",
        "text",
        "scheduled_at completed_at",
    ),
    records.ReadStateRecord: _Listing(
        "Unread direct messages",
        "When you last read each conversation, and how much is unread.",
        times="last_read_at last_read",
        numbers="unread_count unread_count_display",
    ),
    records.ContentRecord: _Listing(
        "What bots, blocks and files say",
        "All that a message shows besides its text, with previews of snippets and emails.",
        "author_name",
    ),
}
# By field: the relationship's name, and the stream that it leads to.
_REFERENCES = {
    "channel_id": ("channel", "channels"),
    "message_id": ("message", "messages"),
    "user_id": ("user", "users"),
    "author_id": ("author", "users"),
}
_RIDERS = records.MESSAGE_STREAMS[1:]


def profiles() -> list[dict[str, Any]]:
    """The ids are the reference connector's, which grants may name."""
    directory = ["workspace", "channels", "users"]
    return [
        _profile("full", "Everything", [kind.stream for kind in _STREAMS]),
        _profile("messages_only", "Messages, with channels and people", [*directory, "messages"]),
        _profile("directory", "Channels and people, without any message", directory),
    ]


def of_stream(kind: type[Data]) -> dict[str, Any]:
    listing = _STREAMS[kind]
    query = _query(listing)
    if kind is records.MessageRecord:
        query["expand"] = [
            {"name": name, "default_limit": 25, "max_limit": 200} for name in _RIDERS
        ]
    return {
        "display": {"label": listing.label, "detail": listing.detail},
        "query": query,
        "relationships": _relationships(kind),
    }


def _profile(id: str, label: str, streams: Sequence[str]) -> dict[str, Any]:
    return {"id": id, "label": label, "streams": [{"name": name} for name in streams]}


def _query(listing: _Listing) -> dict[str, Any]:
    prose, times, numbers = listing.prose.split(), listing.times.split(), listing.numbers.split()
    search = {"lexical_fields": [*listing.names.split(), *prose], "semantic_fields": prose}
    ordered = [*times, *numbers]
    aggregations = {"count": True, "sum": numbers, "min": ordered, "max": ordered}
    aggregations |= {"group_by": listing.groups.split(), "group_by_time": times}
    return _filled(
        {
            "search": _filled(search),
            "range_filters": {field: ["gte", "gt", "lte", "lt"] for field in ordered},
            "aggregations": _filled(aggregations),
        }
    )


def _relationships(kind: type[Data]) -> list[dict[str, str]]:
    references = dict(_REFERENCES)
    if kind is records.MessageRecord:
        references["user_id"] = "author", "users"
    if kind is records.CanvasRecord:  # its `message_id` is slackdump's number, and no key
        del references["message_id"]
    found = [
        {"name": name, "stream": stream, "foreign_key": field, "cardinality": "has_one"}
        for field, (name, stream) in references.items()
        if field in kind.__struct_fields__
    ]
    return found + [
        {"name": stream, "stream": stream, "foreign_key": "message_id", "cardinality": "has_many"}
        for stream in (_RIDERS if kind is records.MessageRecord else ())
    ]


def _filled(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part}
