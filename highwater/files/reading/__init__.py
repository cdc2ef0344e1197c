"""What is inside a file. It is read in a child process, with limits on time and memory."""

from msgspec import Struct

from slackmodel.document.nodes import Document

# Raise it when the same bytes would give another `Reading`. Files are then read again.
VERSION = 1


class Reading(Struct, omit_defaults=True):
    # As much as could be had. It holds no NUL and no half of a surrogate pair.
    text: str = ""
    # Why that is not all that the file says, like "it is encrypted". None if it is all.
    reason: str | None = None
    # Of a canvas or a post.
    document: Document | None = None
    # Of an image that a browser can safely show: its true media type, and a small copy as WebP.
    image_type: str | None = None
    thumbnail: bytes | None = None
