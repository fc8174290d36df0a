"""A log as batches of clean lines."""

import codecs
import re
import time
from collections.abc import Iterator
from typing import IO

from rules.core.errors import UnreadableError
from rules.core.regex import regex

MAX_LOG_BYTES = 500_000_000
MAX_SECONDS = 120
MAX_LINE = 2000
_CHUNK = 1 << 18
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"\x7fELF")
_ESCAPES = regex(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|_bk;t=\d{1,20}\x07)")
_STAMP = r"\[?\d{4}-\d\d-\d\dT[\d:.]{8,20}Z\]?(?: \d\d[OE][ +]| |$)"
_PREFIX = regex(
    rf"\n(?:{_STAMP}"  # GitHub Actions, GitLab, Azure and Jenkins
    rf"|[^\t\n]{{1,200}}+\t[^\t\n]{{1,200}}+\t{_STAMP})",  # `gh run view --log`
    re.MULTILINE,
)
_RANK = regex(r"\n(?:\[\d+,\d+\]<std(?:out|err)>: ?|\[(?:rank|default)\d+\]: ?)")


def over(limit: int) -> str:
    return f"over the {limit // 1_000_000} MB limit"


def texts(stream: IO[bytes]) -> Iterator[str]:
    """Runs of whole lines without colours, timestamps or rank labels."""
    deadline, size = time.thread_time() + MAX_SECONDS, 0
    chunk = stream.read(_CHUNK)
    if chunk.startswith(_PACKED):
        raise UnreadableError("not text; unpack it first")
    wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell redirects
    decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8")(errors="replace")
    unfinished = ""
    while chunk:
        size += len(chunk)
        if size > MAX_LOG_BYTES:
            raise UnreadableError(over(MAX_LOG_BYTES))
        if time.thread_time() > deadline:
            raise UnreadableError(f"not read within {MAX_SECONDS} s of CPU time")
        whole, _, rest = (unfinished + decoder.decode(chunk)).replace("\r", "\n").rpartition("\n")
        unfinished = clipped(rest)
        yield _cleaned(whole)
        chunk = stream.read(_CHUNK)
    yield _cleaned(unfinished)


def clipped(line: str) -> str:
    """A test's name starts its line and its verdict ends it, so the middle goes."""
    return line if len(line) <= MAX_LINE else line[: MAX_LINE // 2] + line[-MAX_LINE // 2 :]


def _cleaned(text: str) -> str:
    return _RANK.sub("\n", _PREFIX.sub("\n", _ESCAPES.sub("", "\n" + text.replace("\ufeff", ""))))
