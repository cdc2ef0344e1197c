"""Microsoft's older container. It holds `.xls` and `.doc`, and newer files with a password."""

from typing import IO

import olefile

from highwater.files.reading import Reading, reasons
from highwater.files.reading.found import Found


def read(file: IO[bytes]) -> Found:
    with olefile.OleFileIO(file) as container:
        is_encrypted = container.exists("EncryptedPackage")
        is_workbook = container.exists("Workbook") or container.exists("Book")
    if is_encrypted:
        yield Reading(reason=reasons.ENCRYPTED)
    elif is_workbook:
        from highwater.files.reading.formats import sheets

        yield from sheets.read(file)
        yield Reading(reason=reasons.ONLY_CELLS)
    else:
        yield Reading(reason=reasons.UNKNOWN_KIND)
