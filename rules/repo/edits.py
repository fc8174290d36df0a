"""Applies edits to a file's bytes, keeping its encoding, its byte order mark and its line ends."""

import itertools
from collections.abc import Iterable, Sequence

from rules.core.finding import Edit
from rules.core.text import encoding_of


def are_disjoint(edits: Iterable[Edit]) -> bool:
    ordered = sorted(set(edits), key=lambda edit: (edit.path, edit.line))
    return all(a.path != b.path or a.end_line < b.line for a, b in itertools.pairwise(ordered))


def line_end_of(data: bytes, line: int) -> str:
    """The line end of this line, or of the one before it if it has none."""
    text = data.decode(encoding_of(data), errors="replace")
    if "\n" not in text:
        return "\r" if "\r" in text else "\n"
    ended = text.split("\n")[:-1]
    return "\r\n" if ended[min(line, len(ended)) - 1].endswith("\r") else "\n"


def apply(data: bytes, edits: Iterable[Edit]) -> bytes:
    encoding = encoding_of(data)
    text = data.decode(encoding)
    separator = "\r" if "\r" in text and "\n" not in text else "\n"
    lines = [line + separator for line in text.split(separator)]
    lines[-1] = lines[-1].removesuffix(separator)
    for edit in sorted(set(edits), key=lambda edit: -edit.line):
        ending = line_end_of(data, edit.line)
        new = edit.text.replace("\n", ending)
        was_ended = lines[edit.end_line - 1].endswith(separator)
        lines[edit.line - 1 : edit.end_line] = [new if was_ended else new.removesuffix(ending)]
    return "".join(lines).encode(encoding)


def covering(edits: Sequence[Edit], lines: Sequence[str], first: int, last: int) -> Edit:
    """One edit of exactly these lines that does what the edits within them do."""
    kept = [f"{line}\n" for line in lines[first - 1 : last]]
    for edit in sorted(edits, key=lambda edit: -edit.line):
        kept[edit.line - first : edit.end_line - first + 1] = [edit.text]
    return Edit(edits[0].path, first, last, "".join(kept))


def as_diff(edit: Edit, lines: Sequence[str]) -> str:
    from difflib import ndiff

    compared = ndiff(lines[edit.line - 1 : edit.end_line], edit.text.split("\n")[:-1])
    return "\n".join([f"@@ {edit.path}:{edit.line} @@", *(row[0] + row[2:] for row in compared if row[0] != "?")])
