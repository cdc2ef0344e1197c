"""The cells of a workbook: each sheet's name, and then a line for each row."""

from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum

from highwater.files.reading import Reading, reasons
from highwater.files.reading.found import Found


def read(file: IO[bytes]) -> Found:
    file.seek(0)
    try:
        with CalamineWorkbook.from_filelike(file) as workbook:
            for index, about in enumerate(workbook.sheets_metadata):
                yield about.name
                if about.typ == SheetTypeEnum.ChartSheet:
                    continue
                sheet = workbook.get_sheet_by_index(index)
                for row in sheet.iter_rows() if sheet.start else ():
                    yield "\t".join(_shown(cell) for cell in row if cell != "")
    except PasswordError:
        yield Reading(reason=reasons.ENCRYPTED)
    except CalamineError:
        yield Reading(reason=reasons.CRASHED)
    except BaseException as error:
        # A panic in Rust is not an `Exception`, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        yield Reading(reason=reasons.CRASHED)


def _shown(cell: object) -> str:
    """Excel shows at most 15 digits of a number, and no `.0`."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15g}"
    return str(cell)
