"""Looking up the files and pictures of a page, with one operation for each kind."""

from highwater import Highwater
from highwater.render.media import Media, WantedMedia


def looked_up(highwater: Highwater, wanted: WantedMedia) -> Media:
    return Media(
        highwater.files_by_id(wanted.files) if wanted.files else {},
        highwater.pictures("avatar", wanted.avatars) if wanted.avatars else (),
        highwater.pictures("emoji", wanted.emoji) if wanted.emoji else (),
    )
