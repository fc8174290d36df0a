"""Expands `strategy.matrix` into rows."""

from itertools import islice, product

from rules.model.ci.data import Datum, Record, as_list, as_text, leaves
from rules.model.ci.lane import MAX_ROWS

_UNKNOWN_ROW = Record({}, complete=False)


def rows_of(matrix: Datum) -> list[Record]:
    """A job without a matrix has one empty row. What is not known becomes an unknown value, or an incomplete row."""
    if matrix is not None and matrix.data is None:
        return [Record({})]
    if matrix is not None and isinstance(matrix.data, list):
        return _with_included([], matrix.data, set())
    if matrix is None or not isinstance(table := matrix.data, Record):
        return [_UNKNOWN_ROW]
    axes = {key: as_list(values) for key, values in table.items() if key not in ("include", "exclude")}
    combinations = islice(product(*axes.values()), 16 * MAX_ROWS) if axes else ()
    rows = [dict(zip(axes, values, strict=True)) for values in combinations]
    for entry in as_list(table["exclude"])[:MAX_ROWS]:
        if entry and isinstance(excluded := entry.data, Record):
            rows = [row for row in rows if not all(_fits(row.get(key), value) for key, value in excluded.items())]
    return _with_included(rows[:MAX_ROWS], as_list(table["include"]), set(axes))


def _with_included(rows: list[dict[str, Datum]], entries: list[Datum], axes: set[str]) -> list[Record]:
    """An entry extends each row whose own values it leaves alone, and is a row of its own where there is none."""
    added, complete = [], True
    for entry in entries[:MAX_ROWS]:
        if entry is None or not isinstance(included := entry.data, Record):
            added.append(_UNKNOWN_ROW)
            complete = False
            continue
        fields = dict(included.items())
        fitting = [row for row in rows if all(_fits(row[key], fields[key]) for key in axes & fields.keys())]
        for row in fitting:
            row.update(fields)
        if not fitting:
            added.append(included)
    return [*(Record(row, complete=complete) for row in rows), *added][:MAX_ROWS] or [_UNKNOWN_ROW]


def _fits(actual: Datum, wanted: Datum) -> bool:
    if actual is None or wanted is None:
        return False
    if isinstance(wanted.data, Record) and isinstance(actual.data, Record):
        return all(_fits(actual.data[key], value) for key, value in wanted.data.items())
    return [as_text(leaf) for leaf in leaves([actual])] == [as_text(leaf) for leaf in leaves([wanted])]
