"""The thumbnail of an image."""

from io import BytesIO
from typing import IO

from PIL import Image, ImageOps

from highwater.files.reading import Reading, limits, reasons
from highwater.files.reading.found import Found

_BOX = (limits.THUMBNAIL_SIDE, limits.THUMBNAIL_SIDE)
_ORIENTATION = 0x0112
_ROWS_AT_ONCE = 64
# The limit that counts is checked after a JPEG has been scaled down.
Image.MAX_IMAGE_PIXELS = None


def read(file: IO[bytes], image_type: str) -> Found:
    with Image.open(file, formats=[image_type.removeprefix("image/").upper()]) as image:
        yield Reading(reason=reasons.IMAGE, image_type=image_type)
        image.draft(None, _BOX)
        if image.width * image.height <= limits.PIXELS:
            yield Reading(thumbnail=_thumbnail(image))


def _thumbnail(image: Image.Image) -> bytes:
    small = _reduced(image)
    small.thumbnail(_BOX)
    small.getexif()[_ORIENTATION] = image.getexif().get(_ORIENTATION, 1)
    ImageOps.exif_transpose(small, in_place=True)
    small.save(saved := BytesIO(), "WEBP", quality=80, method=2)
    return saved.getvalue()


def _reduced(image: Image.Image) -> Image.Image:
    """A new image, so without metadata. It is made in strips, as a whole copy may not fit."""
    factor = max(1, max(image.size) // (2 * limits.THUMBNAIL_SIDE))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    small = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
    step = factor * _ROWS_AT_ONCE
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        if strip.mode == "I;16":
            # Converting would make every grey above 255 white.
            strip = strip.point(lambda grey: grey / 256)
        small.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return small
