"""From one archive row to its records.

Empty ids and markers become null; empty free text stays as it is.
"""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import astuple

from connector.archive import payloads
from connector.errors import Unreadable
from connector.policy.copies import PLACEHOLDER, ArchiveRow, Copy
from connector.streams.content import parts
from slackmodel import records, timestamps
from slackmodel.records import Data
from slackmodel.timestamps import END, HOUR, HOURS, PAST_THE_HOUR, SECOND, iso_epoch

EMPTIED_THREAD = "0000000000.000000"


def message(channel: str, row: ArchiveRow) -> Copy:
    at, _, _, data = row
    m = payloads.message(data)
    if not (m.type or m.user or m.text or m.subtype or m.bot_id):
        if m.thread_ts:
            return PLACEHOLDER
        raise Unreadable
    # The row's id is its timestamp without the point.
    ts = m.ts or timestamps.text(at)
    if not SECOND <= at < END or ts[-7:-6] != "." or ts.replace(".", "") != f"{at}":
        raise Unreadable
    key, edit, thread = f"{channel}:{ts}", m.edited, m.thread_ts or None
    attachments = len(m.attachments) if m.attachments else 0
    files = len(m.files) if m.files else int(len(m.file) > len("null"))
    # Positional, in the order of the struct: keywords cost a tenth of a first pass.
    record = records.MessageRecord(
        key,
        channel,
        m.user or None,
        m.bot_id or None,
        m.team or m.team_id or None,
        m.client_msg_id or None,
        ts,
        f"{HOURS[at // HOUR]}{PAST_THE_HOUR[at // SECOND % 3600]}{ts[-6:-3]}Z",  # sent_at
        thread,
        m.parent_user_id or None,
        bool(m.reply_count) or (thread == ts and m.latest_reply != EMPTIED_THREAD),
        m.reply_count,
        m.reply_users,
        m.latest_reply or None,
        m.subtype or None,
        m.subtype == "tombstone",
        m.text or "",
        edit.ts or None if edit else None,
        edit.user or None if edit else None,
        m.files is not None or files > 0,
        files,
        attachments > 0,
        attachments or None,
        len(m.blocks) > len("null"),  # has_blocks: left undecoded, and `[]` is shorter still
        0,  # reaction_count
        bool(m.pinned_to),
        m.pinned_to,
        m.metadata.event_type or None if m.metadata else None,
    )
    copy = Copy([record])
    if m.reactions:
        record.reaction_count = _add_reactions(copy, record, m.reactions)
    if m.attachments:
        for index, attachment in enumerate(m.attachments):
            fields = astuple(attachment or payloads.Attachment())
            copy.records.append(
                records.AttachmentRecord(f"{key}:att:{index}", key, channel, index, *fields)
            )
    return copy


def message_with_content(team: str | None, channel: str, row: ArchiveRow) -> Copy:
    copy = message(channel, row)
    record: Any = copy.records and copy.records[0]
    unlisted = _unlisted_reactions(copy) if copy.cut_off else []
    if record and (content := parts.content(record, row[-1], team, unlisted)):
        copy.records.append(content)
        copy.has_placeholder = content.has_placeholder()
    return copy


def _unlisted_reactions(copy: Copy) -> list[str]:
    listed = {r.emoji for r in copy.records if isinstance(r, records.ReactionRecord)}
    cut_off = (group.removeprefix(f"{copy.records[0].id}:") for group in copy.cut_off)
    return [emoji for emoji in cut_off if emoji not in listed]


def _add_reactions(
    copy: Copy, to: records.MessageRecord, reactions: list[payloads.Reaction]
) -> int:
    """Returns how many reactions Slack counts, which can be more than it lists."""
    total = 0
    found: dict[str, Data] = {}
    for reaction in reactions:
        users = reaction.users or []
        count = len(users) if reaction.count is None else reaction.count
        total += count
        if reaction.name:
            group = f"{to.id}:{reaction.name}"
            for user in users:
                key = f"{group}:{user}"
                found[key] = records.ReactionRecord(key, to.id, to.channel_id, user, reaction.name)
            if count > len(users):
                copy.cut_off += (group,)
    copy.records += found.values()
    return total


def workspace(row: ArchiveRow) -> Copy:
    team, _, _, name, url, enterprise, user, username, data = row
    w = payloads.workspace(data)
    record = records.WorkspaceRecord(
        id=team,
        name=name,
        domain=w.domain,
        email_domain=w.email_domain,
        enterprise_id=enterprise or None,
        enterprise_name=w.enterprise_name,
        url=url,
        icon_url=w.icon.image_230 or w.icon.image_102 if w.icon else None,
        authenticated_user_id=user,
        authenticated_username=username,
        authenticated_bot_id=w.bot_id or None,
    )
    return Copy([record])


