"""Bytes to text."""

from io import BytesIO

import chardet

# Stands for bytes that mean nothing in the encoding.
UNKNOWN = "\ufffd"

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp932", "euc-jp", "iso-2022-jp", "gb18030", "big5", "cp949", "koi8-r", "mac-roman"),
)
# A short Western text fits several encodings about equally. The most common one then wins.
_WEIGHTS = {"cp1252": 1.5}
_ISO_2022 = b"\x1b$"


def decoded(data: bytes) -> str | None:
    """None if it is not text."""
    evidence = data
    if b"\0" not in data and _ISO_2022 not in data:
        if (text := _mostly_utf_8(data)) is not None:
            return text.removeprefix("\ufeff")
        # chardet weighs only the start of what it is given, and lines of ASCII tell it nothing.
        evidence = b"".join(line for line in BytesIO(data) if not line.isascii())
    guesses = chardet.detect_all(
        evidence,
        ignore_threshold=True,
        max_bytes=len(evidence),
        include_encodings=_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    best = max(guesses, key=lambda it: it["confidence"] * _WEIGHTS.get(it["encoding"] or "", 1))
    if best["encoding"] is None:
        return None
    return data.decode(best["encoding"], "replace").removeprefix("\ufeff")


def _mostly_utf_8(data: bytes) -> str | None:
    """For one bad byte, chardet would choose an encoding that garbles all other letters."""
    text = data.decode(errors="replace")
    unknown = text.count(UNKNOWN)
    known = len(text) - len(text.encode("ascii", "ignore")) - unknown
    return text if known >= 2 * unknown else None
