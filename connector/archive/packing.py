"""The archive of exports keeps each message compressed with zstd. Other archives have plain JSON.

A row's first bytes tell which it is, so every statement that reads a message uses `UNPACKED`.
"""

import sqlite3
from collections.abc import Callable

import zstandard

# A larger row is unreadable. Slack's own limit is 40,000 characters a message.
MAX_ROW_BYTES = 4 * 1024 * 1024
UNPACKED = (
    f"CASE WHEN substr(DATA, 1, 4) = x'{zstandard.FRAME_HEADER.hex()}' THEN unpacked(DATA) "
    "ELSE CAST(DATA AS BLOB) END"
)
# What most messages have in common. Stored rows cannot be read without it: never change it.
_DICTIONARY = (
    rb'"subtype":"channel_join","text":"<@U> has joined the channel","inviter":"U'
    rb'"subtype":"bot_message","bot_id":"B","app_id":"A","username":"","bot_profile":{"id":"B'
    rb'"files":[{"id":"F","created":1,"timestamp":1,"name":"","title":"","mimetype":"image\/png",'
    rb'"filetype":"png","pretty_type":"PNG","editable":false,"size":1,"mode":"hosted",'
    rb'"is_external":false,"external_type":"","is_public":true,"public_url_shared":false,'
    rb'"display_as_bot":false,"url_private":"https:\/\/files.slack.com\/files-pri\/T",'
    rb'"url_private_download":"","thumb_360":"https:\/\/files.slack.com\/files-tmb\/T",'
    rb'"permalink":"https:\/\/.slack.com\/files\/U","permalink_public":"https:\/\/slack-files.com'
    rb'"attachments":[{"from_url":"https:\/\/","service_name":"","title":"","title_link":"",'
    rb'"fallback":"","image_url":"","service_icon":"","id":1,"original_url":"https:\/\/github.com'
    rb'"thread_ts":"1","reply_count":1,"reply_users_count":1,"latest_reply":"1","reply_users":["U'
    rb'"],"replies":[{"user":"U","ts":"1"}],"is_locked":false,"subscribed":false,"last_read":"1'
    rb'"parent_user_id":"U","edited":{"user":"U","ts":"1.000000"},'
    rb'"reactions":[{"name":"+1","users":["U"],"count":1}]'
    rb'{"type":"rich_text_preformatted","elements":[{"type":"rich_text_quote","style":{"code":true}'
    rb'},{"type":"link","url":"https:\/\/"},{"type":"emoji","name":"","unicode":"1f"},'
    rb'{"type":"user","user_id":"U"},'
    rb'"team":"T","user_team":"T","source_team":"T","user_profile":{"avatar_hash":"",'
    rb'"image_72":"https:\/\/secure.gravatar.com\/avatar\/.jpg?s=72&d=https%3A%2F%2Fa.slack-edge.com'
    rb'","image_72":"https:\/\/avatars.slack-edge.com\/20_72.jpg","first_name":"","real_name":"",'
    rb'"display_name":"","team":"T","name":"","is_restricted":false,"is_ultra_restricted":false},'
    rb'"blocks":[{"type":"rich_text","block_id":"","elements":[{"type":"rich_text_section",'
    rb'"elements":[{"type":"text","text":""}]}]}]}'
    rb'{"client_msg_id":"","type":"message","text":"","user":"U","ts":"17'
)


def packer() -> Callable[[bytes], bytes]:
    """For one thread. It leaves a row plain that is too large to be unpacked."""
    # Level 1 makes real messages only 6% smaller than this one, and takes twice as long.
    compress = zstandard.ZstdCompressor(-1, _dictionary(), write_checksum=True).compress
    return lambda data: compress(data) if len(data) <= MAX_ROW_BYTES else data


def teach(db: sqlite3.Connection) -> sqlite3.Connection:
    """Gives it the function that `UNPACKED` calls."""
    unpacker = zstandard.ZstdDecompressor(_dictionary())

    def unpacked(data: bytes) -> bytes:
        """A row that is damaged or too large stays as it is. It is no JSON, and so unreadable."""
        try:
            is_small = zstandard.frame_content_size(data) <= MAX_ROW_BYTES
            return unpacker.decompress(data) if is_small else data
        except zstandard.ZstdError:
            return data

    db.create_function("unpacked", 1, unpacked, deterministic=True)
    return db


def _dictionary() -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(_DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
