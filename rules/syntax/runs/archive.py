"""The JUnit files of an artifact. Nothing is unpacked to disk."""

import io
import zipfile
import zlib
from typing import IO

from rules.core.errors import UnreadableError
from rules.syntax.runs.evidence import Results
from rules.syntax.runs.junit import NotJUnitError, read_junit
from rules.syntax.runs.lines import over

MAX_ENTRIES = 10_000
MAX_EXPANDED_BYTES = 500_000_000
_MAX_INDEX_BYTES = 4_000_000


def read_artifact(file: IO[bytes], skip_patterns: tuple[str, ...] = ()) -> list[Results]:
    """`file` is a zip archive or a single file, and can seek. One unreadable report makes it all unreadable."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if not is_zip:
        return _reports_in(file, skip_patterns)
    try:
        with zipfile.ZipFile(_SmallReads(file)) as archive:
            return _reports_of(archive, skip_patterns)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError):
        raise UnreadableError("cut short, or a damaged zip archive") from None


def _reports_of(archive: zipfile.ZipFile, skip_patterns: tuple[str, ...]) -> list[Results]:
    if len(archive.infolist()) > MAX_ENTRIES:
        raise UnreadableError(f"over the limit of {MAX_ENTRIES:,} entries")
    entries = [entry for entry in archive.infolist() if entry.filename.lower().endswith(".xml")]
    if sum(entry.file_size for entry in entries) > MAX_EXPANDED_BYTES:  # zipfile never yields more than is declared
        raise UnreadableError(f"its XML files, unpacked, are {over(MAX_EXPANDED_BYTES)}")
    reports: list[Results] = []
    total = Results()
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others expand without bound
            raise UnreadableError("packed with a method other than deflate")
        with archive.open(entry) as stream:
            for report in _reports_in(stream, skip_patterns):
                total.entries += report.entries
                total.characters += report.characters
                total.make_room()
                reports.append(report)
    return reports


def _reports_in(stream: IO[bytes], skip_patterns: tuple[str, ...]) -> list[Results]:
    try:
        return [read_junit(stream, skip_patterns)]
    except NotJUnitError:
        return []


class _SmallReads(io.RawIOBase):
    """zipfile loads an archive's whole index with one read, before its entries can be counted."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1, /) -> bytes:
        if size > _MAX_INDEX_BYTES:
            raise UnreadableError(f"its index is {over(_MAX_INDEX_BYTES)}")
        return self._file.read(size)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        return self._file.seek(offset, whence)
