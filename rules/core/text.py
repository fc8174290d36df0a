"""Files as people save them, turned into the one form that readers see."""

import codecs

from rules.core.errors import UnreadableError


def encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode(data: bytes) -> str:
    """Text with no byte order mark and with LF line ends, whose lines are numbered as git numbers them."""
    text = data.decode(encoding_of(data), errors="replace")
    if "\0" in text:
        raise UnreadableError("binary")
    if text.startswith("version https://git-lfs."):
        raise UnreadableError("stored in Git LFS")
    if "\r" not in text:
        return text
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n").replace("\r", " ")