def channel(row: ArchiveRow) -> Copy:
    c = payloads.channel(row[-1])
    topic, purpose = c.topic or payloads.Note(), c.purpose or payloads.Note()
    properties = c.properties or payloads.Properties()
    canvas = properties.canvas
    posting, threads = properties.posting_restricted_to, properties.threads_restricted_to
    record = records.ChannelRecord(
        id=row[0],
        name=c.name,
        name_normalized=c.name_normalized,
        is_channel=c.is_channel,
        is_group=c.is_group,
        is_im=c.is_im,
        is_mpim=c.is_mpim,
        is_private=c.is_private,
        is_shared=c.is_shared,
        is_ext_shared=c.is_ext_shared,
        is_org_shared=c.is_org_shared,
        is_archived=c.is_archived,
        is_general=c.is_general,
        is_member=c.is_member,
        is_read_only=c.is_read_only,
        creator=c.creator or None,
        created=c.created,
        created_at=iso_epoch(c.created),
        topic=topic.value,
        topic_creator=topic.creator or None,
        topic_last_set=topic.last_set,
        purpose=purpose.value,
        purpose_creator=purpose.creator or None,
        purpose_last_set=purpose.last_set,
        user=c.user or None,
        shared_team_ids=c.shared_team_ids,
        context_team_id=c.context_team_id,
        previous_names=c.previous_names,
        has_canvas=not canvas.is_empty if canvas else None,
        canvas_file_id=canvas.file_id or None if canvas else None,
        posting_restricted=bool(posting and posting.type is not None),
        threads_restricted=bool(threads and threads.type is not None),
    )
    return Copy([record])


def channel_stats(day: str, row: ArchiveRow) -> Copy:
    members = payloads.channel(row[-1]).num_members
    return Copy([records.ChannelStatsRecord(f"{row[0]}:{day}", row[0], day, members)])


def memberships(row: ArchiveRow) -> Copy:
    users = payloads.members(row[-1])
    return Copy([records.MembershipRecord(f"{row[0]}:{user}", row[0], user) for user in users])


def user(row: ArchiveRow) -> Copy:
    key, _, _, username, data = row
    u = payloads.user(data)
    profile = u.profile or payloads.Profile()
    record = records.UserRecord(
        id=key,
        team_id=u.team_id,
        name=username,
        real_name=u.real_name,
        real_name_normalized=profile.real_name_normalized,
        display_name=profile.display_name,
        display_name_normalized=profile.display_name_normalized,
        first_name=profile.first_name,
        last_name=profile.last_name,
        email=profile.email,
        phone=profile.phone,
        title=profile.title,
        status_text=profile.status_text or None,
        status_emoji=profile.status_emoji or None,
        status_expiration=profile.status_expiration,
        tz=u.tz,
        tz_label=u.tz_label,
        tz_offset=u.tz_offset,
        color=u.color or None,
        is_bot=u.is_bot,
        is_admin=u.is_admin,
        is_owner=u.is_owner,
        is_primary_owner=u.is_primary_owner,
        is_restricted=u.is_restricted,
        is_ultra_restricted=u.is_ultra_restricted,
        is_stranger=u.is_stranger,
        is_invited_user=u.is_invited_user,
        is_app_user=u.is_app_user,
        deleted=u.deleted,
        has_2fa=u.has_2fa,
        two_factor_type=u.two_factor_type or None,
        image_192_url=profile.image_192,
        enterprise_id=u.enterprise_user.enterprise_id or None if u.enterprise_user else None,
        updated=u.updated,
    )
    return Copy([record])


def file(row: ArchiveRow) -> Copy:
    key, _, _, mode, url, data = row
    f = payloads.file(data)
    record = records.FileRecord(
        id=key,
        name=f.name,
        title=f.title,
        mimetype=f.mimetype,
        filetype=f.filetype,
        pretty_type=f.pretty_type,
        size=f.size,
        created=f.created,
        created_at=iso_epoch(f.created),
        uploader_id=f.user or None,
        is_public=f.is_public,
        is_external=f.is_external,
        is_starred=f.is_starred,
        external_type=f.external_type or None,
        mode=mode,
        permalink=f.permalink,
        url_private=url if f.url_private is None else f.url_private,
        original_w=f.original_w,
        original_h=f.original_h,
    )
    return Copy([record], has_placeholder=record.has_placeholder())


def canvas(pinned: Mapping[str, payloads.Canvas], row: ArchiveRow) -> Copy:
    """`pinned` holds what channels say about their own canvas, by file id."""
    key, _, _, channel_id, message_id, url, data = row
    f = payloads.file(data)
    pin = pinned.get(key) or payloads.Canvas()
    updated = f.timestamp if f.updated is None else f.updated
    record = records.CanvasRecord(
        id=key,
        file_id=key,
        channel_id=channel_id or None,
        message_id=None if message_id is None else str(message_id),
        title=f.title,
        name=f.name,
        author_id=f.user or None,
        is_empty=pin.is_empty,
        quip_thread_id=pin.quip_thread_id or None,
        content_bytes=f.size,
        content_markdown=None,
        mimetype=f.mimetype,
        filetype=f.filetype,
        pretty_type=f.pretty_type,
        created=f.created,
        created_at=iso_epoch(f.created),
        updated=updated,
        updated_at=iso_epoch(updated),
        permalink=f.permalink,
        url_private=url if f.url_private is None else f.url_private,
    )
    return Copy([record])
