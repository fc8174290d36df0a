"""Finds tables in prose: Markdown, boxed, comma-separated, or aligned with spaces."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from rules.core.regex import regex

MAX_ROWS = 300
MAX_COLUMNS = 24
_MAX_LINE = 2000
_BAR = regex(r"(?<!\\)[|│┃║]")
_RULER = regex(r"[-=+:|\s\u2500-\u257f]+")
_GAP = regex(r"\s{2,}|\t")
_NUMBER = regex(r"[~≈]?([-+]?(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,15})(?:\.(\d{1,20}))?)(e[-+]?\d\d?)? ?([^\W\d]*|%|×)")


class Figure(Struct, frozen=True):
    value: float
    rounding: float
    """Half of its last digit."""
    unit: str


class Row(Struct, frozen=True):
    line: int
    cells: tuple[str, ...]


class Table(Struct, frozen=True):
    heading: str
    caption: str
    """The heading and the lines just above the table."""
    header: Row
    rows: tuple[Row, ...]


def figure_in(cell: str) -> Figure | None:
    """The number that a cell holds, less its spread, remarks and emoji."""
    text = re.split(r"±|\+/-|\(", cell)[0]
    match = _NUMBER.fullmatch(re.sub(r"[\u2600-\U0001faff]", "", text).strip())
    if not match:
        return None
    digits, decimals, exponent, unit = match.groups()
    scale = float(f"1{exponent or ''}")
    return Figure(float(digits.replace(",", "")) * scale, 0.5 * 10.0 ** -len(decimals or "") * scale, unit.lower())


def tables_in(text: str, separator: str | None = None) -> Iterator[Table]:
    lines = [line[:_MAX_LINE] for line in text.replace("\r\n", "\n").split("\n")]
    rows = [
        Row(number, _cells(line, separator))
        for number, line in enumerate(lines, 1)
        if not (line.strip() and _RULER.fullmatch(line))
    ]
    heading = ""
    for is_table, group in groupby(rows, key=lambda row: len(row.cells) > 1):
        block = list(group)
        if not is_table:
            titles = [lines[row.line - 1] for row in block if lines[row.line - 1].startswith("#")]
            heading = titles[-1].strip("# ") if titles else heading
            continue
        for header, body in _split(block):
            above = [line for line in lines[max(header.line - 5, 0) : header.line - 1] if not _BAR.search(line)]
            yield Table(heading, " ".join((heading, *above)), header, body)


def _cells(line: str, separator: str | None) -> tuple[str, ...]:
    line = line.strip().lstrip("> ")
    if separator:
        cells = line.split(separator)
    elif _BAR.search(line):
        cells = _BAR.split(line)
        cells = cells[not cells[0] : len(cells) - (not cells[-1])]
    else:
        cells = _GAP.split(line)
    return tuple(re.sub(r"[*`\"]|</?\w+ ?/?>", "", cell).strip() for cell in cells)


def _split(block: list[Row]) -> Iterator[tuple[Row, tuple[Row, ...]]]:
    """Each row without figures is a header."""
    starts = [index for index, row in enumerate(block) if not any(map(figure_in, row.cells))]
    for start, end in zip(starts, [*starts[1:], len(block)], strict=False):
        header, body = block[start], block[start + 1 : end][:MAX_ROWS]
        width = len(header.cells)
        if all(len(row.cells) == width + 1 and row.cells[0] == str(index) for index, row in enumerate(body)):
            body = [Row(row.line, row.cells[1:]) for row in body]  # pandas prints an index with no title
        if body and width <= MAX_COLUMNS and all(len(row.cells) == width for row in body):
            yield header, tuple(body)
