"""The path from a fault to its outcome, as a finding's evidence."""

from collections.abc import Iterable

from rules.core.marks import Happening
from rules.core.place import Place
from rules.core.prose import printable

_MAX_ROWS = 7
_MAX_WIDTH = 64


def trace_text(rows: Iterable[Happening | tuple[str, Place]]) -> str:
    """One aligned row for each step. A long trace keeps its start and its end."""
    pairs = ((row.what, row.place) if isinstance(row, Happening) else row for row in rows)
    cells = list(dict.fromkeys((_shortened(what), _one_line(str(place))) for what, place in pairs))
    if len(cells) > _MAX_ROWS:
        cells[_MAX_ROWS // 2 : -(_MAX_ROWS // 2)] = [("…", "")]
    width = max((len(what) for what, _ in cells), default=0)
    return "\n".join(f"{what:<{width}}    {place}".rstrip() for what, place in cells)


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _shortened(what: str) -> str:
    text = _one_line(what)
    return text if len(text) <= _MAX_WIDTH else f"{text[: _MAX_WIDTH // 2 - 1]}…{text[-_MAX_WIDTH // 2 :]}"
