"""Bytes to text."""

import chardet

# One for each script. With more for Latin letters, short Western texts are taken for those.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "euc-jp", "iso-2022-jp", "gb18030", "big5", "cp949"),
)
# Stands for bytes that mean nothing in the encoding.
UNKNOWN = "\ufffd"


def decoded(data: bytes) -> str | None:
    """None if it is not text."""
    guess = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, prefer_superset=True
    )
    if guess["encoding"] is None:
        return None
    return data.decode(guess["encoding"], "replace").removeprefix("\ufeff")
